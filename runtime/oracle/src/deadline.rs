//! The deadline on everything that is asked of a database.

use std::time::Duration;

use crate::db_error::{DbError, Kind};

/// How long to wait for a free connection, for a new one, and for each answer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, DbError>>,
) -> Result<T, DbError> {
    let late = || DbError::new(Kind::Silent, format!("no answer in {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| Err(late()))
}
