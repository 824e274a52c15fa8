//! The sorts of failure. A test holds this list to that of `dsl/rimm_dsl/errors.py`.

use std::io;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// An argument or a file says something that makes no sense.
    Invalid,
    /// A file, a pack, a node or another named thing is not there.
    NotFound,
    /// Something is there already, and would be lost.
    Exists,
    /// The input is sound, but this release or this firmware cannot work with it.
    Unsupported,
    /// The input is past a stated limit.
    Limit,
    /// Stored data is cut short or corrupt.
    Damaged,
    /// A signature, a certificate or a seal does not verify.
    Untrusted,
    /// A node's TPM does not vouch for the key that the node offers.
    Unattested,
    /// The caller lacks the right to do this.
    Denied,
    /// Another process holds the node, the file or the lock.
    Busy,
    /// A node, a server or a database does not answer, or not in time.
    Unreachable,
    /// The node answers, but what was asked for could not be measured.
    Unmeasured,
    /// The system could not read or write, as on a full disk.
    Io,
    /// Another program that the job needs is missing, or has failed.
    Tool,
    /// The node runs another kernel than the one that the Checks were compiled for.
    OtherKernel,
    /// A fault in rimmkit itself.
    Internal,
}

impl From<io::ErrorKind> for ErrorKind {
    fn from(kind: io::ErrorKind) -> Self {
        use io::ErrorKind::*;
        match kind {
            NotFound | NotADirectory => Self::NotFound,
            AlreadyExists | DirectoryNotEmpty => Self::Exists,
            PermissionDenied | ReadOnlyFilesystem => Self::Denied,
            InvalidInput | InvalidData | InvalidFilename | IsADirectory | AddrNotAvailable => {
                Self::Invalid
            }
            WouldBlock | ResourceBusy | AddrInUse => Self::Busy,
            ConnectionRefused | ConnectionReset | ConnectionAborted | HostUnreachable
            | NetworkUnreachable | NetworkDown | TimedOut => Self::Unreachable,
            Unsupported => Self::Unsupported,
            _ => Self::Io,
        }
    }
}
