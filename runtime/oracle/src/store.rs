//! Opening the database.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use rimm_wire::Result;

use crate::clerk::Clerk;
use crate::fault::{Fault, Kind};
use crate::home::Home;
use crate::pool::Pool;
use crate::sql::sql;
use crate::{postgres, sqlite};

/// Milliseconds since 1970, the unit of every time in the Oracle.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// A handle on the store. Clones share their connections, and what they have read of each node.
#[derive(Clone)]
pub struct Oracle(pub(crate) Arc<Store>);

pub(crate) struct Store {
    pub readers: Arc<Pool>,
    pub writers: Arc<Pool>,
    pub clerk: Clerk,
    /// The folder that has yet to be told that its baselines are here.
    pub home: Mutex<Option<Home>>,
    postgres: bool,
}

impl Oracle {
    /// Opens a SQLite file (made if missing), a `postgres://` URL or `:memory:`, and brings its
    /// schema up to date. A damaged file is refused.
    pub async fn open(location: &str) -> Result<Self> {
        let oracle = Self::connect(location).await;
        let oracle = oracle.map_err(|fault| fault.of(&Self::redact(location)))?;
        oracle.migrate().await?;
        Ok(oracle)
    }

    pub(crate) async fn connect(location: &str) -> Result<Self, Fault> {
        let name: Arc<str> = Self::redact(location).into();
        let both = |pool: Arc<Pool>| [pool.clone(), pool];
        let postgres = Self::is_postgres(location);
        let [readers, writers] = if postgres {
            both(Pool::of_postgres(name, postgres::Servers::new(location)?))
        } else if location == ":memory:" {
            both(Pool::of_sqlite(name, sqlite::Connection::in_memory().await?))
        } else if *name != *location || location.contains("://") {
            return Err(Fault::new(Kind::Location, "it is neither a file nor such a URL"));
        } else {
            let connections = sqlite::Connection::open(&absolute(location.as_ref())).await?;
            connections.map(|one| Pool::of_sqlite(name.clone(), one))
        };
        let (clerk, home) = Default::default();
        Ok(Self(Arc::new(Store { readers, writers, clerk, home, postgres })))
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
            && let Ok(mut lease) = self.0.writers.lease().await
            && lease.script(&sql("PRAGMA wal_checkpoint(TRUNCATE)")).await.is_ok()
        {
            lease.release();
        }
    }
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| Path::new(".").join(path))
}
