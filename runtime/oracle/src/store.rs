//! The handle on the database: opening it, and running statements on it.

use std::sync::{Arc, Mutex};

use rimm_error::Result;

use crate::cache::Caches;
use crate::db_error::{DbError, Kind};
use crate::location_note::LocationNote;
use crate::pool::Pool;
use crate::sql::{Row, Statement, sql};
use crate::sqlite::absolute;
use crate::transaction::Transaction;
use crate::{postgres, sqlite};

/// A handle on the store. Clones share their connections, and what they have read of each node.
#[derive(Clone)]
pub struct Oracle(pub(crate) Arc<Store>);

pub(crate) struct Store {
    pub readers: Arc<Pool>,
    pub writers: Arc<Pool>,
    pub caches: Caches,
    /// The folder that has yet to be told that its baselines are here.
    pub note_file: Mutex<Option<LocationNote>>,
    postgres: bool,
}

impl Oracle {
    /// Opens a SQLite file (made if missing), a `postgres://` URL or `:memory:`, and brings its
    /// schema up to date. A damaged file is refused.
    pub async fn open(location: &str) -> Result<Self> {
        let oracle = Self::connect(location).await;
        let oracle = oracle.map_err(|error| error.of(&Self::redact(location)))?;
        oracle.migrate().await?;
        Ok(oracle)
    }

    pub(crate) async fn connect(location: &str) -> Result<Self, DbError> {
        let name: Arc<str> = Self::redact(location).into();
        let both = |pool: Arc<Pool>| [pool.clone(), pool];
        let postgres = Self::is_postgres(location);
        let [readers, writers] = if postgres {
            both(Pool::of_postgres(name, postgres::Servers::new(location)?))
        } else if location == ":memory:" {
            both(Pool::of_sqlite(name, sqlite::Connection::in_memory().await?))
        } else if *name != *location || location.contains("://") {
            return Err(DbError::new(Kind::Location, "it is neither a file nor such a URL"));
        } else {
            let connections = sqlite::Connection::open(&absolute(location.as_ref())).await?;
            connections.map(|one| Pool::of_sqlite(name.clone(), one))
        };
        let (caches, note_file) = Default::default();
        Ok(Self(Arc::new(Store { readers, writers, caches, note_file, postgres })))
    }

    pub fn is_postgres(location: &str) -> bool {
        location.starts_with("postgres://") || location.starts_with("postgresql://")
    }

    /// A location without its secrets, fit for messages.
    pub fn redact(location: &str) -> String {
        let Some((scheme, rest)) = location.split_once("://") else {
            // PostgreSQL's other notation: `host=db password=secret`.
            let secret = location.split_once("password=");
            return secret.map_or(location.into(), |(before, _)| format!("{before}password=..."));
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        // An `@` after a `?` ends a password or lies in one, so either side may be secret.
        let place = if query.contains('@') { "..." } else { place };
        format!("{scheme}://{}", place.rsplit('@').next().unwrap_or_default())
    }

    /// Waits for the connections to close, which folds SQLite's log into its file.
    pub async fn close(&self) {
        self.0.readers.close().await;
        self.0.writers.close().await;
    }

    /// Whether several daemons can share this Oracle.
    pub fn is_shared(&self) -> bool {
        self.0.postgres
    }

    /// Moves SQLite's log into its file, if it can. SQLite drops a damaged log in silence, and a
    /// baseline would go together with the fact that it was taken.
    pub(crate) async fn fold_log(&self) {
        if !self.is_shared()
            && let Ok(mut pooled) = self.0.writers.acquire().await
            && pooled.script(&sql("PRAGMA wal_checkpoint(TRUNCATE)")).await.is_ok()
        {
            pooled.release();
        }
    }
}

impl Oracle {
    /// Runs a `SELECT`. It does not wait for SQLite's write lock.
    pub(crate) async fn read(&self, statement: Statement) -> Result<Vec<Row>> {
        let mut pooled = self.0.readers.acquire().await?;
        let rows = pooled.rows(&statement).await?;
        pooled.release();
        Ok(rows)
    }

    /// Even one statement gets a transaction: a server that wakes after its deadline must not
    /// apply it behind later ones.
    pub(crate) async fn write(&self, statement: Statement) -> Result<u64> {
        let mut tx = self.begin().await?;
        let changed = tx.write(statement).await?;
        tx.commit().await.map(|()| changed)
    }

    pub(crate) async fn begin(&self) -> Result<Transaction> {
        // Neither a frozen daemon nor an abandoned statement may keep its locks. The settings are
        // local, as a pooler may give each transaction another connection.
        const POSTGRES: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s';
                                SET LOCAL lock_timeout = '8s'";
        // Asking for the write lock later can fail without waiting.
        const SQLITE: &str = "BEGIN IMMEDIATE";
        let mut tx = Transaction(self.0.writers.acquire().await?);
        tx.script(sql(if self.is_shared() { POSTGRES } else { SQLITE })).await?;
        Ok(tx)
    }
}
