//! The SQLite database: records, what they hold, and the snapshots that exist.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use overply_image::Digest;
use overply_tree::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use crate::row::SnapshotRow;
use crate::{Format, Held, Result, SnapshotId, StoreError};

const SCHEMA: &str = "
    CREATE TABLE snapshots (
        id INTEGER PRIMARY KEY, parent INTEGER, stacks_on INTEGER, format TEXT NOT NULL, bytes INTEGER NOT NULL);
    CREATE INDEX snapshots_by_parent ON snapshots (parent);
    CREATE TABLE records (
        id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
        kept INTEGER NOT NULL, used INTEGER NOT NULL, UNIQUE (kind, key));
    CREATE TABLE holds (record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE, object TEXT NOT NULL);
    CREATE INDEX holds_by_record ON holds (record);
    CREATE INDEX holds_by_object ON holds (object);
    PRAGMA user_version = 1;";

/// The names of each format, sealed and writable.
const FORMATS: [(&str, Format, bool); 6] = [
    ("plain", Format::Plain, false),
    ("redirect", Format::Redirect, false),
    ("packed", Format::Packed, false),
    ("writable-classic", Format::Plain, true),
    ("writable-overlay", Format::Redirect, true),
    ("writable-fuse", Format::Packed, true),
];

pub(crate) struct NewRecord {
    pub kind: &'static str,
    pub key: String,
    pub value: String,
    pub kept: bool,
    pub holds: Vec<Held>,
}

/// What collection needs to know of a record.
pub(crate) struct RecordSummary {
    pub id: i64,
    pub kept: bool,
    /// Milliseconds since 1970.
    pub used: i64,
    pub holds: Vec<Held>,
}

pub(crate) struct Database(Connection);

