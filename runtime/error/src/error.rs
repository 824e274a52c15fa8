//! The error itself.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::ErrorKind;

/// A failure to do the job. `rimmd` prints its cause and its cure, and exits 2.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    /// Empty if there is nothing to suggest.
    pub cure: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! constructors {
    ($($name:ident => $kind:ident,)*) => {$(
        #[doc = concat!("An error of the kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(cause: impl Into<String>, cure: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, cause, cure)
        }
    )*};
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), cure: cure.into() }
    }

    constructors! {
        invalid => Invalid,
        not_found => NotFound,
        exists => Exists,
        unsupported => Unsupported,
        limit => Limit,
        damaged => Damaged,
        untrusted => Untrusted,
        unattested => Unattested,
        denied => Denied,
        busy => Busy,
        unreachable => Unreachable,
        unmeasured => Unmeasured,
        io => Io,
        tool => Tool,
        other_kernel => OtherKernel,
        internal => Internal,
    }

    /// The same error, with "`context`: " in front of its cause.
    pub fn context(self, context: impl Display) -> Self {
        Self { cause: format!("{context}: {}", self.cause), ..self }
    }

    /// The same error, with another cure.
    pub fn with_cure(self, cure: impl Into<String>) -> Self {
        Self { cure: cure.into(), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}
