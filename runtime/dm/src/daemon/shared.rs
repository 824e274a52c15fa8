//! The state that the daemon's tasks share. Nothing here waits, for the Oracle or anything else.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rimm_error::Result;
use rimm_oracle::{ComparedWith, HistoryEntry, Occurrence, Oracle, now_ms};
use tokio::sync::{Notify, watch};

use super::alert_counts::AlertCounts;
use super::commands::Commands;
use super::escalations::Escalations;
use super::journal::{Journal, Note};
use super::load::Load;
use crate::alert::Kind;
use crate::alert_queue::AlertQueue;
use crate::config::LoadedConfig;
use crate::node::{LeaseDeadline, Node};
use crate::system::lock;
use crate::text::plain;

pub struct Shared {
    /// The config's name, and a part that differs at each start.
    pub id: String,
    pub oracle: Oracle,
    pub loaded: watch::Sender<Arc<LoadedConfig>>,
    pub escalations: watch::Sender<Escalations>,
    /// The nodes that this daemon owns.
    pub nodes: Mutex<BTreeMap<String, Arc<Node>>>,
    pub lease_deadline: LeaseDeadline,
    pub alert_queue: Mutex<AlertQueue>,
    pub journal: Journal,
    pub commands: Commands,
    pub load: Mutex<Load>,
    pub fleet: Mutex<FleetView>,
    pub problems: Mutex<BTreeMap<String, String>>,
    pub new_alert: Notify,
    pub new_message: watch::Sender<()>,
    pub reloading: tokio::sync::Mutex<()>,
    /// How many times the groups' folders have been found to hold nothing that waits to be read.
    pub folder_readings: AtomicU64,
}

/// The Oracle's last answers, so that status needs no query and outlasts an outage.
#[derive(Default)]
pub struct FleetView {
    pub owners: BTreeMap<String, String>,
    pub open_alerts: AlertCounts,
    /// Whether those counts have ever been read.
    pub read: bool,
    /// The nodes on which this daemon has opened an alert since it began to read the counts.
    pub opened_on: BTreeSet<String>,
    pub outbox: BTreeMap<String, i64>,
}

impl Shared {
    pub fn new(loaded: LoadedConfig, oracle: Oracle) -> Self {
        Self {
            id: format!("{}/{:08x}", loaded.config.daemon_name(), rand::random::<u32>()),
            oracle,
            loaded: watch::Sender::new(Arc::new(loaded)),
            escalations: watch::Sender::default(),
            nodes: Mutex::default(),
            lease_deadline: LeaseDeadline::default(),
            alert_queue: Mutex::default(),
            journal: Journal::default(),
            commands: Commands::default(),
            load: Mutex::new(Load::new()),
            fleet: Mutex::default(),
            problems: Mutex::default(),
            new_alert: Notify::new(),
            new_message: watch::Sender::default(),
            reloading: tokio::sync::Mutex::default(),
            folder_readings: AtomicU64::default(),
        }
    }

    pub fn loaded(&self) -> Arc<LoadedConfig> {
        self.loaded.borrow().clone()
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        lock(&self.nodes).get(name).cloned()
    }

    /// The log line needs no Oracle, so it appears even when that is down.
    pub fn raise(&self, mut seen: Occurrence) {
        let way = self.node(&seen.key.node).and_then(|node| lock(&node.status).unusual_way());
        if let Some((transport, words)) = way {
            // The title is all that syslog and the tables show.
            seen.title += &format!(" ({words})");
            seen.detail["caveats"] = transport.caveats().into();
        }
        let key = &seen.key;
        let line = format!("alert: {} {} {}: {}", key.node, key.kind, key.subject, seen.title);
        let is_new = lock(&self.alert_queue).raise(seen, Instant::now());
        if is_new {
            tracing::warn!("{}", plain(&line));
            self.new_alert.notify_one();
        }
    }

    /// The cause of an alert that was raised against no value has ended.
    pub fn clear(&self, kind: Kind, node: &str, subject: &str) {
        self.matched(kind, node, subject, &ComparedWith::new());
    }

    /// A measurement has matched these values.
    pub fn matched(&self, kind: Kind, node: &str, subject: &str, against: &ComparedWith) {
        let hold = match kind {
            // It cannot come back before `silence_after` has passed, so it needs no other damping.
            Kind::Silence => Duration::ZERO,
            _ => self.loaded.borrow().config.alerts.resolve_after.0,
        };
        let ends = Instant::now() + hold;
        lock(&self.alert_queue).clear(kind.key(node, subject), against, ends);
    }

    pub fn remember(&self, node: &str, subject: &str, status: &str, detail: &str) {
        let [node, subject, status, detail] = [node, subject, status, detail].map(String::from);
        self.journal.remember(HistoryEntry { at_ms: now_ms(), node, subject, status, detail });
    }

    /// Logs the daemon's own act.
    pub fn audit(&self, action: &str, subject: &str, detail: &str) {
        let entry = [&self.id, action, subject, detail].map(String::from);
        self.journal.note(Note::Audit { at_ms: now_ms(), entry });
    }

    /// Notes whether a part of the daemon works, and logs each change of that.
    pub fn report<T>(&self, part: &str, result: Result<T>) -> Option<T> {
        let mut problems = lock(&self.problems);
        match &result {
            Ok(_) if problems.remove(part).is_some() => tracing::info!("{part}: working again"),
            Err(error) if problems.insert(part.into(), error.cause.clone()).is_none() => {
                tracing::error!("{part}: {}", plain(&error.cause));
            }
            _ => {}
        }
        result.ok()
    }
}
