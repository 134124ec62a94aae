//! The records of a fleet that is one process, in one SQLite file.

use std::{path::Path, str::FromStr, sync::Arc, time::Duration};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, Params, Row, params, types::FromSqlError};
use tokio::sync::Mutex;

use super::{AdmissionConflict, Quotas, SandboxStore, find_conflict};
use crate::{
    error::{Failure, Result},
    fleet::sandbox::{Attachment, MICROSECONDS_PER_SECOND, Sandbox, SandboxOptions},
};

/// Step N brings the file from version N to N + 1. Only ever add to this list.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE fleet (id TEXT NOT NULL) STRICT;
    INSERT INTO fleet VALUES (lower(hex(randomblob(8))));
    CREATE TABLE sandboxes (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, alias TEXT, idempotency_key TEXT,
        image TEXT NOT NULL, image_digest TEXT NOT NULL,
        persistent INTEGER NOT NULL, network INTEGER NOT NULL, as_root INTEGER NOT NULL, ttl_s INTEGER,
        status TEXT NOT NULL, files TEXT NOT NULL, reason TEXT NOT NULL, created INTEGER NOT NULL, ended INTEGER
    ) STRICT;
    CREATE INDEX by_alias ON sandboxes (owner, alias);
    CREATE INDEX held ON sandboxes (owner) WHERE ended IS NULL OR files != 'none';
    CREATE TABLE attachments (
        sandbox TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
        client_name TEXT NOT NULL, session_id TEXT NOT NULL, attached INTEGER NOT NULL,
        UNIQUE (sandbox, client_name, session_id)
    ) STRICT;
"];

/// Lets a fleet that is just ending hand the file to its successor.
const DATABASE_LOCK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("another fleet is using it; give each fleet a file of its own")]
    Locked,
    #[error("a newer release wrote it (format {0}); upgrade this one")]
    TooNew(u32),
    #[error(transparent)]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) { Self::Locked } else { Self::Sqlite(error) }
    }
}

pub struct SqliteStore {
    database: Arc<Mutex<Database>>,
    fleet_id: String,
}

struct Database {
    connection: Connection,
    /// The warm pool ends with the process, so it is not in the file.
    pooled: Vec<Sandbox>,
}

impl SqliteStore {
    /// The file stays locked until the process ends: two fleets with one identity would remove each other's work.
    pub fn open(path: &Path) -> Result<Self, DatabaseError> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(DATABASE_LOCK_TIMEOUT)?;
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "foreign_keys", true)?;
        let upgrade = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Exclusive)?;
        let version: u32 = upgrade.pragma_query_value(None, "user_version", |row| row.get(0))?;
        for step in MIGRATIONS.get(version as usize..).ok_or(DatabaseError::TooNew(version))? {
            upgrade.execute_batch(step)?;
        }
        upgrade.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        upgrade.commit()?;
        let fleet_id = connection.query_row("SELECT id FROM fleet", [], |row| row.get(0))?;
        Ok(Self { database: Arc::new(Mutex::new(Database { connection, pooled: Vec::new() })), fleet_id })
    }

    pub fn id(&self) -> &str {
        &self.fleet_id
    }

    /// Runs `work` off the protocol's thread. The lock is taken first, so a slow disk holds one thread at most.
    async fn with_database<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        fn failed(error: impl std::fmt::Display) -> Failure {
            Failure::new(format!("The fleet's database failed: {error}.")).hint("Ask the operator to check its disk.")
        }
        let mut database = Arc::clone(&self.database).lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut database)).await.map_err(failed)?.map_err(failed)
    }
}

#[async_trait]
impl SandboxStore for SqliteStore {
    async fn fleet_id(&self) -> Result<String> {
        Ok(self.fleet_id.clone())
    }

    async fn get(&self, id: &str) -> Result<Option<Sandbox>> {
        let id = id.to_owned();
        self.with_database(move |database| database.get(&id)).await
    }

    async fn find_alias(&self, owner: &str, alias: &str) -> Result<Option<Sandbox>> {
        let names = [owner.to_owned(), alias.to_owned()];
        let latest = "owner = ? AND alias = ? ORDER BY rowid DESC LIMIT 1";
        self.with_database(move |database| Ok(database.select(latest, names)?.pop())).await
    }

