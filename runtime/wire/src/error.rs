//! The error of every runtime crate: what went wrong, and what to do about it.

use std::fmt::Display;

/// A failure to do the job. `rimmd` prints both parts and exits 2.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{cause}")]
pub struct Error {
    pub cause: String,
    pub cure: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { cause: cause.into(), cure: cure.into() }
    }
}

/// Gives a library's error the context that a user needs.
pub trait Explain<T> {
    /// Fails with "`doing`: the underlying error", and `cure`.
    fn explain(self, doing: impl Display, cure: &str) -> Result<T>;
}

impl<T, E: Display> Explain<T> for Result<T, E> {
    fn explain(self, doing: impl Display, cure: &str) -> Result<T> {
        self.map_err(|error| Error::new(format!("{doing}: {error}"), cure))
    }
}
