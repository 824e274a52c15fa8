//! The store of expected values and history: SQLite or PostgreSQL behind one interface.
//!
//! Every statement is written in the SQL that both share. A call that returns `Ok` is on disk.

mod audit;
mod baseline;
mod schema;
mod state;
mod store;
mod values;

pub use audit::AuditEntry;
pub use baseline::{Baseline, BaselineKey, Selection};
pub use store::{Oracle, now_ms};
pub use values::Values;
