//! Opening the database.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rimm_wire::{Error, Explain, Result};
use sqlx::any::AnyPoolOptions;
use sqlx::{
    Any, AnyConnection, AnyPool, Connection, Database, Executor, Transaction, TransactionManager,
};

const CURE: &str =
    "Check that the database can be reached and written, and that its disk has room.";
const PATIENCE: Duration = Duration::from_secs(30);

/// Milliseconds since 1970, the unit of every time in the Oracle.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// A handle on the store. Clones share their connections.
#[derive(Clone)]
pub struct Oracle {
    pub(crate) pool: AnyPool,
    pub(crate) postgres: bool,
    name: Arc<str>,
}

impl Oracle {
    /// Opens a SQLite file (made if missing), a `postgres://` URL or `:memory:`, and brings its
    /// schema up to date.
    pub async fn open(location: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let postgres = Self::is_postgres(location);
        let name = Self::redact(location);
        let (options, url) = if postgres {
            (postgres_options(), location.to_owned())
        } else {
            (sqlite_options(), sqlite_url(location)?)
        };
        let connect = async {
            // The pool retries until its time is up and then hides the cause, so look first.
            let mut first = AnyConnection::connect(&url).await?;
            first.execute(if postgres { "SELECT 1" } else { "PRAGMA schema_version" }).await?;
            first.close().await?;
            options.acquire_timeout(PATIENCE).connect(&url).await
        };
        let doing = format!("cannot open the Oracle {name}");
        let pool = tokio::time::timeout(2 * PATIENCE, connect).await.explain(&doing, CURE)?;
        let pool = pool.explain(doing, CURE)?;
        let oracle = Self { pool, postgres, name: name.into() };
        oracle.migrate().await?;
        Ok(oracle)
    }

    pub fn is_postgres(location: &str) -> bool {
        location.starts_with("postgres://") || location.starts_with("postgresql://")
    }

    /// A location without its credentials, fit for messages.
    pub fn redact(location: &str) -> String {
        let Some((scheme, rest)) = location.split_once("://") else { return location.into() };
        let rest = rest.rsplit('@').next().unwrap_or(rest);
        format!("{scheme}://{}", rest.split('?').next().unwrap_or(rest))
    }

    /// Waits for the connections to close, which folds SQLite's log into its file.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Whether several daemons can share this Oracle.
    pub fn is_shared(&self) -> bool {
        self.postgres
    }

    /// SQL for the database's own time, in milliseconds since 1970.
    pub(crate) fn clock(&self) -> &'static str {
        if self.postgres {
            "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)"
        } else {
            "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
        }
    }

    pub(crate) fn failed(&self) -> impl Fn(sqlx::Error) -> Error + '_ {
        |error| Error::new(format!("the Oracle {} failed: {error}", self.name), CURE)
    }

    /// SQLite takes its write lock at once: asking for it later can fail without waiting.
    pub(crate) async fn begin(&self) -> Result<Transaction<'static, Any>> {
        let statement = if self.postgres { "BEGIN" } else { "BEGIN IMMEDIATE" };
        self.pool.begin_with(statement).await.map_err(self.failed())
    }
}

/// A daemon that freezes inside a transaction must not keep its locks from the others.
fn postgres_options() -> AnyPoolOptions {
    AnyPoolOptions::new().max_connections(8).after_connect(|connection, _| {
        let settings =
            "SET idle_in_transaction_session_timeout = '10s'; SET client_min_messages = warning";
        Box::pin(async move { connection.execute(settings).await.map(drop) })
    })
}

/// One lasting connection: SQLite has one writer anyway, and `:memory:` lives in it.
fn sqlite_options() -> AnyPoolOptions {
    AnyPoolOptions::new()
        .max_connections(1)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false)
        // When a full disk makes SQLite roll back by itself, the driver goes on believing in the
        // transaction, and could never start another. So it is given one to end: a new
        // connection might not open on that disk.
        .before_acquire(|connection, _| {
            Box::pin(async move {
                if connection.is_in_transaction() {
                    let _ = connection.execute("BEGIN").await;
                    <Any as Database>::TransactionManager::rollback(connection).await?;
                }
                Ok(true)
            })
        })
        .after_connect(|connection, _| {
            Box::pin(async move {
                connection
                    .execute("PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL")
                    .await?;
                // Two processes that make the file at once can be refused here without a wait.
                for _ in 0..100 {
                    if connection.execute("PRAGMA journal_mode = WAL").await.is_ok() {
                        break;
                    }
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                Ok(())
            })
        })
}

fn sqlite_url(location: &str) -> Result<String> {
    const KINDS: &str = "Give the path of a SQLite file, or a postgres:// URL.";
    if location == ":memory:" {
        return Ok("sqlite::memory:".into());
    }
    if location.contains("://") {
        return Err(Error::new(format!("{} is no Oracle", Oracle::redact(location)), KINDS));
    }
    let path = std::path::absolute(Path::new(location)).explain("the Oracle's path", KINDS)?;
    // Slashes are escaped too, or the URL parser would resolve `..` without regard to links.
    let escaped: String = path
        .to_string_lossy()
        .bytes()
        .map(|b| if b.is_ascii_alphanumeric() { char::from(b).into() } else { format!("%{b:02X}") })
        .collect();
    Ok(format!("sqlite:{escaped}?mode=rwc"))
}
