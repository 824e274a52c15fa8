//! The escalations in force. Nodes follow this copy at once; other daemons, through the Oracle.

use std::collections::BTreeMap;

use rimm_oracle::{Escalation, now_ms};
use rimm_wire::Result;

use super::Shared;
use crate::text::time;

/// When each ends, by node (empty for the fleet) and Check.
#[derive(Default)]
pub struct Escalations(BTreeMap<String, BTreeMap<String, i64>>);

impl Escalations {
    /// Returns whether it is a new one. Prolonging one wakes no node.
    pub fn add(&mut self, node: &str, subject: &str, ends_at_ms: i64) -> bool {
        let ends = self.0.entry(node.into()).or_default().entry(subject.into()).or_default();
        std::mem::replace(ends, ends_at_ms.max(*ends)) == 0
    }

    pub fn covers(&self, node: &str, subject: &str) -> bool {
        ["", node].iter().any(|node| self.0.get(*node).is_some_and(|own| own.contains_key(subject)))
    }

    pub fn list(&self) -> Vec<Escalation> {
        let each = self.0.iter().flat_map(|(node, own)| own.iter().map(move |one| (node, one)));
        each.map(|(node, (subject, &ends_at_ms))| Escalation {
            node: node.clone(),
            subject: subject.clone(),
            ends_at_ms,
        })
        .collect()
    }

    fn expire(&mut self, now_ms: i64) -> bool {
        let before = self.list().len();
        self.0.retain(|_, own| {
            own.retain(|_, ends_at_ms| *ends_at_ms > now_ms);
            !own.is_empty()
        });
        self.list().len() != before
    }
}

/// Ends those whose time is up, and merges ours with the Oracle's.
pub async fn exchange(shared: &Shared) -> Result<()> {
    shared.escalations.send_if_modified(|all| all.expire(now_ms()));
    let stored = shared.oracle.escalations().await?;
    shared.escalations.send_if_modified(|all| {
        stored.iter().filter(|one| all.add(&one.node, &one.subject, one.ends_at_ms)).count() > 0
    });
    let stored: BTreeMap<_, _> =
        stored.into_iter().map(|one| ((one.node, one.subject), one.ends_at_ms)).collect();
    let ours = shared.escalations.borrow().list();
    for one in ours.into_iter().filter(|one| one.ends_at_ms > now_ms()) {
        let known = stored.get(&(one.node.clone(), one.subject.clone()));
        if known != Some(&one.ends_at_ms) {
            shared.oracle.escalate(&one).await?;
        }
        if known.is_none() {
            let place = if one.node.is_empty() { "every node" } else { &one.node };
            let detail = format!("threat budget on {place} until {}", time(one.ends_at_ms));
            shared.audit("escalation", &one.subject, &detail).await;
        }
    }
    Ok(())
}
