//! An Oracle on a PostgreSQL server.
//!
//! A connection keeps nothing between transactions, no setting and no prepared statement, so that
//! any pooler can stand in between.

mod password;
mod tls;
mod url;

use std::error::Error;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};

use self::tls::Tls;
use self::url::Parameters;
use crate::db_error::{DbError, Kind};
use crate::deadline::{TIMEOUT, within};
use crate::sql::{Cell, Statement};

/// The hosts of a URL, which are tried in order.
pub(crate) struct Servers(Vec<(Config, Arc<Tls>)>);

impl Servers {
    pub fn new(url: &str) -> Result<Self, DbError> {
        let parameters = Parameters::parse(url, |name| std::env::var(name).ok())?;
        let server = |one: Parameters| {
            let (mut config, tls) = (one.config()?, Tls::new(&one)?);
            config.ssl_mode(tls.mode);
            if config.get_password().is_none()
                && let Some(password) = password::from_file(&one)
            {
                config.password(password);
            }
            Ok((config, Arc::new(tls)))
        };
        Ok(Self(parameters.by_host()?.into_iter().map(server).collect::<Result<_, DbError>>()?))
    }

    pub async fn connect(&self) -> Result<Connection, DbError> {
        let mut failure = DbError::new(Kind::Location, "it names no host");
        for (config, tls) in &self.0 {
            let timeout = config.get_connect_timeout().copied().unwrap_or(TIMEOUT);
            match within(timeout, async { Ok(config.connect(tls.connector().await?).await?) }).await
            {
                Ok((client, driver)) => {
                    return Ok(Connection { client, driver: tokio::spawn(driver).abort_handle() });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

pub(crate) struct Connection {
    client: Client,
    driver: AbortHandle,
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub async fn rows(&self, statement: &Statement) -> Result<Vec<Vec<(String, Cell)>>, DbError> {
        let rows = self.client.query_typed(&statement.text, &typed(statement)).await?;
        Ok(rows.iter().map(cells).collect::<Result<_, _>>()?)
    }

    pub async fn write(&self, statement: &Statement) -> Result<u64, DbError> {
        Ok(self.client.execute_typed(&statement.text, &typed(statement)).await?)
    }

    pub async fn script(&self, statements: &Statement) -> Result<(), DbError> {
        Ok(self.client.batch_execute(&statements.text).await?)
    }
}

impl Drop for Connection {
    /// Left alone, the driver would wait for ever for a dead server's answer.
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn typed(statement: &Statement) -> Vec<(&(dyn ToSql + Sync), Type)> {
    let typed = statement.cells.iter().map(|cell| match cell {
        Cell::Null => (&None::<i64> as _, Type::INT8),
        Cell::Integer(number) => (number as _, Type::INT8),
        Cell::Text(text) => (text as _, Type::TEXT),
        Cell::Bytes(bytes) => (bytes as _, Type::BYTEA),
    });
    typed.collect()
}

fn cells(row: &tokio_postgres::Row) -> Result<Vec<(String, Cell)>, tokio_postgres::Error> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| {
        let cell = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(Cell::Integer),
            Type::INT4 => row.try_get::<_, Option<i32>>(index)?.map(|n| Cell::Integer(n.into())),
            Type::BYTEA => row.try_get::<_, Option<_>>(index)?.map(Cell::Bytes),
            _ => row.try_get::<_, Option<_>>(index)?.map(Cell::Text),
        };
        Ok((column.name().into(), cell.unwrap_or(Cell::Null)))
    };
    row.columns().iter().enumerate().map(cell).collect()
}

impl From<tokio_postgres::Error> for DbError {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(failure) = error.as_db_error() {
            return Self::new(kind_of(failure.code().code()), failure.message());
        }
        let Some(source) = error.source() else { return Self::new(Kind::Unreachable, error) };
        let causes = || std::iter::successors(Some(source), |cause| (*cause).source());
        let kind = match source.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            _ if causes().any(|cause| cause.is::<openssl::ssl::Error>()) => Kind::Tls,
            // The driver's way of saying that `target_session_attrs` was not met.
            Some(std::io::ErrorKind::PermissionDenied) | None => Kind::Terms,
            Some(_) => Kind::Unreachable,
        };
        Self::new(kind, format!("{error}: {source}"))
    }
}

/// By SQLSTATE, whose first two characters are its class.
fn kind_of(code: &str) -> Kind {
    match (code, code.get(..2).unwrap_or_default()) {
        ("25006", _) => Kind::ReadOnly,
        ("3D000", _) => Kind::NoDatabase,
        ("42501" | "3F000", _) => Kind::Denied,
        ("53100", _) => Kind::Full,
        ("55P03", _) | (_, "40") => Kind::Locked,
        ("57014" | "25P03", _) => Kind::Silent,
        ("XX001" | "XX002", _) => Kind::Damaged,
        // PgBouncer has this one code for a wrong user, password or database.
        ("08P01", _) | (_, "28") => Kind::Login,
        (_, "08" | "57") => Kind::Unreachable,
        (_, "53") => Kind::Crowded,
        (_, "58") => Kind::Disk,
        _ => Kind::Other,
    }
}
