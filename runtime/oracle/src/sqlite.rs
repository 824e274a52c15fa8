//! An Oracle in a SQLite file.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, OpenFlags};
use tokio::sync::oneshot;

use crate::db_error::{DbError, Kind};
use crate::deadline::{TIMEOUT, within};
use crate::sql::{Cell, Statement, sql};

/// Under the deadline, so that a lock is reported as one.
const LOCK_WAIT: Duration = Duration::from_secs(8);
const SMALLEST_PAGE: u64 = 512;

/// More than the Oracle has statements.
const CACHED_STATEMENTS: usize = 100;

type Call = Box<dyn FnOnce(&rusqlite::Connection) + Send>;

/// SQLite blocks, so each connection has a thread. Its calls run in order, even abandoned ones.
pub(crate) struct Connection {
    calls: mpsc::Sender<Call>,
    closed: oneshot::Receiver<()>,
}

impl Connection {
    pub async fn in_memory() -> Result<Self, DbError> {
        Self::connect(Path::new(":memory:")).await
    }

    /// Opens a file, which is made if it is missing, and checks all of it. Gives a connection to
    /// read with and one to write with.
    pub async fn open(path: &Path) -> Result<[Self; 2], DbError> {
        let writer = within(TIMEOUT * 2, Self::create(path)).await?;
        let check = sql("PRAGMA integrity_check(1)").slow();
        let found = within(check.timeout, writer.rows(&check)).await?;
        if let Some((_, Cell::Text(problem))) = found.iter().flatten().next()
            && problem != "ok"
        {
            return Err(DbError::new(Kind::Damaged, problem.replace('\n', " ")));
        }
        files(path).iter().for_each(|file| make_private(file));
        Ok([within(TIMEOUT, Self::connect(path)).await?, writer])
    }

    /// SQLite takes an empty file for a new database. So a new file gets its first page under a
    /// lock, and any other without one has been cut short.
    async fn create(path: &Path) -> Result<Self, DbError> {
        let folder = path.parent().and_then(|folder| File::open(folder).ok());
        while let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let new = match path.metadata() {
            Ok(found) if found.is_file() && found.len() < SMALLEST_PAGE => {
                return Err(DbError::new(Kind::Damaged, format!("it has {} bytes", found.len())));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                // SQLite gives its other two files the same mode.
                let made = File::options().append(true).create(true).mode(0o600).open(path);
                made.map(|_| true).map_err(|error| DbError::new(Kind::File, error))?
            }
            _ => false,
        };
        let begun = async {
            let connection = Self::connect(path).await?;
            connection.script(&sql("PRAGMA journal_mode = WAL")).await.map(|()| connection)
        };
        begun.await.inspect_err(|_| {
            if new {
                let _ = std::fs::remove_file(path);
            }
        })
    }

    async fn connect(path: &Path) -> Result<Self, DbError> {
        let (calls, queue) = mpsc::channel::<Call>();
        let ((report_open, opened), (report_closed, closed)) =
            (oneshot::channel(), oneshot::channel());
        let path = path.to_owned();
        let work = move || match open_blocking(&path) {
            Ok(connection) => {
                let _ = report_open.send(Ok(()));
                queue.iter().for_each(|call| call(&connection));
                drop(connection);
                let _ = report_closed.send(());
            }
            Err(error) => drop(report_open.send(Err(error))),
        };
        std::thread::Builder::new()
            .spawn(work)
            .map_err(|error| DbError::new(Kind::Crowded, error))?;
        opened.await.map_err(|_| thread_ended())??;
        Ok(Self { calls, closed })
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, DbError> {
        let (reply, answer) = oneshot::channel();
        let call: Call = Box::new(move |connection| drop(reply.send(work(connection))));
        self.calls.send(call).map_err(|_| thread_ended())?;
        Ok(answer.await.map_err(|_| thread_ended())??)
    }

    pub async fn rows(&self, statement: &Statement) -> Result<Vec<Vec<(String, Cell)>>, DbError> {
        let statement = statement.clone();
        self.call(move |connection| {
            prepare(connection, &statement)?.raw_query().mapped(cells).collect()
        })
        .await
    }

    pub async fn write(&self, statement: &Statement) -> Result<u64, DbError> {
        let statement = statement.clone();
        self.call(move |connection| Ok(prepare(connection, &statement)?.raw_execute()? as u64))
            .await
    }

    pub async fn script(&self, statements: &Statement) -> Result<(), DbError> {
        let text = statements.text.clone();
        self.call(move |connection| connection.execute_batch(&text)).await
    }

    /// There may be nothing to undo: on a full disk, SQLite rolls back by itself.
    pub async fn roll_back(&self) {
        let _ = self.script(&sql("ROLLBACK")).await;
    }

    pub async fn close(self) -> Result<(), DbError> {
        drop(self.calls);
        self.closed.await.map_err(|_| thread_ended())
    }
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| Path::new(".").join(path))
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

fn thread_ended() -> DbError {
    DbError::new(Kind::Other, "its thread has ended")
}

fn open_blocking(path: &Path) -> rusqlite::Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(path, flags)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.busy_timeout(LOCK_WAIT)?;
    connection.execute_batch("PRAGMA synchronous = FULL")?;
    Ok(connection)
}

/// SQLite takes `$1` for a name, and numbers the names in the order in which they first appear.
fn prepare<'a>(
    connection: &'a rusqlite::Connection,
    statement: &Statement,
) -> rusqlite::Result<CachedStatement<'a>> {
    let mut prepared = connection.prepare_cached(&statement.text)?;
    for (number, cell) in (1..).zip(&statement.cells) {
        let Some(index) = prepared.parameter_index(&format!("${number}"))? else { continue };
        match cell {
            Cell::Null => prepared.raw_bind_parameter(index, None::<i64>),
            Cell::Integer(number) => prepared.raw_bind_parameter(index, number),
            Cell::Text(text) => prepared.raw_bind_parameter(index, text),
            Cell::Bytes(bytes) => prepared.raw_bind_parameter(index, bytes),
        }?;
    }
    Ok(prepared)
}

fn cells(row: &rusqlite::Row) -> rusqlite::Result<Vec<(String, Cell)>> {
    let cell = |(index, name): (usize, &str)| {
        let cell = match row.get_ref(index)? {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into()),
            ValueRef::Blob(bytes) => Cell::Bytes(bytes.into()),
            // No column holds one, so this is damage, which its reader reports.
            ValueRef::Real(_) => Cell::Null,
        };
        Ok((name.into(), cell))
    };
    row.as_ref().column_names().enumerate().map(cell).collect()
}

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        let kind = match error.sqlite_error_code() {
            Some(PermissionDenied | ReadOnly | CannotOpen) => Kind::File,
            Some(DatabaseBusy | DatabaseLocked) => Kind::Locked,
            Some(SystemIoFailure) => Kind::Disk,
            Some(DatabaseCorrupt | NotADatabase) => Kind::Damaged,
            Some(DiskFull) => Kind::Full,
            _ => Kind::Other,
        };
        match error {
            // Its own text goes on to quote the whole statement.
            rusqlite::Error::SqlInputError { msg, .. } => Self::new(kind, msg),
            error => Self::new(kind, error),
        }
    }
}
