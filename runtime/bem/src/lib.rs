//! The Backend Manager: splits Checks into Tasks, fills and seals Bins, and judges the Results.
//!
//! From the bottom up: a `channel` seals messages, a [`Link`] carries Bins over an HCM, and
//! `dispatch` turns requests into Bins. A `judge` says what is wrong in one measurement, and
//! `verdict` repeats that until it is sure. A [`Session`] holds all these for one boot of one node.

pub mod attestation;
mod channel;

mod cost;
mod crypto;
mod dispatch;
pub mod evidence;
mod explain;

mod judge;
mod keys;
mod labels;
mod link;
mod locate;
#[cfg(test)]
mod locate_tests;

mod monitor;
mod parts;
mod release;
mod report;
mod restart;
mod search;
mod session;
mod signer;
mod verdict;
#[cfg(test)]
mod verdict_tests;
mod waiving;

pub use cost::Tuning;
pub use dispatch::{BinStats, Spent, Totals};
pub use keys::{KeyPlaces, Keys, read_public_key};
pub use link::{Link, LinkOptions};
pub use locate::Located;
pub use report::{About, CheckReport, Event, EventKind, NodeReport};
pub use rimm_measure::{Approval, CheckStatus, Finding, Item, Kernel, Run};
pub use session::{Opening, Options, Session, require_fit};
