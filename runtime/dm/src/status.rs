//! What a daemon says of itself and its nodes: the JSON of `/api/status`.

use std::collections::BTreeMap;
use std::sync::Arc;

use rimm_bem::{BinStats, CheckStatus};
use rimm_bundle::Severity;
use rimm_hcm::Transport;
use rimm_oracle::{Escalation, Occurrence, now_ms};
use serde::{Deserialize, Serialize};

use crate::TriggerStatus;

/// The upper ends of the histogram of SMI times, as shares of the budget. One more holds the rest.
pub const SMI_BUCKETS: [f64; 7] = [0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Status {
    pub daemon: String,
    pub now_ms: i64,
    /// What is failing in the daemon itself, by part.
    pub problems: BTreeMap<String, String>,
    pub open_alerts: i64,
    /// Alerts that the Oracle has not taken yet.
    pub unrecorded_alerts: usize,
    /// The worst few of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unrecorded: Vec<Occurrence>,
    /// The severity of the worst alert, whether open or unrecorded.
    pub worst_alert: Option<Severity>,
    /// Messages that wait, by output.
    pub outbox: BTreeMap<String, i64>,
    pub escalations: Vec<Escalation>,
    /// How many nodes are in each state.
    pub states: BTreeMap<NodeState, usize>,
    /// Those in trouble first.
    pub nodes: Vec<NodeStatus>,
    /// How many more nodes there would be with no limit.
    #[serde(default)]
    pub more_nodes: usize,
}

/// The worst first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    Silent,
    NoBundle,
    Unowned,
    #[default]
    Connecting,
    Refreshing,
    Watching,
    /// Another daemon owns it.
    Elsewhere,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub group: String,
    pub owner: String,
    pub state: NodeState,
    pub reason: String,
    pub kernel: String,
    /// `smm`, `emulated`, `hosted` or `hypervisor`. Only the first has hardware's times.
    pub measured_by: String,
    /// It is measured through an agent in its own OS, which promises less.
    #[serde(default)]
    pub in_band: bool,
    /// It is a guest that is read through its hypervisor, and not from SMM.
    #[serde(default)]
    pub by_hypervisor: bool,
    pub boot_id: String,
    pub heard_at_ms: Option<i64>,
    pub open_alerts: i64,
    #[serde(default)]
    pub unrecorded_alerts: i64,
    pub worst_alert: Option<Severity>,
    pub escalated: bool,
    pub waiting_tasks: usize,
    pub held_checks: usize,
    pub missed_schedules: u64,
    /// What the node costs the daemon, in microseconds of CPU a second.
    pub cost: i64,
    pub smis: Smis,
    /// How many Checks have each status.
    pub tally: BTreeMap<ItemStatus, usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Item>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Item>,
}

impl NodeStatus {
    /// The transport and the words for it, if it promises less than an HCM with SMM.
    pub fn unusual_way(&self) -> Option<(Transport, &'static str)> {
        let in_band = self.in_band.then_some((Transport::InBand, "in-band"));
        in_band.or(self.by_hypervisor.then_some((Transport::Hypervisor, "by the hypervisor")))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Smis {
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub longest_ns: u64,
    pub budget_ns: u64,
    pub over_budget: u64,
    /// Counts for [`SMI_BUCKETS`], and the sum of the shares.
    pub buckets: [u64; SMI_BUCKETS.len() + 1],
    pub share_sum: f64,
    /// The firmware's own SMIs in this boot.
    pub others: u64,
}

impl Smis {
    pub(crate) fn add(&mut self, bin: BinStats) {
        let share = bin.total_ns as f64 / bin.budget_ns.max(1) as f64;
        self.buckets[SMI_BUCKETS.partition_point(|&end| end < share)] += 1;
        self.share_sum += share;
        self.count += 1;
        self.bytes = self.bytes.saturating_add(bin.bytes);
        self.total_ns += bin.total_ns;
        self.longest_ns = self.longest_ns.max(bin.total_ns);
        self.over_budget += u64::from(share > 1.0);
        self.others = bin.other_smis;
    }
}

/// That of a Check or a trigger, as in a scan, and two more.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    Baselined,
    Changed,
    Clear,
    Detected,
    Error,
    /// It has no result yet.
    #[default]
    Pending,
    Skipped,
    /// It was clean, but too long ago, or on a node that is no longer watched.
    Stale,
    Unchanged,
}

impl From<CheckStatus> for ItemStatus {
    fn from(status: CheckStatus) -> Self {
        match status {
            CheckStatus::Baselined => Self::Baselined,
            CheckStatus::Changed => Self::Changed,
            CheckStatus::Error => Self::Error,
            CheckStatus::Skipped => Self::Skipped,
            CheckStatus::Unchanged => Self::Unchanged,
        }
    }
}

impl From<TriggerStatus> for ItemStatus {
    fn from(status: TriggerStatus) -> Self {
        match status {
            TriggerStatus::Clear => Self::Clear,
            TriggerStatus::Detected => Self::Detected,
            TriggerStatus::Error => Self::Error,
        }
    }
}

/// A Check or a trigger on one node. All nodes share its names.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Item {
    pub subject: Arc<str>,
    pub title: Arc<str>,
    pub status: ItemStatus,
    pub reason: String,
    pub every_ms: Option<i64>,
    /// Since when it has had this status.
    pub since_ms: i64,
    /// When it was last found unchanged.
    pub verified_at_ms: Option<i64>,
    /// The Bundle or the config keeps it from running.
    #[serde(skip)]
    pub off: bool,
    /// What its last measurement covered.
    pub bytes: u64,
    pub elements: u64,
    pub cpus: u16,
    /// How many times it has run, and how many of those saw a mismatch that did not last.
    pub runs: u64,
    pub transients: u64,
    /// How many runs have outlasted its period.
    #[serde(default)]
    pub missed_schedules: u64,
}

impl Item {
    /// Its status, unless that is a clean one which is no longer `fresh`.
    pub(crate) fn shown(&self, fresh: bool) -> ItemStatus {
        use ItemStatus::{Baselined, Clear, Stale, Unchanged};
        match self.status {
            Unchanged | Clear | Baselined if !fresh => Stale,
            status => status,
        }
    }

    /// Returns whether the status is a new one.
    pub(crate) fn update(&mut self, status: ItemStatus, reason: &str) -> bool {
        let is_new = self.status != status;
        if is_new {
            (self.status, self.since_ms) = (status, now_ms());
        }
        if self.reason != reason {
            self.reason = reason.into();
        }
        self.runs += 1;
        if matches!(status, ItemStatus::Unchanged | ItemStatus::Clear) {
            self.verified_at_ms = Some(now_ms());
        }
        is_new
    }
}
