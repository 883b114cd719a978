//! Making a container from an image and, if asked, running it.

use std::fs;
use std::path::{Path, PathBuf};

use overply_disk::OrDiskError;
use overply_image::ContainerConfig;
use overply_runtime::{Limits, Network};
use overply_store::{NamedLock, Record, SnapshotId, StoreImage, Writable};
use overply_tree::Timestamp;

use crate::container::SHORT_ID_DIGITS;
use crate::mounts::absolute;
use crate::start::{Audience, Session};
use crate::{Container, Containers, Error, Mount, Result, Service, Source, State, environment, names};

/// Copying less takes no time worth a word.
const NOTABLE_COPY_BYTES: u64 = 1 << 20;

/// What `run` may set. Whatever is left empty comes from the image.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub name: Option<String>,
    /// An empty one clears the image's. Either way the image's command is dropped.
    pub entrypoint: Option<String>,
    pub cmd: Vec<String>,
    /// `NAME=value`, or a bare name for our own value.
    pub env: Vec<String>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    pub hostname: Option<String>,
    pub network: Network,
    pub mounts: Vec<Mount>,
    pub read_only: bool,
    pub terminal: bool,
    pub interactive: bool,
    pub auto_remove: bool,
    pub limits: Limits,
    pub service: Service,
}

/// What a new container brought into being, to be taken back if its command never starts.
#[derive(Default)]
pub(crate) struct Created {
    volumes: Vec<String>,
    directories: Vec<PathBuf>,
}

/// What a container is made of.
pub struct NewContainer<'a> {
    /// As the user named it.
    pub image_name: &'a str,
    pub image: &'a StoreImage,
    pub options: RunOptions,
    /// Told of each anonymous volume that is filled by copying, for lack of reflinks, with its target and size.
    pub on_copy: &'a dyn Fn(&str, u64),
}

impl Containers<'_> {
    /// Runs a new container on this process's input and output, and gives its exit code.
    /// If the command does not start, nothing is left behind.
    pub fn run(&self, new: NewContainer<'_>) -> Result<u8> {
        let (mut session, created) = self.prepare(new, Timestamp::now().seconds)?;
        match self.execute(&mut session, Audience::Foreground { stdin: true }) {
            Ok(ending) => self.finish(session, ending),
            Err(error) => Err(self.take_back(session, created, error)),
        }
    }

    /// As [`Containers::run`], but it returns once the command has started.
    pub fn run_detached(&self, new: NewContainer<'_>) -> Result<Container> {
        let (container, created) = self.create_unstarted(new)?;
        let Err(error) = self.start_detached(&container.id) else { return Ok(container) };
        let removed = match self.remove(&container.id, true, true) {
            Err(Error::NoSuchContainer(_)) => Ok(()),
            removed => removed,
        };
        Err(self.remove_created(removed, created, error))
    }

    /// Makes a container and does not start it.
    pub fn create(&self, new: NewContainer<'_>) -> Result<Container> {
        Ok(self.create_unstarted(new)?.0)
    }

    fn create_unstarted(&self, new: NewContainer<'_>) -> Result<(Container, Created)> {
        let (mut session, created) = self.prepare(new, 0)?;
        if let Err(error) = self.record_created(&mut session) {
            return Err(self.take_back(session, created, error));
        }
        self.store.release(&session.container.holds())?;
        Ok((session.container, created))
    }

    /// `started` is 0 for a container that this process will not run.
    fn prepare(&self, new: NewContainer<'_>, started: i64) -> Result<(Session, Created)> {
        let NewContainer { image_name, image, options, on_copy } = new;
        let (writables, parent) = (self.store.writables(), self.store.images().snapshot(image)?);
        let layer = if options.auto_remove {
            writables.create_disposable(&parent)?
        } else {
            writables.create(&parent)?
        };
        let container = Container { started, ..describe(image_name, image, options, layer.id())? };
        if container.argv().is_empty() {
            return Err(Error::NoCommand(image_name.to_owned()));
        }
        let (records, claim) = self.claim_new(&container)?;
        let mut session = Session { container, layer, is_recorded: false, claim };
        let mut created = Created::default();
        let prepared = self
            .reserve(&mut session, &mut created, records)
            .and_then(|()| self.fill_volumes(&session.container, &session.layer, on_copy));
        match prepared {
            Ok(()) => Ok((session, created)),
            Err(error) => Err(self.take_back(session, created, error)),
        }
    }

    /// Records a new container and makes its volumes. The record comes first: after a kill, it is what leads to
    /// the anonymous volumes.
    pub(crate) fn reserve(
        &self,
        session: &mut Session,
        created: &mut Created,
        records: NamedLock,
    ) -> Result<()> {
        let container = &session.container;
        // Such a container shares nothing that others must know about before it starts.
        let is_private = container.auto_remove
            && container.name == container.short_id()
            && container.mounts.iter().all(|mount| mount.volume_name().is_none());
        if !is_private {
            // One that is not whole yet must go if this process is killed, as one with `--rm` does.
            let auto_remove = container.auto_remove;
            session.container.auto_remove |= session.container.started == 0;
            let recorded = self.record(session);
            session.container.auto_remove = auto_remove;
            recorded?;
        }
        self.create_sources(&session.container, created, &records)
    }

    pub(crate) fn record_created(&self, session: &mut Session) -> Result<()> {
        session.container.state = State::CREATED;
        self.record(session)
    }

    /// Gives the lock on records, under which its name stays free, and the container's own.
    pub(crate) fn claim_new(&self, container: &Container) -> Result<(NamedLock, NamedLock)> {
        let (records, others) = self.lock_and_list()?;
        if let Some(other) = others.iter().find(|other| other.name == container.name) {
            return Err(Error::NameInUse { name: other.name.clone(), id: other.short_id().to_owned() });
        }
        let claim = self.try_claim(&container.id, &records)?;
        Ok((records, claim.ok_or_else(|| Error::Running(container.name.clone()))?))
    }

    fn create_sources(
        &self,
        container: &Container,
        created: &mut Created,
        records: &NamedLock,
    ) -> Result<()> {
        for mount in &container.mounts {
            match &mount.source {
                Source::Volume { name, anonymous, .. } => {
                    if self.ensure_volume(name, *anonymous, records)? {
                        created.volumes.push(name.clone());
                    }
                }
                // As Docker does, a missing host path becomes a directory.
                Source::Bind { source } => {
                    let missing = source.ancestors().take_while(|path| path.symlink_metadata().is_err());
                    for directory in missing.collect::<Vec<&Path>>().into_iter().rev() {
                        fs::create_dir_all(directory).or_cannot("create", directory.display())?;
                        created.directories.push(directory.to_owned());
                    }
                }
                Source::Tmpfs { .. } => {}
            }
        }
        Ok(())
    }

    fn fill_volumes(
        &self,
        container: &Container,
        layer: &Writable,
        on_copy: &dyn Fn(&str, u64),
    ) -> Result<()> {
        for mount in &container.mounts {
            let Source::Volume { name, anonymous, copy: true } = &mount.source else { continue };
            let bytes = self.fill_volume(name, layer.parent().tree(), &mount.target)?;
            let can_share = || overply_pool::has_reflink(&self.volume_directory(name));
            if *anonymous && bytes >= NOTABLE_COPY_BYTES && !can_share() {
                on_copy(&mount.target, bytes);
            }
        }
        Ok(())
    }

    /// Removes a container that has not started because of `error`, and gives that back.
    pub(crate) fn take_back(&self, session: Session, created: Created, error: Error) -> Error {
        self.remove_created(self.discard(session), created, error)
    }

    fn remove_created(&self, discarded: Result<()>, created: Created, error: Error) -> Error {
        let removed = discarded.and_then(|()| {
            for directory in created.directories.iter().rev() {
                // It stays if something has been put there.
                let _ = fs::remove_dir(directory);
            }
            self.remove_unused_volumes(created.volumes, None)
        });
        // The first failure is the one to report.
        if let Err(error) = removed {
            tracing::warn!(%error, "a container that did not start has left files");
        }
        error
    }
}

