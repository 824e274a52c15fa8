//! Queues Tasks and fills Bins. Nothing here does I/O or reads a clock, so the daemon and the
//! simulator run the same code.

mod queue;
mod tree;

pub use queue::{BinLimits, Policy, Queue};
