//! Starts escalations, and shares them with other daemons through the Oracle.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rimm_error::Result;
use rimm_oracle::{Escalation, now_ms};

use super::Shared;
use crate::text::time;

/// For each row of the Oracle that has been read or written: its serial, and when it ends.
#[derive(Default)]
pub struct Known(Option<BTreeMap<(String, String), (i64, Instant)>>);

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
