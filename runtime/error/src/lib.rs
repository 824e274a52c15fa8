//! The error of every runtime crate: what sort of failure it is, what went wrong, and what to do.
//!
//! Code decides by an error's [`ErrorKind`]. The two texts are for people, and may change.

mod error;
mod explain;
mod kind;
mod remote;

pub use error::{Error, Result};
pub use explain::{Explain, HasKind};
pub use kind::ErrorKind;
pub use remote::RemoteError;
