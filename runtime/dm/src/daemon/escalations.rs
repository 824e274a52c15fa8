//! The escalations in force. Nodes follow this copy at once; other daemons, through the Oracle.

use std::collections::BTreeMap;
use std::time::Instant;

use rimm_oracle::{Escalation, now_ms};

/// When each ends, by node (empty for the fleet) and Check.
#[derive(Default)]
pub struct Escalations(BTreeMap<String, BTreeMap<String, Instant>>);

impl Escalations {
    /// Returns whether it is a new one. Prolonging one wakes no node.
    pub fn add(&mut self, node: &str, subject: &str, ends: Instant) -> bool {
        let own = self.0.entry(node.into()).or_default();
        let old = own.get(subject).copied();
        own.insert(subject.into(), old.map_or(ends, |old| old.max(ends)));
        old.is_none()
    }

    pub fn covers(&self, node: &str, subject: &str) -> bool {
        ["", node].iter().any(|node| self.0.get(*node).is_some_and(|own| own.contains_key(subject)))
    }

    pub fn list(&self) -> Vec<(Escalation, Instant)> {
        let each = self.0.iter().flat_map(|(node, own)| own.iter().map(move |one| (node, one)));
        each.map(|(node, (subject, &ends))| {
            let for_ms = ends.saturating_duration_since(Instant::now()).as_millis() as i64;
            let (node, subject, ends_at_ms) = (node.clone(), subject.clone(), now_ms() + for_ms);
            (Escalation { node, subject, ends_at_ms, for_ms, serial: rand::random() }, ends)
        })
        .collect()
    }

    /// Ends those whose time is up, and returns whether there were any.
    pub fn expire(&mut self, now: Instant) -> bool {
        let mut any = false;
        self.0.retain(|_, own| {
            any |= own.extract_if(.., |_, ends| *ends <= now).count() > 0;
            !own.is_empty()
        });
        any
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_escalation_is_never_shortened() {
        let (mut all, now) = (Escalations::default(), Instant::now());
        let after = |seconds| now + Duration::from_secs(seconds);
        assert!(all.add("", "p.c", after(60)) && !all.add("", "p.c", after(1)));
        assert!(!all.expire(after(59)) && all.covers("a", "p.c"));
        assert!(all.expire(after(60)) && !all.covers("a", "p.c"));
    }
}
