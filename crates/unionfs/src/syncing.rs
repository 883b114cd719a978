//! Making a layer durable, and what may only follow that: shortening its journal and reusing its space.
//!
//! Other requests go on while the disk works. A volatile layer takes the same steps, without the disk.

use std::sync::atomic::Ordering::Relaxed;

use rustix::io::Errno;

use crate::UnionError;
use crate::ino::{Ino, ROOT};
use crate::server::{Server, Syncs};

impl Server {
    /// All files share one on the host, so this syncs all, and then reports what `ino` has lost.
    /// The root reports what any file has.
    pub fn fsync(&self, ino: Ino) -> Result<(), Errno> {
        self.sync()?;
        self.serve(|state| Ok(state.lost.remove(&ino)))?.map_or(Ok(()), Err)
    }

    /// For those who wait for no answer: a failure is kept for the end of the mount.
    pub fn sync_quietly(&self) {
        if let Err(error) = self.sync() {
            tracing::debug!(%error, "cannot sync the layer");
        }
    }

    /// Syncs if the last request called for it. A disk that fails is not tried after each request.
    pub fn tidy(&self) {
        if self.wants_sync.load(Relaxed) && !self.syncs.lock().last_has_failed {
            self.sync_quietly();
        }
    }

    /// Gives back all that is free, once nothing uses the mount any more.
    pub fn tidy_finally(&self) {
        let collected = self.serve(|state| {
            state.table.collect_all();
            state.needs_space = true;
            Ok(())
        });
        if collected.is_ok() && self.wants_sync.load(Relaxed) {
            self.sync_quietly();
        }
    }

    fn sync(&self) -> Result<(), Errno> {
        let mut syncs = self.syncs.lock();
        let synced = self.sync_in_order(&mut syncs);
        syncs.last_has_failed = synced.is_err();
        synced
    }

    /// Data comes before the records that point to it, and those before the reuse of what they freed.
    fn sync_in_order(&self, syncs: &mut Syncs) -> Result<(), Errno> {
        let (data, written, (freed, _), is_needless) = self.serve(|state| {
            let is_needless =
                state.journal.is_synced() && state.unsynced.is_empty() && syncs.directory_is_synced;
            Ok((
                state.data.host.clone(),
                std::mem::take(&mut state.unsynced),
                state.data.freed(),
                is_needless,
            ))
        })?;
        if !is_needless {
            if let Err(error) = data.sync() {
                let errno = self.fail(error);
                self.serve(|state| {
                    let affected = written.iter().chain(&state.unsynced).chain([&ROOT]);
                    state.lost.extend(affected.map(|&ino| (ino, errno)));
                    Ok(())
                })?;
            }
            // The first failure may be that of a write long ago.
            self.sync_journal()?.or_else(|_| self.sync_journal()?.map_err(|error| self.fail(error)))?;
        }
        self.serve(|state| {
            if state.journal.wants_rewriting() {
                match state.journal.rewrite(&state.table, self.durability) {
                    Ok(()) => syncs.directory_is_synced = false,
                    Err(error) => tracing::debug!(%error, "the journal stays long"),
                }
            }
            Ok(())
        })?;
        if data.is_durable() && !syncs.directory_is_synced {
            data.sync_directory().map_err(|error| self.fail(error))?;
            syncs.directory_is_synced = true;
        }
        self.serve(|state| {
            if freed > 0 && state.wants_reclaiming() {
                state.data.reclaim(freed)?;
                state.needs_space = false;
            }
            Ok(())
        })
    }

    /// The inner result is the disk's.
    fn sync_journal(&self) -> Result<Result<(), UnionError>, Errno> {
        let (file, covered) = self.serve(|state| Ok(state.journal.begin_sync()?))?;
        let synced = file.sync();
        self.serve(|state| Ok(synced.map(|()| state.journal.end_sync(covered))))
    }
}
