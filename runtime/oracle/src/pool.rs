//! The pool of connections.

use std::sync::{Arc, Mutex, MutexGuard};

use rimm_error::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::db_error::{DbError, Kind};
use crate::deadline::{TIMEOUT, within};
use crate::sql::{Row, Statement};
use crate::{postgres, sqlite};

pub(crate) enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Connection),
}

pub(crate) struct Pool {
    name: Arc<str>,
    /// Where new connections come from. SQLite's one connection lasts: `:memory:` lives in it, and
    /// another might not open on a full disk.
    servers: Option<postgres::Servers>,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
    size: u32,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

impl Pool {
    pub fn of_sqlite(name: Arc<str>, connection: sqlite::Connection) -> Arc<Self> {
        Self::new(name, None, vec![Connection::Sqlite(connection)], 1)
    }

    pub fn of_postgres(name: Arc<str>, servers: postgres::Servers) -> Arc<Self> {
        Self::new(name, Some(servers), Vec::new(), 8)
    }

    fn new(
        name: Arc<str>,
        servers: Option<postgres::Servers>,
        idle: Vec<Connection>,
        size: u32,
    ) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self { name, servers, idle: idle.into(), permits, size })
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<PooledConnection> {
        let closed = || DbError::new(Kind::Other, "it has been closed");
        let pooled = async {
            let permit = async { self.permits.clone().acquire_owned().await.map_err(|_| closed()) };
            let permit = within(TIMEOUT, permit).await?;
            let idle = std::iter::from_fn(|| lock(&self.idle).pop())
                .find(|idle| !matches!(idle, Connection::Postgres(one) if one.is_closed()));
            let connection = match (idle, &self.servers) {
                (Some(connection), _) => connection,
                (None, Some(servers)) => Connection::Postgres(servers.connect().await?),
                (None, None) => return Err(closed()),
            };
            Ok(PooledConnection { pool: self.clone(), held: Some((connection, permit)) })
        };
        pooled.await.map_err(|error| error.of(&self.name))
    }

    pub async fn close(&self) {
        let _all = tokio::time::timeout(TIMEOUT, self.permits.acquire_many(self.size)).await;
        self.permits.close();
        let idle = std::mem::take(&mut *lock(&self.idle));
        for connection in idle {
            if let Connection::Sqlite(connection) = connection {
                let _ = within(TIMEOUT, connection.close()).await;
            }
        }
    }

    fn failed(&self, error: DbError) -> Error {
        // What a failover did to one connection, it did to those that are idle.
        if self.servers.is_some() && matches!(error.kind, Kind::Silent | Kind::ReadOnly) {
            lock(&self.idle).clear();
        }
        error.of(&self.name)
    }
}

/// The use of one connection. Unless it is released, whatever it was doing is undone.
pub(crate) struct PooledConnection {
    pool: Arc<Pool>,
    held: Option<(Connection, OwnedSemaphorePermit)>,
}

/// Asks either kind of connection, within the statement's deadline.
macro_rules! ask {
    ($pooled:ident.$method:ident($statement:ident)) => {
        match &mut $pooled.held.as_mut().expect("held until it is released").0 {
            Connection::Sqlite(one) => within($statement.timeout, one.$method($statement)).await,
            Connection::Postgres(one) => within($statement.timeout, one.$method($statement)).await,
        }
        .map_err(|error| $pooled.pool.failed(error))
    };
}

impl PooledConnection {
    pub async fn rows(&mut self, statement: &Statement) -> Result<Vec<Row>> {
        let rows = ask!(self.rows(statement))?.into_iter();
        Ok(rows.map(|cells| Row { oracle: self.pool.name.clone(), cells }).collect())
    }

    pub async fn write(&mut self, statement: &Statement) -> Result<u64> {
        ask!(self.write(statement))
    }

    pub async fn script(&mut self, statements: &Statement) -> Result<()> {
        ask!(self.script(statements))
    }

    pub fn release(mut self) {
        if let Some((connection, _permit)) = self.held.take() {
            lock(&self.pool.idle).push(connection);
        }
    }
}

impl Drop for PooledConnection {
    /// A connection to PostgreSQL is simply dropped, as it may be dead.
    fn drop(&mut self) {
        if let Some((Connection::Sqlite(connection), permit)) = self.held.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let pool = self.pool.clone();
            runtime.spawn(async move {
                connection.roll_back().await;
                lock(&pool.idle).push(Connection::Sqlite(connection));
                drop(permit);
            });
        }
    }
}
