//! Serving a layer on a connection, from start to finish.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use overply_disk::{Flushing, keep_flushing};
use overply_tree::{ContentReader, Looks, TreePath};

use crate::export::{Legacy, export};
use crate::identity::NewIdentities;
use crate::observer::Observer;
use crate::server::Server;
use crate::state::State;
use crate::{Connection, Durability, Layer, Outcome, UnionError, adapter};

/// Where the kernel does not pass `sync` and `syncfs` on, this bounds the time until they take effect.
const SYNC_INTERVAL: Duration = Duration::from_secs(5);

/// A layer that threads of this process serve. Dropping it unmounts.
pub struct Mount {
    layer: Layer,
    server: Arc<Server>,
    connection: Connection,
    session: Option<JoinHandle<io::Result<()>>>,
    _syncing: Option<Flushing>,
}

impl Mount {
    /// `reader` gives the content of the parent's files.
    pub fn new(
        layer: Layer,
        reader: Arc<dyn ContentReader + Send>,
        connection: Connection,
        durability: Durability,
    ) -> Result<Self, UnionError> {
        let state = State::open(
            &layer,
            durability,
            connection.owners.clone(),
            Observer::new(connection.is_observed),
        )?;
        let server = Arc::new(Server::new(state, reader, durability));
        let session = adapter::connect(server.clone(), &connection)
            .and_then(|session| thread::Builder::new().name("unionfs".to_owned()).spawn(|| session.run()))
            .map_err(UnionError::io("serve", connection.target()))?;
        let syncing = (durability == Durability::Durable).then(|| {
            let server = server.clone();
            keep_flushing(SYNC_INTERVAL, move || server.sync_quietly())
        });
        Ok(Self { layer, server, connection, session: Some(session), _syncing: syncing })
    }

    /// Has the kernel write out the pages of shared mappings.
    pub fn write_out(&self) -> io::Result<()> {
        self.connection.flush(&self.server.mapped_writes)
    }

    /// False once someone else has unmounted the filesystem or cut its connection.
    pub fn is_serving(&self) -> bool {
        self.session.as_ref().is_some_and(|session| !session.is_finished())
    }

    /// What has been asked of each directory of the parent, if the connection is observed. It gives that only once.
    pub fn observations(&self) -> Option<BTreeMap<TreePath, Looks>> {
        self.server.serve(|state| Ok(state.observer.finish(&state.table))).ok()?
    }

    /// Unmounts and gives what the layer holds. Fails if the filesystem itself ever did, because then
    /// a process may have gone on without something that it wrote or read. Syncs nothing.
    pub fn finish(mut self) -> Result<Outcome, UnionError> {
        export(&self.stop()?.table, &self.layer, None)
    }

    /// As [`Mount::finish`], for a layer that others will lie on. It leaves them what a tree cannot hold:
    /// inode numbers, change times and sockets.
    pub fn seal(mut self) -> Result<Outcome, UnionError> {
        let State { table, sockets, .. } = self.stop()?;
        let mut legacy = Legacy { identities: NewIdentities::default(), sockets };
        let outcome = export(&table, &self.layer, Some(&mut legacy))?;
        if outcome.tree.root().contents.is_shared_with(&self.layer.parent.root().contents) {
            return Ok(outcome);
        }
        legacy.identities.write(&self.layer.directory, table.number(table.next_ino))?;
        legacy.sockets.write(&self.layer.directory)?;
        Ok(outcome)
    }

    fn stop(&mut self) -> Result<State, UnionError> {
        let session = self.session.take().ok_or(UnionError::Stopped)?;
        // With the thread gone and the connection up, a flush would wait for ever.
        let crashed = session.is_finished() && self.connection.is_connected();
        if crashed || self.connection.flush(&self.server.mapped_writes).is_err() {
            self.server.fail(UnionError::Stopped);
        }
        let unmounted = self.connection.unmount();
        // Otherwise someone still uses the detached mount, and gets errors from now on.
        if !self.connection.is_connected() && !matches!(session.join(), Ok(Ok(()))) {
            self.server.fail(UnionError::Stopped);
        }
        self.server.tidy_finally();
        let state = self.server.close()?;
        unmounted.map(|()| state)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.session.is_some()
            && let Err(error) = self.stop()
        {
            tracing::warn!(%error, "a dropped mount had failed");
        }
    }
}
