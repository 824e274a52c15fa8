//! Gives a library's error the context that a user needs.

use std::fmt::Display;
use std::io;

use crate::{Error, ErrorKind, Result};

/// An error that knows its own kind.
pub trait HasKind {
    fn error_kind(&self) -> ErrorKind;
}

impl HasKind for io::Error {
    fn error_kind(&self) -> ErrorKind {
        self.kind().into()
    }
}

impl HasKind for Error {
    fn error_kind(&self) -> ErrorKind {
        self.kind
    }
}

pub trait Explain<T, E> {
    /// Fails with "`doing`: the underlying error", with `cure`, and with that error's kind.
    fn explain(self, doing: impl Display, cure: &str) -> Result<T>
    where
        E: HasKind;

    /// The same for an error that has no kind, or whose kind would mislead here.
    fn explain_as(self, kind: ErrorKind, doing: impl Display, cure: &str) -> Result<T>;
}

impl<T, E: Display> Explain<T, E> for Result<T, E> {
    fn explain(self, doing: impl Display, cure: &str) -> Result<T>
    where
        E: HasKind,
    {
        self.map_err(|error| explained(error.error_kind(), &doing, &error, cure))
    }

    fn explain_as(self, kind: ErrorKind, doing: impl Display, cure: &str) -> Result<T> {
        self.map_err(|error| explained(kind, &doing, &error, cure))
    }
}

fn explained(kind: ErrorKind, doing: &dyn Display, error: &dyn Display, cure: &str) -> Error {
    Error::new(kind, format!("{doing}: {error}"), cure)
}
