//! Messages between the BEM and the Inspector, as `docs/reference/wire.md` lays them out.
//!
//! This crate only turns values into bytes and back. It does no I/O and no cryptography.

mod bin;
mod error;
mod frame;
mod handshake;
mod parse;
mod result;

pub use bin::{Bin, NO_CPU, Task};
pub use error::{Error, Explain, Result};
pub use frame::{
    HEADER_SIZE, Header, Kind, MAX_FRAME, Refusal, SIGNED, TAG_SIZE, VERSION, other_version,
};
pub use handshake::{Hello, Info, KEY_SIZE, Platform, Primitive, SIGNATURE_SIZE, Welcome};
pub use parse::whole;
pub use result::{BinResult, Record, RecordKind, Status, TaskResult};
