//! The executor that needs no mount and no namespace: a command runs on the root of the container that we are in.
//!
//! ```text
//! /.overply/tree/   the stage's files, between commands
//! /.overply/pod/    the container's own files, during a command
//! ```
//!
//! The two change places for each command, by a few renames. So the rest of the build always sees the
//! container's own root, and the stage's files are written and scanned as a plain directory.

mod files;
mod guard;
mod home;
mod live;
mod mount_table;
mod mounts;
mod pod;
mod scan;
mod stamps;
mod swap;

use std::path::PathBuf;

use overply_plan::{Network, RunOp};
use overply_runtime::{BareRunner, Cancel, Exit, Spec, Stdio};
use overply_store::{Snapshot, Store};
use parking_lot::Mutex;

use self::home::Home;
pub use self::home::{HOME as IN_PLACE_DIRECTORY, IMAGE_DIRECTORY};
use self::live::LiveTree;
use self::mounts::Mounts;
use self::pod::{Pod, Watch};
use self::swap::Swap;
use crate::executor::DEFAULT_HOSTNAME;
use crate::{BuildError, Console, Executor, Process, Ran, Result};

/// Held while the container's files or a command's mounts are out of their places.
static SWAPPING: Mutex<()> = Mutex::new(());

/// It serves one build at a time.
pub struct InPlaceExecutor {
    pod: Pod,
    /// `None` where the files on disk are not known.
    live: Mutex<Option<LiveTree>>,
    _home: Home,
}

impl InPlaceExecutor {
    /// Why this process must not replace its root, if it must not.
    pub fn obstacle() -> Option<String> {
        guard::obstacle()
    }

    /// For a process that is about to exit: waits until the container has its files back, and keeps it so.
    pub fn leave_the_root_for_good() {
        std::mem::forget(SWAPPING.lock());
    }

    /// Refuses where there is an [`InPlaceExecutor::obstacle`]. `ignored` are paths that commands see as they are,
    /// and that are in no layer. Call it before any file of the build is opened.
    pub fn new(store: &Store, ignored: &[PathBuf]) -> Result<Self> {
        if let Some(reason) = guard::obstacle() {
            return Err(BuildError::Refused(format!("the in-place engine does not run here: {reason}")));
        }
        overply_sys::name_service::use_only_built_in_sources();
        let (home, _swapping) = (Home::open()?, SWAPPING.lock());
        Ok(Self { pod: Pod::prepare(store.root(), ignored)?, live: Mutex::default(), _home: home })
    }

    /// Also gives the container's own paths that the command wrote to, and whether it changed a directory that
    /// only the container has.
    fn run_on_root(
        &self,
        store: &Store,
        live: &mut LiveTree,
        process: &Process<'_>,
        stdio: Stdio<'_>,
        cancel: &Cancel,
    ) -> Result<(Exit, Vec<PathBuf>, bool)> {
        let _swapping = SWAPPING.lock();
        let mut mounts = Mounts::prepare(store, live.tree(), &process.mounts)?;
        let kept = self.pod.kept_for(live.tree(), process.cwd, &mounts.targets())?;
        let (runner, swap) = (BareRunner::start(cancel)?, Swap::new(kept.all));
        let spec = Spec {
            env: process.env.clone(),
            cwd: process.cwd.into(),
            user: process.user.into(),
            limits: process.limits.clone(),
            ..Spec::new("/", "/", process.argv.to_vec())
        };
        let stamps = &mut live.stamps;
        let outcome = swap.take(stamps).and_then(|anchors| {
            let outcome = mounts.place(stamps).and_then(|()| {
                let watch = Watch::start(kept.volumes, process.extra_hosts)?;
                let lent = swap.lent();
                stamps.settle()?;
                let exit = runner.run(spec, stdio);
                anchors.put_back()?;
                Ok((exit?, watch.finish(), lent.adopt_changed()?))
            });
            mounts.remove(stamps).and(outcome)
        });
        swap.give_back(stamps).and(outcome)
    }
}

impl Executor for InPlaceExecutor {
    fn key_part(&self, _: &Store, _: &RunOp) -> Option<&'static str> {
        None
    }

    fn takes_over_the_root(&self) -> bool {
        true
    }

    fn volumes(&self) -> &[PathBuf] {
        &self.pod.volumes
    }

    fn run(
        &self,
        store: &Store,
        parent: &Snapshot,
        process: &Process<'_>,
        console: &mut Console<'_>,
        cancel: &Cancel,
    ) -> Result<Ran> {
        refuse_namespaces(process)?;
        let mut slot = self.live.lock();
        let mut live = slot.take().map_or_else(LiveTree::empty, Ok)?;
        live.move_to(parent.tree(), &*store.snapshots().content()?)?;
        let mut capture = |stream, bytes: &[u8]| console.write(stream, bytes);
        let (exit, written, has_adopted) =
            self.run_on_root(store, &mut live, process, Stdio::Capture(&mut capture), cancel)?;
        if !exit.success() {
            let no_shell = || Err(BuildError::Refused("the in-place engine opens none".into()));
            return Err(console.failure(exit.code(), no_shell));
        }
        for path in &written {
            console.warn(&format!(
                "this step wrote to {}, which belongs to the container: that is not in the image",
                path.display()
            ));
        }
        let ran = live.seal(store, parent)?;
        *slot = Some(live);
        Ok(Ran { is_peculiar: ran.is_peculiar || has_adopted || !written.is_empty(), ..ran })
    }
}

fn refuse_namespaces(process: &Process<'_>) -> Result<()> {
    let limits = process.limits;
    let wanted = [
        (limits.memory.is_some() || limits.memory_swap.is_some(), "--memory"),
        (limits.cpu_quota.or(limits.cpu_shares).is_some(), "--cpus, --cpu-quota or --cpu-shares"),
        (limits.pids.is_some(), "--pids-limit"),
        (limits.shm_size.is_some(), "--shm-size"),
        (process.network == Network::None, "--network=none"),
        (process.hostname != DEFAULT_HOSTNAME, "BUILDKIT_SANDBOX_HOSTNAME"),
    ];
    wanted.into_iter().find(|(is_wanted, _)| *is_wanted).map_or(Ok(()), |(_, name)| {
        Err(BuildError::Refused(format!(
            "the in-place engine cannot give {name}: a step shares this container's"
        )))
    })
}
