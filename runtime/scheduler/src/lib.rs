//! Queues Tasks and fills Bins. Nothing here does I/O or reads a clock, so the daemon and the
//! simulator run the same code.

mod pace;
mod queue;
pub mod sim;
mod tree;

pub use pace::random_gap;
pub use queue::{BinLimits, Policy, Queue};
