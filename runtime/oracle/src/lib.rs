//! The store of expected values and history: SQLite or PostgreSQL behind one interface.
//!
//! Every statement is written in the SQL that both share. A call that returns `Ok` is on disk.

mod alerts;
mod audit;
mod baseline;
mod escalations;
mod history;
mod leases;
mod outbox;
mod schema;
mod state;
mod store;
mod values;

pub use alerts::{Alert, AlertKey, Sighting};
pub use audit::AuditEntry;
pub use baseline::{Baseline, BaselineKey, Selection};
pub use escalations::Escalation;
pub use history::HistoryEntry;
pub use leases::{Lease, Peer};
pub use outbox::Message;
pub use store::{Oracle, now_ms};
pub use values::Values;
