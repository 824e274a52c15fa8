//! The ways in which a database fails, and the cure for each.

use std::fmt::Display;

use rimm_error::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Location,
    Unreachable,
    Silent,
    Tls,
    Terms,
    Login,
    NoDatabase,
    Denied,
    ReadOnly,
    Crowded,
    Locked,
    Full,
    File,
    Disk,
    Damaged,
    Other,
}

#[derive(Debug)]
pub(crate) struct DbError {
    pub kind: Kind,
    pub cause: String,
}

impl DbError {
    pub fn new(kind: Kind, cause: impl Display) -> Self {
        Self { kind, cause: cause.to_string() }
    }

    /// The error that a user of the Oracle `name` sees.
    pub fn of(self, name: &str) -> Error {
        let state = match self.kind {
            Kind::Damaged => "is damaged",
            Kind::Location => "cannot be opened",
            _ => "failed",
        };
        Error::new(
            self.kind.general(),
            format!("the Oracle {name} {state}: {}", self.cause),
            self.kind.cure(),
        )
    }
}

impl Kind {
    fn general(self) -> ErrorKind {
        match self {
            Self::Location => ErrorKind::Invalid,
            Self::Unreachable | Self::Silent => ErrorKind::Unreachable,
            Self::Tls => ErrorKind::Untrusted,
            Self::Terms => ErrorKind::Unsupported,
            Self::Login | Self::Denied | Self::ReadOnly => ErrorKind::Denied,
            Self::NoDatabase => ErrorKind::NotFound,
            Self::Crowded | Self::Locked => ErrorKind::Busy,
            Self::Full | Self::File | Self::Disk | Self::Other => ErrorKind::Io,
            Self::Damaged => ErrorKind::Damaged,
        }
    }

    fn cure(self) -> &'static str {
        match self {
            Self::Location => {
                "Give the path of a SQLite file, or a postgres:// URL as \
                 docs/reference/oracle.md describes it."
            }
            Self::Unreachable => {
                "Check the host and port, and that the server and any pooler are running."
            }
            Self::Silent => "Check the database's load, and the network or disk that leads to it.",
            Self::Tls => {
                "Give the server's CA with `sslrootcert=FILE`, use a host name that is in its \
                 certificate, and check any `sslcert`, `sslkey` and `sslpassword`."
            }
            Self::Terms => {
                "Check that the server offers what the URL asks for (`sslmode`, `channel_binding`, \
                 `target_session_attrs`), and that any password is given. A remote server must \
                 offer TLS, unless `sslmode` says otherwise."
            }
            Self::Login => "Check the user, the password, and the server's pg_hba.conf.",
            Self::NoDatabase => "Check the database's name, or make it with `createdb`.",
            Self::Denied => "Grant this user the right to make and change the Oracle's tables.",
            Self::ReadOnly => "Name the primary server: this one is read-only.",
            Self::Crowded => "Raise the server's limit on connections or memory, or use a pooler.",
            Self::Locked => "End the other program's transaction, which holds a lock.",
            Self::Full => "Make room on the database's disk.",
            Self::File => {
                "Check that its folder exists, and that this user may write to the file and to \
                 the folder."
            }
            Self::Disk => "Check the database's disk, for faults and for room.",
            Self::Damaged => {
                "It is damaged, or is no Oracle. Restore it from a backup. Failing that, make sure \
                 that its nodes are sound, and start afresh with `rimm baseline init`."
            }
            Self::Other => "Check that no other program has altered the Oracle's tables.",
        }
    }
}
