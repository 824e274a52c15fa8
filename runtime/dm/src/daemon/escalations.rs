//! The escalations in force. Nodes follow this copy at once; other daemons, through the Oracle.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rimm_oracle::{Escalation, now_ms};
use rimm_wire::Result;

use super::Shared;
use crate::text::time;

/// When each ends, by node (empty for the fleet) and Check.
#[derive(Default)]
pub struct Escalations(BTreeMap<String, BTreeMap<String, Instant>>);

/// For each row of the Oracle that has been read or written: its serial, and when it ends.
#[derive(Default)]
pub struct Known(Option<BTreeMap<(String, String), (i64, Instant)>>);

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

/// Merges ours with the Oracle's.
pub async fn exchange(shared: &Shared, known: &mut Known) -> Result<()> {
    let (stored, now) = (shared.oracle.escalations().await?, Instant::now());
    let before = known.0.take();
    let known = known.0.insert(BTreeMap::new());
    let key = |one: &Escalation| (one.node.clone(), one.subject.clone());
    for one in &stored {
        // Only the wall clock can say how much of its time passed before this daemon started.
        let passed_ms = if before.is_none() { now_ms() - (one.ends_at_ms - one.for_ms) } else { 0 };
        let left = Duration::from_millis((one.for_ms - passed_ms.max(0)).max(0) as u64);
        let same = before.iter().flat_map(|all| all.get(&key(one))).find(|(n, _)| *n == one.serial);
        let ends = same.map_or(now + left, |(_, ends)| *ends);
        known.insert(key(one), (one.serial, ends));
        if ends > now {
            shared.escalations.send_if_modified(|all| all.add(&one.node, &one.subject, ends));
        }
    }
    for one in &stored {
        if known[&key(one)].1 <= now {
            shared.oracle.end_escalation(one).await?;
        }
    }
    let ours = shared.escalations.borrow().list();
    for (one, ends) in ours.into_iter().filter(|(one, _)| one.for_ms > 0) {
        let stored = known.get(&key(&one)).map(|(_, ends)| *ends);
        if stored.is_none_or(|stored| stored < ends) {
            shared.oracle.escalate(&one).await?;
            known.insert(key(&one), (one.serial, ends));
        }
    }
    Ok(())
}

/// Starts or prolongs an escalation that one of our own nodes calls for.
pub fn start(shared: &Shared, node: &str, subject: &str, length: Duration) {
    if shared.escalations.send_if_modified(|all| all.add(node, subject, Instant::now() + length)) {
        let place = if node.is_empty() { "every node" } else { node };
        let until = time(now_ms() + length.as_millis() as i64);
        shared.audit("escalation", subject, &format!("threat budget on {place} until {until}"));
    }
}

#[cfg(test)]
mod tests {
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
