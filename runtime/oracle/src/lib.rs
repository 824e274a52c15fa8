//! The store of expected values and history: SQLite or PostgreSQL behind one interface.
//!
//! Every statement is written in the SQL that both share. A call that returns `Ok` is on disk,
//! and no call waits without a deadline. Whatever must not wait at all uses a node's [`Records`].

mod alerts;
mod audit;
mod baseline;
mod change;
mod clerk;
mod escalations;
mod fault;
mod history;
mod home;
mod leases;
mod outbox;
mod pool;
mod postgres;
mod records;
mod released;
mod rows;
mod schema;
mod sql;
mod sqlite;
mod state;
mod store;
mod values;

pub use alerts::{Against, Alert, AlertKey, News, Pace, Sighting};
pub use audit::AuditEntry;
pub use baseline::{Baseline, BaselineKey};
pub use change::Change;
pub use escalations::Escalation;
pub use history::HistoryEntry;
pub use leases::{Lease, Peer};
pub use outbox::Message;
pub use records::Records;
pub use state::CURRENT_BOOT;
pub use store::{Oracle, now_ms};
pub use values::{BOOT_ENTRY, Values, measured};