    async fn unfinished(&self) -> Result<Vec<Sandbox>> {
        self.with_database(|database| database.unfinished()).await
    }

    async fn pooled(&self) -> Result<Vec<Sandbox>> {
        Ok(self.database.lock().await.pooled.clone())
    }

    async fn admit(
        &self,
        candidate: Sandbox,
        _: Option<&Sandbox>,
        quotas: Quotas,
    ) -> Result<Result<Sandbox, AdmissionConflict>> {
        let admit = move |database: &mut Database| match find_conflict(&candidate, &database.unfinished()?, quotas) {
            Some(conflict) => Ok(Err(conflict)),
            None => Ok(database.save(candidate)?.ok_or(AdmissionConflict::Changed)),
        };
        self.with_database(admit).await
    }

    async fn save(&self, sandbox: Sandbox) -> Result<Option<Sandbox>> {
        self.with_database(move |database| database.save(sandbox)).await
    }

    async fn forget_pooled(&self, sandbox: &Sandbox) -> Result<bool> {
        Ok(self.database.lock().await.take_pooled(&sandbox.id))
    }

    async fn forget_ended(&self, by: i64) -> Result<usize> {
        let delete = "DELETE FROM sandboxes WHERE ended <= ? AND files = 'none'";
        self.with_database(move |database| database.connection.execute(delete, [by])).await
    }
}

impl Database {
    fn get(&self, id: &str) -> rusqlite::Result<Option<Sandbox>> {
        match self.pooled.iter().find(|each| each.id == id) {
            Some(pooled) => Ok(Some(pooled.clone())),
            None => Ok(self.select("id = ?", [id])?.pop()),
        }
    }

    fn unfinished(&self) -> rusqlite::Result<Vec<Sandbox>> {
        let mut all = self.select("(ended IS NULL OR files != 'none') ORDER BY created, rowid", [])?;
        all.extend_from_slice(&self.pooled);
        Ok(all)
    }

    fn take_pooled(&mut self, id: &str) -> bool {
        self.pooled.extract_if(.., |each| each.id == id).count() > 0
    }

    fn save(&mut self, sandbox: Sandbox) -> rusqlite::Result<Option<Sandbox>> {
        if !sandbox.is_pooled() {
            self.write_row(&sandbox)?;
        }
        let id = sandbox.id.clone();
        self.take_pooled(&id);
        if sandbox.is_pooled() {
            self.pooled.push(sandbox);
        }
        self.get(&id)
    }

    fn write_row(&mut self, sandbox: &Sandbox) -> rusqlite::Result<()> {
        let Sandbox { id, owner, alias, idempotency_key: key, image, image_digest: digest, .. } = sandbox;
        let Sandbox { options, ttl_s, reason, ended, .. } = sandbox;
        let SandboxOptions { persistent, network, as_root } = options;
        let (status, files) = (sandbox.status.into_str(), sandbox.files.into_str());
        let created = sandbox.created_us / MICROSECONDS_PER_SECOND;
        // Only a row that leads to lasting files is worth a wait for the disk.
        self.connection.pragma_update(None, "synchronous", if *persistent { "FULL" } else { "NORMAL" })?;
        let transaction = self.connection.transaction()?;
        transaction.execute(
            "INSERT INTO sandboxes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
             ON CONFLICT (id) DO UPDATE SET idempotency_key = ?4, image = ?5, image_digest = ?6, network = ?8,
                ttl_s = ?10, status = ?11, files = ?12, reason = ?13, ended = ?15",
            params![
                id, owner, alias, key, image, digest, persistent, network, as_root, ttl_s, status, files, reason,
                created, ended
            ],
        )?;
        transaction.execute("DELETE FROM attachments WHERE sandbox = ?", [id])?;
        for Attachment { client_name, session_id, attached } in &sandbox.attachments {
            let row = params![id, client_name, session_id.as_deref().unwrap_or_default(), attached];
            transaction.execute("INSERT INTO attachments VALUES (?, ?, ?, ?)", row)?;
        }
        transaction.commit()
    }

