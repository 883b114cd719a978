//! Threads for the requests that wait for a disk, so that the others need not wait with them.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use parking_lot::Mutex;

const THREADS: usize = 4;

type Job = Box<dyn FnOnce() + Send>;

/// The threads end when this is dropped.
pub(crate) struct Workers(Sender<Job>);

impl Workers {
    pub fn start() -> io::Result<Self> {
        let (sender, receiver) = channel();
        let queue = Arc::new(Mutex::new(receiver));
        for _ in 0..THREADS {
            let queue = queue.clone();
            let jobs = std::iter::from_fn(move || queue.lock().recv().ok());
            thread::Builder::new()
                .name("unionfs-disk".to_owned())
                .spawn(|| jobs.for_each(|job: Job| job()))?;
        }
        Ok(Self(sender))
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        if let Err(unsent) = self.0.send(Box::new(job)) {
            unsent.0();
        }
    }
}
