//! Gathers the daemon's [`Status`] from memory.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

use rimm_oracle::{Occurrence, now_ms};
use serde::Deserialize;

use super::Shared;
use super::alert_counts::AlertCounts;
use crate::alert::severity;
use crate::config::Config;
use crate::filter::Filter;
use crate::node::{CheckState, Node};
use crate::status::{Item, NodeState, NodeStatus, Status};
use crate::system::lock;

const UNRECORDED_LISTED: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    /// Only this node.
    pub node: Option<String>,
    /// Only the nodes whose name or group matches.
    pub filter: Filter,
    pub limit: Option<usize>,
    /// List each node's Checks and triggers.
    pub checks: bool,
}

impl View {
    fn names(&self, node: &str) -> bool {
        self.node.as_ref().is_none_or(|wanted| wanted == node)
    }
}

impl Shared {
    pub fn status(&self, view: &View) -> Status {
        let loaded = self.loaded();
        let mut status = Status { daemon: self.id.clone(), now_ms: now_ms(), ..Status::default() };
        status.problems = lock(&self.problems).clone();
        status.escalations =
            self.escalations.borrow().list().into_iter().map(|(one, _)| one).collect();
        let (unrecorded, listed) = self.unrecorded(view, &loaded.config);
        let own = lock(&self.nodes).clone();
        let fleet = lock(&self.fleet);
        let (open, waiting) = (fleet.open_alerts.total(), unrecorded.total());
        (status.open_alerts, status.worst_alert) = (open.count, open.worst.max(waiting.worst));
        (status.unrecorded_alerts, status.unrecorded) = (waiting.count as usize, listed);
        status.outbox = fleet.outbox.clone();
        if !fleet.read {
            status.problems.entry("oracle".into()).or_insert("its alerts are not read yet".into());
        }

        let mut shown = Vec::new();
        for (name, spec) in &loaded.nodes {
            let (state, owner) = match (own.get(name), fleet.owners.get(name)) {
                (Some(node), _) => (lock(&node.status).state, self.id.as_str()),
                (None, Some(owner)) if *owner != self.id => (NodeState::Elsewhere, owner.as_str()),
                (None, _) => (NodeState::Unowned, ""),
            };
            *status.states.entry(state).or_default() += 1;
            if view.names(name) && view.filter.matches(&[name, &spec.group.name]) {
                let worst = fleet.open_alerts.of(name).worst.max(unrecorded.of(name).worst);
                shown.push((Reverse(worst), state, name, &spec.group.name, owner));
            }
        }
        shown.sort();
        let limit = view.limit.unwrap_or(usize::MAX);
        status.more_nodes = shown.len().saturating_sub(limit);
        for (Reverse(worst_alert), state, name, group, owner) in shown.into_iter().take(limit) {
            let details = |node: &Arc<Node>| details(node, state, view, &loaded.config);
            status.nodes.push(NodeStatus {
                name: name.clone(),
                group: group.clone(),
                owner: owner.into(),
                state,
                open_alerts: fleet.open_alerts.of(name).count,
                unrecorded_alerts: unrecorded.of(name).count,
                worst_alert,
                ..own.get(name).map(details).unwrap_or_default()
            });
        }
        status
    }

    /// The alerts that wait for the Oracle: their counts, and the worst few that `view` asks for.
    fn unrecorded(&self, view: &View, config: &Config) -> (AlertCounts, Vec<Occurrence>) {
        let (queue, mut counts) = (lock(&self.alert_queue), AlertCounts::default());
        let mut wanted: Vec<_> = queue.unrecorded().collect();
        wanted.iter().for_each(|seen| counts.add(&seen.key.node, &seen.severity, 1));
        wanted.retain(|seen| view.names(&seen.key.node) && view.filter.matches_alert(seen, config));
        wanted.sort_by_cached_key(|seen| Reverse(severity(&seen.severity)));
        (counts, wanted.into_iter().take(UNRECORDED_LISTED).cloned().collect())
    }
}

/// What only the daemon that owns a node knows of it.
fn details(node: &Node, state: NodeState, view: &View, config: &Config) -> NodeStatus {
    let (mut status, now) = (lock(&node.status).clone(), Instant::now());
    let (record, watched) = (lock(&node.record), state == NodeState::Watching);
    let fresh = |check: &CheckState| watched && check.staleness(&config.alerts, now).is_none();
    let checks = || record.checks.iter().map(|one| (&one.item, fresh(one)));
    checks().for_each(|(item, fresh)| *status.tally.entry(item.shown(fresh)).or_default() += 1);
    if view.checks {
        let shown = |(item, fresh): (&Item, _)| Item { status: item.shown(fresh), ..item.clone() };
        status.checks = checks().map(shown).collect();
        status.triggers = record.triggers.iter().map(|one| shown((one, watched))).collect();
    }
    status
}
