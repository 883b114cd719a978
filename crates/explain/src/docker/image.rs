//! The image that is measured: this program, the libraries that it has loaded, and the probe's files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};

use overply_image::Compression;
use overply_image::layer::{self, WriteOptions};
use overply_tree::{Change, ContentId, ContentReader, Entry, FileData, Kind, Meta, Placement, TreePath};

use super::probe::{DATA, LARGE, PROGRAM, TREE_FILES, TREES};

const FILES_PER_DIRECTORY: u64 = 10;
const SMALL_BYTES: u64 = 6000;
/// More than a filesystem that compresses looks at.
const NOISE_BYTES: usize = 1 << 20;

pub(super) struct ProbeImage<'a> {
    pub argv: Vec<String>,
    pub env: Vec<String>,
    changes: Vec<Change>,
    /// Each with the id of its entry. Every other file is noise.
    programs: Vec<(ContentId, File)>,
    noise: Vec<u8>,
    stop: &'a AtomicBool,
}

impl<'a> ProbeImage<'a> {
    pub fn new(large_bytes: u64, stop: &'a AtomicBool) -> io::Result<Self> {
        let mut noise = vec![0; NOISE_BYTES];
        File::open("/dev/urandom")?.read_exact(&mut noise)?;
        let mut image = Self {
            argv: Vec::new(),
            env: Vec::new(),
            changes: Vec::new(),
            programs: Vec::new(),
            noise,
            stop,
        };

        let maps = fs::read_to_string("/proc/self/maps")?;
        let mapped: BTreeSet<&str> = maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).collect();
        let mut libraries = Vec::new();
        for (path, name) in mapped.into_iter().filter_map(|path| Some((path, &path[path.rfind('/')?..]))) {
            if name.contains(".so") {
                image.add_program(path, name)?;
                if name.starts_with("/ld-") { &mut image.argv } else { &mut libraries }.push(name.to_owned());
            }
        }
        // Preloaded, a library is found whatever its file is called.
        image.env.push(format!("LD_PRELOAD={}", libraries.join(":")));
        image.add_program("/proc/self/exe", PROGRAM)?;
        image.argv.push(PROGRAM.to_owned());

        image.add(DATA, Kind::Directory);
        image.add_file(LARGE, large_bytes);
        for tree in TREES {
            image.add(tree, Kind::Directory);
            for number in 0..TREE_FILES {
                let directory = format!("{tree}/{}", number / FILES_PER_DIRECTORY);
                if number % FILES_PER_DIRECTORY == 0 {
                    image.add(&directory, Kind::Directory);
                }
                image.add_file(&format!("{directory}/{number}"), SMALL_BYTES);
            }
        }
        Ok(image)
    }

    fn add(&mut self, path: &str, kind: Kind) {
        self.changes
            .push(Change::Put { path: TreePath::new(path), entry: Entry::new(Meta::with_mode(0o755), kind) });
    }

    fn add_file(&mut self, path: &str, size: u64) -> ContentId {
        let id = ContentId::of(path.as_bytes());
        self.add(path, Kind::File(FileData { size, placement: Placement::zeros(), id: Some(id) }));
        id
    }

    fn add_program(&mut self, here: &str, there: &str) -> io::Result<()> {
        let file =
            File::open(here).map_err(|error| io::Error::other(format!("cannot read {here}: {error}")))?;
        let id = self.add_file(there, file.metadata()?.len());
        self.programs.push((id, file));
        Ok(())
    }

    /// Writes its only layer.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let options = WriteOptions { compression: Compression::Uncompressed, ..WriteOptions::default() };
        layer::write(&self.changes, self, &options, out)?;
        Ok(())
    }
}

impl ContentReader for ProbeImage<'_> {
    fn read_at(&self, file: &FileData, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(io::Error::other("interrupted"));
        }
        if let Some((_, program)) = self.programs.iter().find(|(id, _)| Some(*id) == file.id) {
            return program.read_exact_at(buffer, offset);
        }
        for chunk in buffer.chunks_mut(NOISE_BYTES) {
            chunk.copy_from_slice(&self.noise[..chunk.len()]);
        }
        Ok(())
    }
}
