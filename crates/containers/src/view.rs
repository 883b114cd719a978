//! A container that runs nothing, and shows its files in a directory of the host instead.

use std::fs::File;

use overply_disk::OrDiskError;
use overply_store::{Engine, Mounted, StoreImage};
use overply_unionfs::Connection;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::create::describe;
use crate::start::{Ending, Session};
use crate::stop::open_stop_pipe;
use crate::{Container, Containers, Error, Result, RunOptions};

/// How soon an unmount by someone else is noticed.
const WATCH_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// A mounted container. It counts as running.
pub struct View<'a> {
    containers: Containers<'a>,
    mounted: Mounted,
    session: Session,
    stop: File,
}

impl<'a> Containers<'a> {
    /// Makes a container of the image and serves its files on `connection`. The image's volumes are
    /// ordinary directories there.
    pub fn mount(
        &self,
        image_name: &str,
        image: &StoreImage,
        options: RunOptions,
        connection: Connection,
    ) -> Result<View<'a>> {
        let layer = self.store.writables().create_for(Engine::Fuse, &self.store.images().snapshot(image)?)?;
        let container = Container { mounts: Vec::new(), ..describe(image_name, image, options, layer.id())? };
        let (records, claim) = self.claim_new(&container)?;
        let directory = self.directory(&container.id);
        let stop = open_stop_pipe(&directory).or_cannot("create", directory.display())?;
        let mut session = Session { container, layer, is_recorded: false, claim };
        // Whoever can use the mount can also find its container.
        let served = self.record(&mut session).and_then(|()| Ok(session.layer.serve(connection)?));
        drop(records);
        match served {
            Ok(mounted) => Ok(View { containers: *self, mounted, session, stop }),
            Err(error) => self.discard(session).and(Err(error)),
        }
    }
}

impl View<'_> {
    pub fn container(&self) -> &Container {
        &self.session.container
    }

    /// A byte written here ends [`View::wait`].
    pub fn stop_pipe(&self) -> &File {
        &self.stop
    }

    /// Serves until it is stopped, removed or unmounted, and then records the end.
    pub fn wait(self) -> Result<()> {
        let mut polled = [PollFd::new(&self.stop, PollFlags::IN)];
        while self.mounted.is_alive() && poll(&mut polled, Some(&WATCH_INTERVAL)) != Ok(1) {}
        let fault = self.mounted.unmount().err().map(Error::from);
        self.containers
            .finish(self.session, Ending { code: u8::from(fault.is_some()), fault, ..Ending::default() })
            .map(drop)
    }
}
