//! What the daemon's tasks have in common. No lock here is held across an `await`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rimm_hcm::Transport;
use rimm_oracle::{HistoryEntry, Oracle, Sighting, now_ms};
use rimm_wire::Result;
use tokio::sync::{Notify, watch};

use super::escalations::Escalations;
use crate::alert::Kind;
use crate::config::Site;
use crate::desk::Desk;
use crate::node::{Node, Tenure};
use crate::system::lock;
use crate::text::plain;

/// History beyond this is dropped while the Oracle is away. Alerts are not.
const MAX_UNWRITTEN_HISTORY: usize = 100_000;

pub struct Shared {
    /// The config's name, and a part that differs at each start.
    pub id: String,
    pub oracle: Oracle,
    pub site: watch::Sender<Arc<Site>>,
    pub escalations: watch::Sender<Escalations>,
    /// The nodes that this daemon owns.
    pub nodes: Mutex<BTreeMap<String, Arc<Node>>>,
    pub tenure: Tenure,
    pub desk: Mutex<Desk>,
    pub history: Mutex<Vec<HistoryEntry>>,
    pub fleet: Mutex<FleetView>,
    pub problems: Mutex<BTreeMap<String, String>>,
    pub new_alert: Notify,
    pub new_message: watch::Sender<()>,
    pub reloading: tokio::sync::Mutex<()>,
}

/// The Oracle's last answers, so that status needs no query and outlasts an outage.
#[derive(Default)]
pub struct FleetView {
    pub owners: BTreeMap<String, String>,
    pub open_alerts: BTreeMap<String, i64>,
    pub outbox: BTreeMap<String, i64>,
}

impl Shared {
    pub fn new(site: Site, oracle: Oracle) -> Self {
        Self {
            id: format!("{}/{:08x}", site.config.daemon_name(), rand::random::<u32>()),
            oracle,
            site: watch::Sender::new(Arc::new(site)),
            escalations: watch::Sender::default(),
            nodes: Mutex::default(),
            tenure: Tenure::default(),
            desk: Mutex::default(),
            history: Mutex::default(),
            fleet: Mutex::default(),
            problems: Mutex::default(),
            new_alert: Notify::new(),
            new_message: watch::Sender::default(),
            reloading: tokio::sync::Mutex::default(),
        }
    }

    pub fn site(&self) -> Arc<Site> {
        self.site.borrow().clone()
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        lock(&self.nodes).get(name).cloned()
    }

    /// The log line needs no Oracle, so it appears even when that is down.
    pub fn raise(&self, mut seen: Sighting) {
        if self.node(&seen.key.node).is_some_and(|node| lock(&node.status).in_band) {
            // The title is all that syslog and the tables show.
            seen.title += " (in-band)";
            seen.detail["caveats"] = Transport::InBand.caveats().into();
        }
        let key = &seen.key;
        let line = format!("alert: {} {} {}: {}", key.node, key.kind, key.subject, seen.title);
        let news = lock(&self.desk).raise(seen);
        if news {
            tracing::warn!("{}", plain(&line));
            self.new_alert.notify_one();
        }
    }

    pub fn clear(&self, kind: Kind, node: &str, subject: &str) {
        lock(&self.desk).clear(&kind.key(node, subject), Instant::now());
    }

    /// Takes on the alerts that are open on a node, so that they can resolve.
    pub async fn adopt_alerts(&self, node: &str) {
        let alerts = loop {
            match self.oracle.open_alerts_of(node).await {
                Ok(alerts) => break alerts,
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        };
        for alert in alerts.into_iter().filter(|alert| alert.sighting.lasting) {
            lock(&self.desk).adopt(alert.sighting.key);
        }
    }

    pub fn remember(&self, node: &str, subject: &str, status: &str, detail: &str) {
        let mut history = lock(&self.history);
        if history.len() < MAX_UNWRITTEN_HISTORY {
            let [node, subject, status, detail] = [node, subject, status, detail].map(String::from);
            history.push(HistoryEntry { at_ms: now_ms(), node, subject, status, detail });
        }
    }

    /// Logs the daemon's own act: in the Oracle, or failing that on standard error.
    pub async fn audit(&self, action: &str, subject: &str, detail: &str) {
        if let Err(error) = self.oracle.audit(&self.id, action, subject, detail).await {
            tracing::error!(
                "{}",
                plain(&format!("not audited: {action} {subject} {detail}: {error}"))
            );
        }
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
