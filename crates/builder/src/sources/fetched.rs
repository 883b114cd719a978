//! Files from a URL, a git repository or an archive, kept in the cache as snapshots.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use overply_context::{Context, ContextOptions, is_private_xattr};
use overply_disk::OrDiskError;
use overply_image::layer::Dialect;
use overply_image::{Digest, Hasher};
use overply_plan::GitUrl;
use overply_registry::{GitSecret, GitSource};
use overply_store::{Archive, Held, Record, Snapshot, SnapshotId, StagingFile};
use overply_text::redact_url;
use overply_tree::{Change, Entry, Kind, Meta, Timestamp, Tree, TreePath};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::time;
use crate::key::{CacheKey, Origin};
use crate::reader::Reader;
use crate::services::{Fetch, Services};
use crate::{BuildError, Result};

/// The name of the one file that a download gives.
pub(crate) const DOWNLOAD: &str = "download";

pub(crate) struct Fetched {
    /// Changes whenever the files do.
    pub id: Digest,
    progress: Mutex<Progress>,
    time: Time,
}

/// Where the time of a context comes from.
enum Time {
    Commit(GitUrl, String),
    LastModified(i64),
    NewestFile,
}

/// What is pinned by a checksum or a commit is fetched only if a step misses the cache.
enum Progress {
    Url { url: String, checksum: String },
    Git { url: GitUrl, commit: String },
    Stored(Option<SnapshotId>),
}

#[derive(Serialize, Deserialize)]
struct FetchRecord {
    snapshot: Option<SnapshotId>,
    id: Digest,
    etag: Option<String>,
    #[serde(default)]
    version: u32,
}

impl FetchRecord {
    /// Raised when a source gives other files than it did.
    const VERSION: u32 = 1;

    fn find(services: &Services, key: &str) -> Result<Option<Self>> {
        Ok(services.store.records().get::<Self>(key)?.filter(|record| record.version == Self::VERSION))
    }
}

impl Record for FetchRecord {
    const KIND: &'static str = "fetched";
    const KEPT: bool = false;

    fn holds(&self) -> Vec<Held> {
        self.snapshot.map(Held::Snapshot).into_iter().collect()
    }
}

impl Fetched {
    pub fn url(services: &Services, url: &str, checksum: Option<&str>) -> Result<Self> {
        match checksum {
            Some(checksum) => {
                let progress = Progress::Url { url: url.to_owned(), checksum: checksum.to_owned() };
                Ok(Self {
                    id: Origin::Checksum(checksum).id(),
                    progress: progress.into(),
                    time: Time::NewestFile,
                })
            }
            None => download_latest(services, url).map(|record| Self::stored(record.id, record.snapshot)),
        }
    }

    pub fn git(services: &Services, url: &GitUrl) -> Result<Self> {
        let commit = services.reporter.task(&format!("resolve {}", redact_url(&url.remote)), || {
            with_git(services, url, |git| {
                let commit = git.commit()?;
                // A server's cache may have the checkout from another client.
                if services.caller.is_some() && git.reference == Some(commit.as_str()) {
                    git.check_access()?;
                }
                Ok(commit)
            })
        })?;
        services.fetched.lock().insert(Fetch::git(url), commit.clone());
        Ok(Self {
            id: Origin::Git { url, commit: &commit }.id(),
            time: Time::Commit(url.clone(), commit.clone()),
            progress: Progress::Git { url: url.clone(), commit }.into(),
        })
    }

    pub fn archive(services: &Services, path: &Path) -> Result<Self> {
        let (mut file, mut hasher) = (File::open(path).or_cannot("open", path.display())?, Hasher::new());
        io::copy(&mut file, &mut hasher).and_then(|_| file.rewind()).or_cannot("read", path.display())?;
        Self::unpack(services, hasher.finish(), file, &path.display().to_string())
    }