pub(crate) fn describe(
    image_name: &str,
    image: &StoreImage,
    options: RunOptions,
    layer: SnapshotId,
) -> Result<Container> {
    let defaults = &image.config.config;
    let id = names::random_id()?;
    let short_id = &id[..SHORT_ID_DIGITS];
    let name = options.name.unwrap_or_else(|| short_id.to_owned());
    names::check_name("container", &name)?;
    let cmd = if options.cmd.is_empty() && options.entrypoint.is_none() {
        defaults.cmd.clone()
    } else {
        options.cmd
    };
    let entrypoint: Vec<String> = match options.entrypoint {
        Some(program) => Some(program).filter(|program| !program.is_empty()).into_iter().collect(),
        None if defaults.entrypoint == [""] => Vec::new(),
        None => defaults.entrypoint.clone(),
    };
    let working_dir = match options.working_dir.filter(|directory| !directory.is_empty()) {
        Some(relative) if !relative.starts_with('/') => return Err(Error::RelativeDirectory(relative)),
        given => given.unwrap_or_else(|| defaults.working_dir.clone()),
    };
    let now = Timestamp::now();
    Ok(Container {
        hostname: options.hostname.unwrap_or_else(|| short_id.to_owned()),
        id,
        name,
        image: image_name.to_owned(),
        image_id: image.id(),
        created: now.seconds,
        created_nanos: now.nanos,
        entrypoint,
        cmd,
        env: environment::merge(&defaults.env, &options.env)?,
        working_dir,
        user: options.user.filter(|user| !user.is_empty()).unwrap_or_else(|| defaults.user.clone()),
        network: options.network,
        mounts: with_image_volumes(options.mounts, defaults)?,
        read_only: options.read_only,
        terminal: options.terminal,
        interactive: options.interactive,
        auto_remove: options.auto_remove,
        limits: options.limits,
        service: options.service.with_defaults(defaults)?,
        layer,
        started: now.seconds,
        state: State::Running,
    })
}

fn with_image_volumes(mut mounts: Vec<Mount>, defaults: &ContainerConfig) -> Result<Vec<Mount>> {
    for (position, mount) in mounts.iter().enumerate() {
        if mounts[..position].iter().any(|earlier| earlier.target == mount.target) {
            return Err(Error::DuplicateMount(mount.target.clone()));
        }
    }
    for target in defaults.volumes.keys().map(|path| absolute(path)) {
        if !mounts.iter().any(|mount| mount.target == target) {
            mounts.push(Mount::anonymous_volume(target)?);
        }
    }
    Ok(mounts)
}
