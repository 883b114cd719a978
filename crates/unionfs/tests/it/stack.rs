//! Layers in a temporary directory, mounted in a namespace of the test's own.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use overply_testkit::{Need, require, stdout_of};
use overply_tree::{
    ContentReader, Entry, FileData, LayerId, Location, OpenContent, Placement, Tree, TreePath,
};
use overply_unionfs::{Connection, DATA_FILE, DEVICE, Durability, Layer, Mount, Outcome};
use tempfile::TempDir;

struct Reader(PathBuf);

impl Reader {
    fn open(&self, location: &Location) -> io::Result<File> {
        File::open(self.0.join(location.layer.to_string()).join(location.path.as_path()))
    }
}

impl ContentReader for Reader {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let read = |location: &Location, skip: u64, part: &mut [u8]| {
            self.open(location)?.read_exact_at(part, location.offset + skip)
        };
        let extents = match &file.placement {
            Placement::Whole(location) => return read(location, offset, buffer),
            Placement::Extents(extents) => extents,
            Placement::Host { .. } => return Err(io::ErrorKind::Unsupported.into()),
        };
        buffer.fill(0);
        for extent in extents.iter() {
            let start = extent.start.max(offset);
            let end = (extent.start + extent.length).min(offset + buffer.len() as u64);
            if start < end {
                let part = &mut buffer[(start - offset) as usize..(end - offset) as usize];
                read(&extent.location, start - extent.start, part)?;
            }
        }
        Ok(())
    }

    fn open_whole(&self, file: &FileData) -> io::Result<Option<OpenContent>> {
        let Placement::Whole(location) = &file.placement else { return Ok(None) };
        Ok(Some((Arc::new(self.open(location)?), location.offset)))
    }
}

pub struct Stack {
    pub home: PathBuf,
    /// The mount point.
    pub root: PathBuf,
    /// The topmost layer, which is the one that gets mounted.
    pub layer: Layer,
    _temporary: Option<TempDir>,
}

impl Stack {
    /// `None` where the test cannot run.
    pub fn new() -> Option<Self> {
        require(&[Need::Root, Need::Path(DEVICE)]).then(|| {
            let temporary = TempDir::new().unwrap();
            fs::set_permissions(&temporary, fs::Permissions::from_mode(0o755)).unwrap();
            let stack = Self::at(temporary.path());
            Self { _temporary: Some(temporary), ..stack }
        })
    }

    pub fn at(home: &Path) -> Self {
        overply_sys::isolation::enter_mount_namespace().unwrap();
        let root = home.join("root");
        fs::create_dir_all(&root).unwrap();
        Self { home: home.to_owned(), root, layer: new_layer(home, Tree::default(), 1), _temporary: None }
    }

    pub fn try_mount(&self, durability: Durability) -> Result<Mount, overply_unionfs::UnionError> {
        Mount::new(
            self.layer.clone(),
            Arc::new(Reader(self.home.clone())),
            Connection::private(&self.root)?,
            durability,
        )
    }

    pub fn mount(&self, durability: Durability) -> Mount {
        self.try_mount(durability).unwrap()
    }

    /// Finishes the topmost layer and starts another on it.
    pub fn seal(&mut self, mount: Mount) -> Outcome {
        let outcome = mount.seal().unwrap();
        self.start_layer(outcome.tree.clone());
        outcome
    }

    pub fn start_layer(&mut self, parent: Tree) {
        self.layer = new_layer(&self.home, parent, self.layer.id.0 + 1);
    }

    /// Runs `script` in a layer of its own.
    pub fn step(&mut self, script: &str) -> Outcome {
        let mount = self.mount(Durability::Volatile);
        self.shell(script);
        self.seal(mount)
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        stdout_of(Command::new("sh").args(["-euc", script]).current_dir(&self.root)).trim().to_owned()
    }

    /// The disk that a layer's data takes.
    pub fn disk_bytes(&self, layer: u64) -> u64 {
        fs::metadata(self.home.join(LayerId(layer).to_string()).join(DATA_FILE)).unwrap().blocks() * 512
    }
}

fn new_layer(home: &Path, parent: Tree, number: u64) -> Layer {
    let directory = home.join(LayerId(number).to_string());
    fs::create_dir_all(&directory).unwrap();
    let below = (1..number).rev().map(|below| home.join(LayerId(below).to_string())).collect();
    Layer { parent, id: LayerId(number), directory, below }
}

pub fn entry<'a>(tree: &'a Tree, path: &str) -> Option<&'a Entry> {
    tree.get(&TreePath::new(path)).unwrap().map(|node| &node.entry)
}
