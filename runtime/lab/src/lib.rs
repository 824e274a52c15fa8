//! The lab: a QEMU node with its resident HCM, and drills to test Checks with.

mod boot;
mod child;
pub mod config;
pub mod conformance;
mod console;
pub mod control;
pub mod drill;
mod enrolment;
mod exchange;
mod facts;
mod gdb;
mod halted;
mod in_band;
pub mod ledger;
mod node;
pub mod operand;
mod paging;
mod qemu;
mod qmp;
mod ram;
mod registers;
pub mod resident;
mod service;
mod shell;
mod snapshot;
pub mod suite;
mod tpm;

pub use service::DEFAULT_EXEC_S;
pub use shell::Output;
