//! Gathers the daemon's [`Status`] from memory.

use std::time::Instant;

use rimm_oracle::now_ms;
use serde::Deserialize;

use super::Shared;
use crate::node::CheckState;
use crate::status::{Item, NodeState, NodeStatus, STALE, Status};
use crate::system::lock;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    /// Only this node.
    pub node: Option<String>,
    /// Only the nodes whose name or group has this in it.
    pub filter: String,
    pub limit: Option<usize>,
    /// List each node's Checks and triggers.
    pub checks: bool,
}

impl Shared {
    pub fn status(&self, view: &View) -> Status {
        let (loaded, now) = (self.loaded(), Instant::now());
        let mut status = Status { daemon: self.id.clone(), now_ms: now_ms(), ..Status::default() };
        status.problems = lock(&self.problems).clone();
        status.unrecorded_alerts = lock(&self.alert_queue).unrecorded().count();
        status.escalations =
            self.escalations.borrow().list().into_iter().map(|(one, _)| one).collect();
        let own = lock(&self.nodes).clone();
        let fleet = lock(&self.fleet);
        (status.open_alerts, status.outbox) =
            (fleet.open_alerts.values().sum(), fleet.outbox.clone());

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
            let open = fleet.open_alerts.get(name).copied().unwrap_or(0);
            if view.node.as_ref().is_none_or(|node| node == name)
                && (name.contains(&view.filter) || spec.group.name.contains(&view.filter))
            {
                shown.push((open == 0, state, name, &spec.group.name, owner, open));
            }
        }
        shown.sort();
        for (_, state, name, group, owner, open_alerts) in
            shown.into_iter().take(view.limit.unwrap_or(usize::MAX))
        {
            let mut node = own.get(name).map(|node| lock(&node.status).clone()).unwrap_or_default();
            let watched = state == NodeState::Watching;
            let shown = |item: &Item, fresh: bool| match &*item.status {
                "unchanged" | "clear" | "baselined" if !fresh => {
                    Item { status: STALE.into(), ..item.clone() }
                }
                _ => item.clone(),
            };
            if let Some(record) = own.get(name).map(|node| lock(&node.record)) {
                let fresh = |check_state: &CheckState| {
                    check_state.staleness(&loaded.config.alerts, now).is_none()
                };
                let checks = record.checks.iter();
                node.checks = checks.map(|one| shown(&one.item, watched && fresh(one))).collect();
                node.triggers = record.triggers.iter().map(|one| shown(one, watched)).collect();
            }
            for check in &node.checks {
                *node.tally.entry(check.status.clone()).or_default() += 1;
            }
            if !view.checks {
                (node.checks, node.triggers) = (Vec::new(), Vec::new());
            }
            let (name, group, owner) = (name.clone(), group.clone(), owner.into());
            status.nodes.push(NodeStatus { name, group, owner, state, open_alerts, ..node });
        }
        status
    }
}
