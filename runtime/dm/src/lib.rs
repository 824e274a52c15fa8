//! The Diagnosis Manager: one [`scan`] of a node, or a [`daemon`] that watches a fleet.
//!
//! The decisions are made without I/O, in `trigger`, `schedule`, `alert_queue` and `balance`. A `node`
//! task carries them out for one node, and the `daemon` holds those tasks together.

mod advice;
mod alert;
mod alert_queue;
mod api;
mod balance;
pub mod baselines;
pub mod client;
pub mod config;
pub mod daemon;
mod filter;
mod node;
mod outputs;
mod scan;
mod schedule;
mod state;
pub mod status;
mod system;
pub mod text;
mod trigger;
mod vigil;
pub mod workload;

pub use advice::approving;
pub use node::{Enrolment, enrol};
pub use outputs::ocsf;
pub use scan::{ScanReport, TriggerReport, scan, scan_document};
pub use system::operator;
pub use trigger::{Evaluation, TriggerStatus, evaluate};
pub use vigil::vigil;
