//! The store of expected values and history: SQLite or PostgreSQL behind one interface.
//!
//! Every statement is written in the SQL that both share. A call that returns `Ok` is on disk,
//! and no call waits without a deadline. Whatever must not wait at all uses a node's [`Records`].

mod acknowledgement;
mod alerts;
mod audit;
mod baseline;
mod baseline_edits;
mod cache;
mod cache_sync;
mod change;
mod clock;
mod db_error;
mod deadline;
mod escalations;
mod history;
mod lease_view;
mod leases;
mod location_note;
mod opening;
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
mod transaction;
mod values;

pub use alerts::{Alert, AlertKey, ComparedWith, DISABLED, Occurrence, Pacing, RaiseOutcome};
pub use audit::AuditEntry;
pub use baseline::{Baseline, BaselineKey};
pub use change::Change;
pub use clock::now_ms;
pub use escalations::Escalation;
pub use history::HistoryEntry;
pub use lease_view::LeaseView;
pub use leases::{Lease, Peer};
pub use outbox::Message;
pub use records::Records;
pub use store::Oracle;
pub use values::{APPROVED_ENTRY, BOOT_ENTRY, CURRENT_BOOT, Values, measured};
