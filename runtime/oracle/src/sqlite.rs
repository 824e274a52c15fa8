//! An Oracle in a SQLite file.

use std::fs::{File, Permissions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteRow, SqliteSynchronous};
use sqlx::{
    Column, ConnectOptions, Connection as _, Executor, Row, Sqlite, SqliteConnection, TypeInfo,
    ValueRef,
};

use crate::fault::{Fault, Kind};
use crate::pool::{PATIENCE, within};
use crate::sql::{Cell, Statement, sql};

/// Under the deadline, so that a lock is reported as one.
const LOCK_WAIT: Duration = Duration::from_secs(8);
const SMALLEST_PAGE: u64 = 512;

pub(crate) struct Connection(SqliteConnection);

impl Connection {
    pub async fn in_memory() -> Result<Self, Fault> {
        Ok(Self(SqliteConnection::connect_with(&":memory:".parse()?).await?))
    }

    /// Opens a file, which is made if it is missing, and checks all of it. Gives a connection to
    /// read with and one to write with.
    pub async fn open(path: &Path) -> Result<[Self; 2], Fault> {
        let mut writer = within(PATIENCE * 2, Self::create(path)).await?;
        let check = sql("PRAGMA integrity_check(1)").patient();
        let found = within(check.patience, writer.rows(&check)).await?;
        if let Some((_, Cell::Text(problem))) = found.iter().flatten().next()
            && problem != "ok"
        {
            return Err(Fault::new(Kind::Damaged, problem.replace('\n', " ")));
        }
        files(path).iter().for_each(|file| make_private(file));
        Ok([within(PATIENCE, Self::connect(path)).await?, writer])
    }

    /// SQLite takes an empty file for a new database. So a new file gets its first page under a
    /// lock, and any other without one has been cut short.
    async fn create(path: &Path) -> Result<Self, Fault> {
        let folder = path.parent().and_then(|folder| File::open(folder).ok());
        while let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let new = match path.metadata() {
            Ok(found) if found.is_file() && found.len() < SMALLEST_PAGE => {
                return Err(Fault::new(Kind::Damaged, format!("it has {} bytes", found.len())));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // SQLite gives its other two files the same mode.
                let made = File::options().append(true).create(true).mode(0o600).open(path);
                made.map(|_| true).map_err(|error| Fault::new(Kind::File, error))?
            }
            _ => false,
        };
        let begun = async {
            let mut connection = Self::connect(path).await?;
            connection.script(&sql("PRAGMA journal_mode = WAL")).await.map(|()| connection)
        };
        begun.await.inspect_err(|_| {
            if new {
                let _ = std::fs::remove_file(path);
            }
        })
    }

    async fn connect(path: &Path) -> Result<Self, Fault> {
        let options = SqliteConnectOptions::new().filename(path).busy_timeout(LOCK_WAIT);
        Ok(Self(
            options
                .synchronous(SqliteSynchronous::Full)
                .disable_statement_logging()
                .connect()
                .await?,
        ))
    }

    pub async fn rows(&mut self, statement: &Statement) -> Result<Vec<Vec<(String, Cell)>>, Fault> {
        let rows = self.0.fetch_all(query(statement)).await?;
        Ok(rows.iter().map(cells).collect::<sqlx::Result<_>>()?)
    }

    pub async fn write(&mut self, statement: &Statement) -> Result<u64, Fault> {
        Ok(self.0.execute(query(statement)).await?.rows_affected())
    }

    pub async fn script(&mut self, statements: &Statement) -> Result<(), Fault> {
        Ok(self.0.execute(statements.text.as_str()).await.map(drop)?)
    }

    /// There may be nothing to undo: on a full disk, SQLite rolls back by itself.
    pub async fn roll_back(&mut self) {
        let _ = self.0.execute("ROLLBACK").await;
    }

    pub async fn close(self) -> Result<(), Fault> {
        Ok(self.0.close().await?)
    }
}

/// The database, its write-ahead log and that log's index.
pub(crate) fn files(path: &Path) -> [PathBuf; 3] {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    ["", "-wal", "-shm"].map(|suffix| {
        let mut name = path.clone().into_os_string();
        name.push(suffix);
        name.into()
    })
}

/// An Oracle holds kernel addresses. One that is shared with a group alone was made so on purpose.
fn make_private(file: &Path) {
    let mode = file.metadata().map_or(0, |found| found.permissions().mode());
    if mode & 0o007 != 0
        && let Err(error) = std::fs::set_permissions(file, Permissions::from_mode(mode & 0o700))
    {
        tracing::warn!(
            "every user can read {}, and that cannot be changed: {error}",
            file.display()
        );
    }
}

fn query(statement: &Statement) -> Query<'_, Sqlite, SqliteArguments<'_>> {
    statement.cells.iter().fold(sqlx::query(&statement.text), |query, cell| match cell {
        Cell::Null => query.bind(None::<i64>),
        Cell::Integer(number) => query.bind(number),
        Cell::Text(text) => query.bind(text.as_str()),
        Cell::Bytes(bytes) => query.bind(bytes.as_slice()),
    })
}

fn cells(row: &SqliteRow) -> sqlx::Result<Vec<(String, Cell)>> {
    let cell = |index: usize| {
        let value = row.try_get_raw(index)?;
        Ok::<_, sqlx::Error>(match value.type_info().name() {
            _ if value.is_null() => Cell::Null,
            "INTEGER" => Cell::Integer(row.try_get(index)?),
            "TEXT" => Cell::Text(String::from_utf8_lossy(row.try_get(index)?).into()),
            _ => Cell::Bytes(row.try_get_unchecked(index)?),
        })
    };
    row.columns().iter().map(|one| Ok((one.name().into(), cell(one.ordinal())?))).collect()
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        let Some(failure) = error.as_database_error() else { return Self::new(Kind::Other, error) };
        let code = failure.code().and_then(|code| code.parse::<u32>().ok());
        // The low byte is SQLite's primary result code.
        let kind = match code.map(|code| code & 0xff) {
            Some(3 | 8 | 14) => Kind::File,
            Some(5 | 6) => Kind::Locked,
            Some(10) => Kind::Disk,
            Some(11 | 26) => Kind::Damaged,
            Some(13) => Kind::Full,
            _ => Kind::Other,
        };
        Self::new(kind, failure.message())
    }
}
