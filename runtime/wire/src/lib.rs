//! Messages between the BEM and the Inspector, as `docs/reference/wire.md` lays them out.
//!
//! This crate only turns values into bytes and back. It does no I/O and no cryptography.

mod bin;
mod board;
mod frame;
mod handshake;
pub mod hex_text;
mod layout;
mod parse;
mod result;
mod tag;

pub use bin::{Bin, NO_CPU, Task};
pub use board::Board;
pub use frame::{
    HEADER_SIZE, Header, Kind, MAX_FRAME, Refusal, SIGNED, TAG_SIZE, VERSION, other_version,
};
pub use handshake::{Hello, Info, KEY_SIZE, Platform, Primitive, SIGNATURE_SIZE, Welcome};
pub use layout::Layout;
pub use parse::whole;
pub use result::{BinResult, Record, RecordKind, Status, TaskResult};
pub use tag::{TAG_RUN, Tag, TaggedRun};