impl Database {
    /// Only one process may open at a time: turning on WAL does not wait for other connections.
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite does not say why it could not create its files.
        let lacks_inodes =
            || rustix::fs::statvfs(path).is_ok_and(|disk| disk.f_files > 0 && disk.f_favail == 0);
        Self::connect(path).map_err(|error| if lacks_inodes() { StoreError::DatabaseFull } else { error })
    }

    fn connect(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(600))?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
             PRAGMA temp_store = MEMORY;",
        )?;
        if connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? == 0 {
            connection.execute_batch(&format!("BEGIN IMMEDIATE; {SCHEMA} COMMIT;"))?;
        }
        Ok(Self(connection))
    }

    pub fn record(&self, kind: &str, key: &str) -> Result<Option<String>> {
        let mut query = self.0.prepare_cached("SELECT value FROM records WHERE kind = ? AND key = ?")?;
        Ok(query.query_row([kind, key], |row| row.get(0)).optional()?)
    }

    /// Keys and values, the most recently used first.
    pub fn records(&self, kind: &str) -> Result<Vec<(String, String)>> {
        let mut query =
            self.0.prepare_cached("SELECT key, value FROM records WHERE kind = ? ORDER BY used DESC")?;
        Ok(query.query_map([kind], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    pub fn keys(&self, kind: &str, prefix: &str) -> Result<Vec<String>> {
        let mut query = self
            .0
            .prepare_cached("SELECT key FROM records WHERE kind = ? AND key BETWEEN ? AND ? ORDER BY key")?;
        let last = format!("{prefix}{}", char::MAX);
        Ok(query.query_map([kind, prefix, &last], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn remove_record(&self, kind: &str, key: &str) -> Result<bool> {
        Ok(self.0.execute("DELETE FROM records WHERE kind = ? AND key = ?", [kind, key])? > 0)
    }

    pub fn snapshot(&self, id: SnapshotId) -> Result<Option<SnapshotRow>> {
        let mut query = self.0.prepare_cached("SELECT * FROM snapshots WHERE id = ?")?;
        Ok(query.query_row([id.0], snapshot_row).optional()?)
    }

    pub fn snapshots(&self) -> Result<Vec<SnapshotRow>> {
        Ok(self
            .0
            .prepare("SELECT * FROM snapshots")?
            .query_map([], snapshot_row)?
            .collect::<Result<_, _>>()?)
    }

    pub fn commit<'a>(
        &mut self,
        snapshots: impl Iterator<Item = &'a SnapshotRow>,
        records: &[NewRecord],
        removed: &[(&'static str, String)],
        used: &[(&'static str, String)],
    ) -> Result<()> {
        let now = now_in_milliseconds();
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for row in snapshots {
            let (parent, stacks_on) = (row.parent.map(|id| id.0), row.stacks_on.map(|id| id.0));
            let format = FORMATS.iter().find(|known| (known.1, known.2) == (row.format, row.is_writable));
            transaction
                .prepare_cached("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?)")?
                .execute(params![row.id.0, parent, stacks_on, format.map(|known| known.0), row.bytes])?;
        }
        for record in records {
            transaction
                .prepare_cached("DELETE FROM records WHERE kind = ? AND key = ?")?
                .execute([record.kind, &record.key])?;
            let id = transaction
                .prepare_cached("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)")?
                .insert(params![record.kind, record.key, record.value, record.kept, now])?;
            for held in &record.holds {
                transaction
                    .prepare_cached("INSERT INTO holds VALUES (?, ?)")?
                    .execute(params![id, name(*held)])?;
            }
        }
        for (kind, key) in removed {
            transaction
                .prepare_cached("DELETE FROM records WHERE kind = ? AND key = ?")?
                .execute([*kind, key])?;
        }
        for (kind, key) in used {
            transaction
                .prepare_cached("UPDATE records SET used = ? WHERE kind = ? AND key = ?")?
                .execute(params![now, kind, key])?;
        }
        Ok(transaction.commit()?)
    }

    /// The most recently used first.
    pub fn summaries(&mut self) -> Result<Vec<RecordSummary>> {
        let transaction = self.0.transaction()?;
        let mut holds: HashMap<i64, Vec<Held>> = HashMap::new();
        let mut query = transaction.prepare("SELECT record, object FROM holds")?;
        for row in query.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))? {
            let (record, object) = row?;
            holds.entry(record).or_default().extend(parse_held(&object));
        }
        let mut query = transaction.prepare("SELECT id, kept, used FROM records ORDER BY used DESC, id")?;
        let summaries = query.query_map([], |row| {
            let id = row.get(0)?;
            Ok(RecordSummary {
                id,
                kept: row.get(1)?,
                used: row.get(2)?,
                holds: holds.remove(&id).unwrap_or_default(),
            })
        })?;
        Ok(summaries.collect::<Result<_, _>>()?)
    }

    /// What SQLite finds wrong with its own file.
    pub fn complaints(&self) -> Result<Vec<String>> {
        let mut query =
            self.0.prepare("SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok'")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Its kind, its key and whether its value is JSON, unless it was used or replaced since it was summarised.
    pub fn describe_record(&self, record: &RecordSummary) -> Result<Option<(String, String, bool)>> {
        let mut query = self
            .0
            .prepare_cached("SELECT kind, key, json_valid(value) FROM records WHERE id = ? AND used = ?")?;
        Ok(query.query_row([record.id, record.used], |row| row.try_into()).optional()?)
    }

    pub fn is_held(&self, object: Held) -> Result<bool> {
        is_held(&self.0, object)
    }

    /// Spares a record that was used or replaced since it was summarised.
    pub fn evict(&mut self, records: &[&RecordSummary]) -> Result<()> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for record in records {
            transaction
                .prepare_cached("DELETE FROM records WHERE id = ? AND used = ? AND NOT kept")?
                .execute([record.id, record.used])?;
        }
        Ok(transaction.commit()?)
    }

    /// Forgets, in order, those of `objects` that no record holds and no snapshot builds on.
    pub fn forget_unheld(&mut self, objects: &[Held]) -> Result<Vec<Held>> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut forgotten = Vec::new();
        // No index has this column, and few snapshots stack on another than their parent.
        let mut stacked: HashMap<u64, Option<u64>> = transaction
            .prepare_cached("SELECT id, stacks_on FROM snapshots WHERE stacks_on IS NOT parent")?
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        for &object in objects {
            if is_held(&transaction, object)? {
                continue;
            }
            if let Held::Snapshot(id) = object {
                if transaction.prepare_cached("SELECT 1 FROM snapshots WHERE parent = ?")?.exists([id.0])?
                    || stacked.values().any(|below| *below == Some(id.0))
                {
                    continue;
                }
                stacked.remove(&id.0);
                transaction.prepare_cached("DELETE FROM snapshots WHERE id = ?")?.execute([id.0])?;
            }
            forgotten.push(object);
        }
        transaction.commit()?;
        Ok(forgotten)
    }
}

pub(crate) fn now_in_milliseconds() -> i64 {
    let now = Timestamp::now();
    now.seconds * 1000 + i64::from(now.nanos / 1_000_000)
}

fn is_held(connection: &Connection, object: Held) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM holds WHERE object = ?")?.exists([name(object)])?)
}

fn snapshot_row(row: &Row<'_>) -> rusqlite::Result<SnapshotRow> {
    let id = |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<u64>>(column)?.map(SnapshotId));
    let name = row.get_ref(3)?.as_str()?;
    let (_, format, is_writable) =
        FORMATS.into_iter().find(|known| known.0 == name).ok_or(rusqlite::Error::InvalidColumnIndex(3))?;
    Ok(SnapshotRow {
        id: SnapshotId(row.get(0)?),
        parent: id(1)?,
        stacks_on: id(2)?,
        format,
        is_writable,
        bytes: row.get(4)?,
    })
}

fn name(held: Held) -> String {
    match held {
        Held::Snapshot(id) => id.to_string(),
        Held::Blob(digest) => digest.to_string(),
    }
}

fn parse_held(name: &str) -> Option<Held> {
    name.parse::<Digest>().map(Held::Blob).ok().or_else(|| SnapshotId::parse(name).map(Held::Snapshot))
}
