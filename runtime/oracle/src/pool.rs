//! Connections, and the deadline on everything that is asked of one.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rimm_wire::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::fault::{Fault, Kind};
use crate::sql::{Row, Statement};
use crate::{postgres, sqlite};

/// How long to wait for a free connection, for a new one, and for each answer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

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
    turns: Arc<Semaphore>,
    size: u32,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

pub(crate) async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let late = || Fault::new(Kind::Silent, format!("no answer in {} s", patience.as_secs()));
    tokio::time::timeout(patience, work).await.unwrap_or_else(|_| Err(late()))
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
        let turns = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self { name, servers, idle: idle.into(), turns, size })
    }

    pub async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let closed = || Fault::new(Kind::Other, "it has been closed");
        let lease = async {
            let turn = async { self.turns.clone().acquire_owned().await.map_err(|_| closed()) };
            let turn = within(PATIENCE, turn).await?;
            let idle = std::iter::from_fn(|| lock(&self.idle).pop())
                .find(|idle| !matches!(idle, Connection::Postgres(one) if one.is_closed()));
            let connection = match (idle, &self.servers) {
                (Some(connection), _) => connection,
                (None, Some(servers)) => Connection::Postgres(servers.connect().await?),
                (None, None) => return Err(closed()),
            };
            Ok(Lease { pool: self.clone(), held: Some((connection, turn)) })
        };
        lease.await.map_err(|fault| fault.of(&self.name))
    }

    pub async fn close(&self) {
        let _all = tokio::time::timeout(PATIENCE, self.turns.acquire_many(self.size)).await;
        self.turns.close();
        let idle = std::mem::take(&mut *lock(&self.idle));
        for connection in idle {
            if let Connection::Sqlite(connection) = connection {
                let _ = within(PATIENCE, connection.close()).await;
            }
        }
    }

    fn failed(&self, fault: Fault) -> rimm_wire::Error {
        // What a failover did to one connection, it did to those that are idle.
        if self.servers.is_some() && matches!(fault.kind, Kind::Silent | Kind::ReadOnly) {
            lock(&self.idle).clear();
        }
        fault.of(&self.name)
    }
}

/// The use of one connection. Unless it is released, whatever it was doing is undone.
pub(crate) struct Lease {
    pool: Arc<Pool>,
    held: Option<(Connection, OwnedSemaphorePermit)>,
}

/// Asks either kind of connection, within the statement's deadline.
macro_rules! ask {
    ($lease:ident.$method:ident($statement:ident)) => {
        match &mut $lease.held.as_mut().expect("held until the lease ends").0 {
            Connection::Sqlite(one) => within($statement.patience, one.$method($statement)).await,
            Connection::Postgres(one) => within($statement.patience, one.$method($statement)).await,
        }
        .map_err(|fault| $lease.pool.failed(fault))
    };
}

impl Lease {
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
        if let Some((connection, _turn)) = self.held.take() {
            lock(&self.pool.idle).push(connection);
        }
    }
}

impl Drop for Lease {
    /// A connection to PostgreSQL is simply dropped, as it may be dead.
    fn drop(&mut self) {
        if let Some((Connection::Sqlite(mut connection), turn)) = self.held.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let pool = self.pool.clone();
            runtime.spawn(async move {
                connection.roll_back().await;
                lock(&pool.idle).push(Connection::Sqlite(connection));
                drop(turn);
            });
        }
    }
}