    fn select(&self, condition: &str, values: impl Params) -> rusqlite::Result<Vec<Sandbox>> {
        let mut query = self.connection.prepare(&format!("SELECT * FROM sandboxes WHERE {condition}"))?;
        let mut sandboxes: Vec<_> = query.query_map(values, read_sandbox)?.collect::<rusqlite::Result<_>>()?;
        let mut attachments = self.connection.prepare(
            "SELECT client_name, nullif(session_id, ''), attached FROM attachments WHERE sandbox = ? ORDER BY rowid",
        )?;
        let read_attachment =
            |row: &Row| Ok(Attachment { client_name: row.get(0)?, session_id: row.get(1)?, attached: row.get(2)? });
        for sandbox in &mut sandboxes {
            sandbox.attachments = attachments.query_map([&sandbox.id], read_attachment)?.collect::<Result<_, _>>()?;
        }
        Ok(sandboxes)
    }
}

fn read_sandbox(row: &Row) -> rusqlite::Result<Sandbox> {
    Ok(Sandbox {
        id: row.get("id")?,
        owner: row.get("owner")?,
        alias: row.get("alias")?,
        idempotency_key: row.get("idempotency_key")?,
        image: row.get("image")?,
        image_digest: row.get("image_digest")?,
        options: SandboxOptions {
            persistent: row.get("persistent")?,
            network: row.get("network")?,
            as_root: row.get("as_root")?,
        },
        ttl_s: row.get("ttl_s")?,
        status: parse_column(row, "status")?,
        files: parse_column(row, "files")?,
        reason: row.get("reason")?,
        created_us: row.get::<_, i64>("created")?.saturating_mul(MICROSECONDS_PER_SECOND),
        ended: row.get("ended")?,
        ..Sandbox::default()
    })
}

fn parse_column<T: FromStr>(row: &Row, column: &str) -> rusqlite::Result<T> {
    Ok(row.get::<_, String>(column)?.parse().map_err(|_| FromSqlError::InvalidType)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::sandbox::{FilesState, SandboxStatus};

    #[test]
    fn the_file_keeps_its_identity_and_a_newer_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fleet.db");
        let first = SqliteStore::open(&path).unwrap().fleet_id;
        assert_eq!(SqliteStore::open(&path).unwrap().fleet_id, first);
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        assert!(matches!(SqliteStore::open(&path), Err(DatabaseError::TooNew(99))));
    }

    #[tokio::test]
    async fn rows_of_format_1_are_read_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("fleet.db");
        let rows = "
            INSERT INTO sandboxes VALUES ('a', 'me', 'dev', 'k', 'i', 'd', 1, 1, 0, 5, 'died', 'kept', 'why', 7, 9);
            INSERT INTO sandboxes VALUES ('b', '', NULL, NULL, 'i', '', 1, 0, 1, NULL, 'starting', 'doomed', '', 8, NULL);
            INSERT INTO attachments VALUES ('a', 'editor', '', 8);
            PRAGMA user_version = 1;";
        Connection::open(&path).unwrap().execute_batch(&[MIGRATIONS[0], rows].concat()).unwrap();
        let all = SqliteStore::open(&path).unwrap().unfinished().await.unwrap();
        let first = Sandbox {
            id: "a".to_owned(),
            owner: "me".to_owned(),
            alias: Some("dev".to_owned()),
            idempotency_key: Some("k".to_owned()),
            image: "i".to_owned(),
            image_digest: "d".to_owned(),
            options: SandboxOptions { persistent: true, network: true, as_root: false },
            ttl_s: Some(5),
            status: SandboxStatus::Died,
            files: FilesState::Kept,
            reason: "why".to_owned(),
            created_us: 7_000_000,
            ended: Some(9),
            attachments: vec![Attachment { client_name: "editor".to_owned(), session_id: None, attached: 8 }],
            ..Sandbox::default()
        };
        assert_eq!((&all[0], all[1].status, all[1].files), (&first, SandboxStatus::Starting, FilesState::ToDelete));
    }
}
