//! One run of a container: mounting its layer, running its command, and recording the end.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use overply_disk::OrDiskError;
use overply_runtime::{Cancel, Runtime, Spec, Stdio};
use overply_store::{Durability, Format, NamedLock, Writable};
use overply_tree::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};

use crate::container::{KILLED, find_among};
use crate::{Container, Containers, Error, Result, Source, State, pause};

/// A pipe in the container's directory. A byte in it ends the run.
const STOP_PIPE: &str = "stop";
/// A private container that ends sooner never touches the database.
const RECORD_DELAY: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// A container that this process runs.
pub(crate) struct Session {
    pub container: Container,
    pub layer: Writable,
    pub is_recorded: bool,
    pub claim: NamedLock,
}

/// How a run ended. The command may have written something, so the container and its volumes stay.
pub(crate) struct Ending {
    pub code: u8,
    /// What went wrong around the command.
    pub fault: Option<Error>,
}

impl Ending {
    fn failed(error: Error) -> Self {
        Self { code: error.exit_code(), fault: Some(error) }
    }
}

impl Containers<'_> {
    /// Runs a stopped container again on this process's output, and gives its exit code.
    pub fn start(&self, name: &str, interactive: bool) -> Result<u8> {
        let (records, containers) = self.lock_and_list()?;
        let mut container = find_among(containers, name)?;
        let claim =
            self.try_claim(&container.id, &records)?.ok_or_else(|| Error::Running(name.to_owned()))?;
        for mount in &container.mounts {
            // It is missing if the container's creation or removal was interrupted.
            if let Source::Volume { name, anonymous, .. } = &mount.source {
                self.ensure_volume(name, *anonymous, &records)?;
            }
        }
        (container.state, container.started) = (State::Running, Timestamp::now().seconds);
        let layer = self.store.writables().open(container.layer)?;
        self.store.records().put(&container.id, &container)?;
        drop(records);
        let mut session = Session { container, layer, is_recorded: true, claim };
        let stdin = interactive && session.container.interactive;
        let ending = self.execute(&mut session, stdin).unwrap_or_else(Ending::failed);
        self.finish(session, ending)
    }

    pub(crate) fn record(&self, session: &mut Session) -> Result<()> {
        session.is_recorded = true;
        if session.container.auto_remove {
            session.layer.keep_volatile();
        } else {
            // `df` measures a container's layer itself, so here it counts as nothing.
            session.layer.keep(0);
        }
        Ok(self.store.records().put(&session.container.id, &session.container)?)
    }

    /// Fails only if the command did not start.
    pub(crate) fn execute(&self, session: &mut Session, stdin: bool) -> Result<Ending> {
        let container = &session.container;
        let directory = self.directory(&container.id);
        let stop = open_stop_pipe(&directory).or_cannot("create", directory.display())?;
        overply_runtime::wait_until_ended(&directory)?;
        let pauses = self.listen_for_pauses(&container.id)?;
        let durability = if container.auto_remove { Durability::Volatile } else { Durability::Durable };
        let mounted = session.layer.mount(durability)?;
        let root_misses_syncs = durability == Durability::Durable && session.layer.format() == Format::Packed;
        let spec = Spec { root_misses_syncs, ..self.spec(container, mounted.root()) };
        let stdio = if container.terminal { Stdio::Terminal { stdin } } else { Stdio::Inherit { stdin } };
        let cancel = Cancel::default();
        let outcome = std::thread::scope(|scope| {
            let watch = || {
                let mut polled = [PollFd::new(&stop, PollFlags::IN)];
                let waited =
                    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&RECORD_DELAY)));
                if !session.is_recorded
                    && waited == Ok(0)
                    && let Err(error) = self.record(session)
                {
                    tracing::warn!(%error, "the container is missing from `ps`");
                }
                pause::serve(&pauses, &stop, &mounted);
                cancel.cancel();
            };
            std::thread::Builder::new().spawn_scoped(scope, watch).or_cannot("start", "a thread")?;
            let outcome = Runtime::default().run(&spec, stdio, &cancel);
            // This process has the other end of the pipe too, so writing cannot fail.
            let _ = (&stop).write_all(&[0]);
            Ok::<_, Error>(outcome)
        })?;
        let code = match outcome {
            Err(overply_runtime::Error::Cancelled) => KILLED,
            Err(error @ overply_runtime::Error::AfterStart(_)) => return Ok(Ending::failed(error.into())),
            outcome => outcome?.code(),
        };
        Ok(Ending { code, fault: mounted.unmount().err().map(Error::from) })
    }

    pub(crate) fn finish(&self, mut session: Session, Ending { code, fault }: Ending) -> Result<u8> {
        if session.container.auto_remove {
            self.discard(session)?;
        } else {
            session.container.state = State::Exited { code, finished: Some(Timestamp::now().seconds) };
            // This syncs the layer, and so reports what a full disk has lost.
            self.record(&mut session)?;
            self.store.release(&overply_store::Record::holds(&session.container))?;
        }
        fault.map_or(Ok(code), Err)
    }

    /// Asks the process that runs a container to kill it. Does nothing if that is not listening.
    pub(crate) fn request_stop(&self, id: &str) {
        let mut options = File::options();
        options.write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
        let pipe = options.open(self.directory(id).join(STOP_PIPE));
        if let Err(error) = pipe.and_then(|mut pipe| pipe.write_all(&[0])) {
            tracing::debug!(%error, id, "the container is not listening");
        }
    }

    fn spec(&self, container: &Container, root: &Path) -> Spec {
        use overply_runtime::Mount::{Bind, Tmpfs};
        let mounts = container.mounts.iter().map(|mount| {
            let (target, read_only) = (mount.target.clone().into(), mount.read_only);
            match &mount.source {
                Source::Bind { source } => Bind { source: source.clone(), target, read_only },
                Source::Volume { name, .. } => Bind { source: self.volume_path(name), target, read_only },
                Source::Tmpfs { options } => Tmpfs { target, options: options.clone() },
            }
        });
        Spec {
            env: [&[format!("HOSTNAME={}", container.hostname)], &container.env[..]].concat(),
            cwd: container.working_dir.clone().into(),
            user: container.user.clone(),
            hostname: container.hostname.clone(),
            like_docker_run: true,
            network: container.network,
            mounts: mounts.collect(),
            read_only: container.read_only,
            limits: container.limits.clone(),
            ..Spec::new(root, self.directory(&container.id), container.argv())
        }
    }
}

pub(crate) fn open_stop_pipe(directory: &Path) -> io::Result<File> {
    let path = directory.join(STOP_PIPE);
    fs::create_dir_all(directory)?;
    if !path.exists() {
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, Mode::RUSR | Mode::WUSR)?;
    }
    File::options().read(true).write(true).open(path)
}
