//! What the daemon does for each node that it owns.

mod connection;
mod enrol;
mod evidence;
mod finding_tracker;
mod handle;
mod interrupts;
mod recognise;
mod record;
mod results;
mod task;
mod unknown_kernel;
mod watch;

pub(crate) use connection::LeaseDeadline;
pub use enrol::{Enrolment, enrol};
pub(crate) use finding_tracker::digest;
pub(crate) use handle::Node;
pub(crate) use record::CheckState;
pub(crate) use task::run_node;
