//! The Diagnosis Manager.

mod scan;
mod trigger;
pub mod workload;

pub use scan::{ScanReport, TriggerReport, scan};
pub use trigger::{Evaluation, TriggerStatus, evaluate};