    /// A download that is no archive becomes a context with nothing but that Dockerfile.
    pub fn context_url(services: &Services, url: &str) -> Result<Self> {
        let record = download_latest(services, url)?;
        let (snapshot, reader) = (services.store.snapshots().open(record.snapshot)?, Reader::new(services));
        let entry = snapshot.tree().get(&TreePath::new(DOWNLOAD))?.map(|node| &node.entry);
        let modified = entry.map(|entry| entry.meta.mtime.seconds).filter(|&seconds| seconds != 0);
        let time = modified.map_or(Time::NewestFile, Time::LastModified);
        if let Some(file) =
            entry.and_then(Entry::file).filter(|file| overply_image::is_archive(reader.stream(file)))
        {
            return Ok(Self {
                time,
                ..Self::unpack(services, record.id, reader.stream(file), &redact_url(url))?
            });
        }
        let id = Origin::Dockerfile(record.id).id();
        let snapshot = kept(services, id, || {
            let mut tree = Tree::default();
            entry.map_or(Ok(()), |entry| tree.put(&TreePath::new("Dockerfile"), entry.clone()))?;
            write(services, &tree, &reader)
        })?;
        Ok(Self { time, ..Self::stored(id, snapshot) })
    }

    /// In seconds since 1970.
    pub fn time(&self, services: &Services) -> Result<Option<i64>> {
        match &self.time {
            Time::Commit(url, commit) => {
                with_git(services, url, |git| time::of_commit(services, git, commit)).map(Some)
            }
            Time::LastModified(seconds) => Ok(Some(*seconds)),
            Time::NewestFile => time::of_newest_file(self.snapshot(services)?.tree().root()),
        }
    }

    pub fn snapshot(&self, services: &Services) -> Result<Snapshot> {
        let mut progress = self.progress.lock();
        let id = match &*progress {
            Progress::Stored(id) => *id,
            Progress::Url { url, checksum } => download(services, url, Some(checksum))?.snapshot,
            Progress::Git { url, commit } => kept(services, self.id, || check_out(services, url, commit))?,
        };
        *progress = Progress::Stored(id);
        Ok(services.store.snapshots().open(id)?)
    }

    fn stored(id: Digest, snapshot: Option<SnapshotId>) -> Self {
        Self { id, progress: Progress::Stored(snapshot).into(), time: Time::NewestFile }
    }

    fn unpack(
        services: &Services,
        archive_id: Digest,
        input: impl io::Read + Send,
        name: &str,
    ) -> Result<Self> {
        let id = Origin::Archive(archive_id).id();
        let snapshot = kept(services, id, || {
            let (mut staging, mut tree) = (StagingFile::new(services.store.snapshots())?, Tree::default());
            let archive = Archive::read(&mut staging, input, Dialect::Archive);
            archive
                .and_then(|archive| {
                    archive.apply(&mut tree, &TreePath::root(), None, &Meta::with_mode(0o755))
                })
                .map_err(|source| BuildError::Unpack { name: name.to_owned(), source })?;
            let mut changes = overply_tree::diff(&Tree::default(), &tree)?;
            for change in &mut changes {
                if let Change::Put { entry, .. } = change {
                    entry.meta.xattrs.retain(|name, _| !is_private_xattr(name));
                }
            }
            let (snapshots, reader) = (services.store.snapshots(), Reader::new(services));
            Ok(snapshots.write_changes(&Snapshot::default(), changes, &reader, true)?.snapshot.id())
        })?;
        Ok(Self::stored(id, snapshot))
    }
}

/// The snapshot of the files named `id`, made by `make` unless the cache has it.
fn kept(
    services: &Services,
    id: Digest,
    make: impl FnOnce() -> Result<Option<SnapshotId>>,
) -> Result<Option<SnapshotId>> {
    let key = id.to_string();
    if let Some(record) = FetchRecord::find(services, &key)? {
        return Ok(record.snapshot);
    }
    let snapshot = make()?;
    services
        .store
        .records()
        .put_later(&key, &FetchRecord { snapshot, id, etag: None, version: FetchRecord::VERSION })?;
    Ok(snapshot)
}

