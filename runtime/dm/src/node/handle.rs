//! What a node's task shares with the rest of the daemon.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rimm_oracle::{Alert, now_ms};
use tokio::sync::{Notify, RwLock};

use super::record::Record;
use crate::config::Address;
use crate::status::{NodeState, NodeStatus};
use crate::system::lock;

/// The name under which the Oracle keeps the boot that a refresh began.
pub const EXPECTED_BOOT: &str = "expected boot";

/// What the rest of the daemon sees of a node that it owns.
pub(crate) struct Node {
    pub name: String,
    pub address: Address,
    pub status: Mutex<NodeStatus>,
    pub record: Mutex<Record>,
    pub contact: Mutex<Contact>,
    pub cpu_ns: AtomicU64,
    pub requests: Requests,
}

/// When a node was last heard, and what excuses it.
pub(crate) struct Contact {
    pub heard_at: Option<Instant>,
    /// Silence is counted from here.
    pub quiet_since: Instant,
    /// Until then, its stale Checks are put down to something that has an alert of its own.
    pub excused_until: Instant,
    /// When its channel last broke, and why.
    pub broke: Option<(Instant, String)>,
}

impl Contact {
    /// How long it has been quiet while the daemon could listen, which it just could not for `lag`.
    pub fn quiet(&mut self, lag: Duration, now: Instant) -> Duration {
        if self.quiet_since < now {
            self.quiet_since = now.min(self.quiet_since + lag);
        }
        now.saturating_duration_since(self.quiet_since)
    }
}

impl Node {
    pub fn new(name: &str, address: Address) -> Self {
        let now = Instant::now();
        let contact = Contact { heard_at: None, quiet_since: now, excused_until: now, broke: None };
        Self {
            name: name.into(),
            address,
            status: Mutex::default(),
            record: Mutex::default(),
            contact: Mutex::new(contact),
            cpu_ns: AtomicU64::new(0),
            requests: Requests::default(),
        }
    }

    pub fn set_state(&self, state: NodeState, reason: &str) {
        let mut status = lock(&self.status);
        (status.state, status.reason) = (state, reason.into());
    }

    pub fn heard(&self) {
        let (mut contact, now) = (lock(&self.contact), Instant::now());
        (contact.heard_at, contact.quiet_since) = (Some(now), now);
        drop(contact);
        lock(&self.status).heard_at_ms = Some(now_ms());
    }
}

/// Requests from the rest of the daemon. Repeats merge.
#[derive(Default)]
pub struct Requests {
    pub enrol: Notify,
    pub refresh: Notify,
    /// Why, and when the cause was seen.
    pub cause: Mutex<Option<(Alert, Instant)>>,
    /// Each command for one of the node's alerts holds a share until it ends.
    pub commands: Arc<RwLock<()>>,
}

impl Requests {
    pub fn enrol(&self) {
        self.enrol.notify_one();
    }

    pub fn refresh(&self, why: Alert, seen_at: Instant) {
        *lock(&self.cause) = Some((why, seen_at));
        self.refresh.notify_one();
    }
}
