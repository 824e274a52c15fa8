//! The Backend Manager: splits Checks into Tasks, fills and seals Bins, and judges the Results.
//!
//! From the bottom up: a `channel` seals, a [`Link`] carries Bins over an HCM and watches the
//! counters, `dispatch` turns requests into Bins, a `program` runs a Check's steps, a `judge`
//! decides, and a [`Session`] holds them together for one boot of one node.

pub mod attestation;
mod channel;
mod confirm;
mod cost;
mod crypto;
mod dispatch;
pub mod evidence;
mod job;
mod judge;
mod keys;
mod link;
mod locate;
mod measurement;
mod program;
mod report;
mod session;
mod tally;
#[cfg(test)]
mod verdict_tests;
mod watch;

pub use cost::Tuning;
pub use dispatch::{BinStats, Totals};
pub use keys::{Keys, read_public_key};
pub use link::{Link, LinkOptions};
pub use locate::{Kernel, is_other_kernel};
pub use measurement::{Gap, Item, Measured, Request};
pub use program::Run;
pub use report::{CheckReport, CheckStatus, Event, EventKind, Finding, NodeReport, Voucher};
pub use session::{Options, Session};