fn write(services: &Services, tree: &Tree, reader: &Reader<'_>) -> Result<Option<SnapshotId>> {
    Ok(services.store.snapshots().write(&Snapshot::default(), tree, reader, true)?.snapshot.id())
}

fn download_latest(services: &Services, url: &str) -> Result<FetchRecord> {
    let record = download(services, url, None)?;
    services.fetched.lock().insert(Fetch::Url(url.into()), record.id.to_string());
    Ok(record)
}

/// An earlier download is still good if it had the checksum, or if the server confirms its ETag.
fn download(services: &Services, url: &str, checksum: Option<&str>) -> Result<FetchRecord> {
    let (store, key) = (&services.store, CacheKey::download(url, checksum).to_string());
    let earlier = match FetchRecord::find(services, &key)? {
        Some(record) if checksum.is_some() => return Ok(record),
        earlier => earlier,
    };
    let scratch = store.scratch()?;
    let mut file = tempfile::tempfile_in(&scratch).or_cannot("create a file in", scratch.display())?;
    let etag = earlier.as_ref().and_then(|record| record.etag.as_deref());
    let fetch = || services.registry.download(url, etag, checksum, &mut file);
    let fetched = services.reporter.task(&format!("download {}", redact_url(url)), fetch)?;
    let Some(fetched) = fetched else {
        return earlier.ok_or_else(|| BuildError::Refused(format!("{} sent nothing", redact_url(url))));
    };
    let mut staging = StagingFile::new(store.snapshots())?;
    let data = file
        .rewind()
        .and_then(|()| staging.add(fetched.size, &mut file))
        .or_cannot("store", redact_url(url))?;
    let modified = fetched.modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let meta =
        Meta { mtime: Timestamp::from_seconds(modified.as_secs().cast_signed()), ..Meta::with_mode(0o600) };
    let mut tree = Tree::default();
    tree.put(&TreePath::new(DOWNLOAD), Entry::new(meta, Kind::File(data)))?;
    let snapshot = write(services, &tree, &Reader::new(services))?;
    let record =
        FetchRecord { snapshot, id: fetched.digest, etag: fetched.etag, version: FetchRecord::VERSION };
    store.records().put_later(&key, &record)?;
    Ok(record)
}

fn check_out(services: &Services, url: &GitUrl, commit: &str) -> Result<Option<SnapshotId>> {
    let (scratch, name) = (services.store.scratch()?, redact_url(&url.remote));
    let directory = tempfile::tempdir_in(&scratch).or_cannot("create a directory in", scratch.display())?;
    services.reporter.task(&format!("fetch {name}"), || {
        if with_git(services, url, |git| Ok(git.checkout(directory.path())?))? != commit {
            return Err(BuildError::Refused(format!("{name} got a new commit during the build; try again")));
        }
        let context = Context::open(directory.path(), ContextOptions::default())?;
        write(
            services,
            &context.tree().clone(),
            &Reader::new(services).with_context(context.into(), Arc::default()),
        )
    })
}

fn with_git<T>(
    services: &Services,
    url: &GitUrl,
    work: impl FnOnce(GitSource<'_>) -> Result<T>,
) -> Result<T> {
    let secrets: Vec<String> = GitSecret::names(&url.remote).collect();
    let credentials =
        services.credentials(&Vec::from_iter(secrets.iter().map(String::as_str)), &["default"])?;
    work(GitSource {
        remote: &url.remote,
        reference: url.reference.as_deref(),
        subdir: url.subdir.as_deref(),
        checksum: url.checksum.as_deref(),
        keep_git_dir: url.keep_git_dir,
        submodules: url.submodules,
        secret: GitSecret::choose(&url.remote, &credentials.secrets),
        agent: credentials.agents.get("default").map(PathBuf::as_path),
    })
}
