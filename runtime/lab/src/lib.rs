//! The lab: a QEMU node with its resident HCM, and drills to test Checks with.

mod boot;
mod boot_state;
mod child;
pub mod config;
pub mod conformance;
mod console;
pub mod control;
pub mod drill;
mod enrolment;
mod exchange;
mod gdb;
mod halted;
mod in_band;
mod live_drill;
mod machine;
mod nested;
mod node;
mod open_drills;
pub mod operand;
mod paging;
mod qemu;
mod qmp;
mod ram;
pub mod resident;
mod service;
mod shell;
mod snapshot;
pub mod suite;
mod tpm;
mod wiring;

pub use open_drills::Drill;
pub use service::DEFAULT_EXEC_S;
pub use shell::Output;
