//! The queue of alerts that wait to be written to the Oracle. No I/O, and no wall clock.
//!
//! - What happens to an alert is queued here in order, so an outage delays it and loses nothing.
//! - Occurrences of one key merge, so memory is bounded and a flood costs one write in a while.
//! - An alert resolves only after it has been clean for a time, so a flapping Check is one alert.
//! - New findings are announced at once the first time, and then at growing gaps. None is dropped.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rimm_oracle::{AlertKey, ComparedWith, Occurrence, Pacing, RaiseOutcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Alerts;

pub const FINDINGS_IN_AN_ALERT: usize = 20;
const WRITE_EVERY: Duration = Duration::from_secs(10);
const NEW_FINDINGS_EVERY: Duration = Duration::from_secs(1);
/// With this many steps waiting, an alert that comes and goes is kept as one.
const MAX_STEPS: usize = 64;
const MAX_FINDING_IDS: usize = 4096;
const MAX_MATCHES: usize = 8;

/// One change to an alert. An occurrence's own JSON leaves out its findings' ids and what it is against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Raise(#[serde(with = "whole")] Occurrence),
    Resolve(AlertKey, Vec<ComparedWith>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    pub change: Change,
    pub pacing: Pacing,
    /// When it last happened.
    pub at: Instant,
    sequence: u64,
    /// The Oracle has no alert for it yet.
    opens: bool,
    /// It has findings that no earlier occurrence had.
    fresh: bool,
    /// It was sent, and may have arrived, so it must stay as it is.
    tried: bool,
}

#[derive(Default)]
struct Entry {
    steps: VecDeque<Write>,
    /// Whether it is open, for us to resolve, once the steps are written.
    open: bool,
    finding_ids: BTreeSet<u64>,
    /// When it resolves, and what has matched since it was last seen.
    clean: Option<(Instant, Vec<ComparedWith>)>,
    written_at: Option<Instant>,
    told_at: Option<Instant>,
    growth_gap: Duration,
    /// Its node has gone to another daemon.
    forgotten: bool,
}

#[derive(Default)]
pub struct AlertQueue {
    entries: BTreeMap<AlertKey, Entry>,
    /// The nodes whose open alerts have been read from the Oracle.
    loaded_nodes: BTreeSet<String>,
    sequence: u64,
}

impl Change {
    pub fn key(&self) -> &AlertKey {
        match self {
            Self::Raise(seen) => &seen.key,
            Self::Resolve(key, _) => key,
        }
    }

    fn occurrence(&self) -> Option<&Occurrence> {
        match self {
            Self::Raise(seen) => Some(seen),
            Self::Resolve(..) => None,
        }
    }
}

impl Write {
    fn new(change: Change, at: Instant, sequence: &mut u64) -> Self {
        *sequence += 1;
        let pacing = Pacing { token: rand::random(), ..Pacing::default() };
        Self { change, pacing, at, sequence: *sequence, opens: false, fresh: false, tried: false }
    }

    /// Takes in a later occurrence, if both are occurrences. Findings that have gone since are kept.
    fn absorb(&mut self, later: &Self) -> bool {
        let (Change::Raise(old), Change::Raise(new)) = (&mut self.change, &later.change) else {
            return false;
        };
        let mut new = new.clone();
        (new.count, new.opened_at_ms) = (old.count + new.count, old.opened_at_ms);
        new.against = old.against.clone().into_iter().chain(new.against).collect();
        if !old.finding_ids.is_subset(&new.finding_ids) {
            if let (Some(Value::Array(gone)), Some(Value::Array(kept))) =
                (old.detail.get_mut("findings"), new.detail.get_mut("findings"))
            {
                gone.retain(|finding| !kept.contains(finding));
                gone.truncate(FINDINGS_IN_AN_ALERT / 2);
                kept.truncate(FINDINGS_IN_AN_ALERT - gone.len());
                kept.append(gone);
            }
            new.finding_ids.extend(old.finding_ids.iter().take(MAX_FINDING_IDS));
        }
        (*old, self.at, self.fresh) = (new, later.at, self.fresh || later.fresh);
        true
    }
}

impl Entry {
    /// Queues the end of an alert that has been clean for long enough.
    fn settle(&mut self, key: &AlertKey, now: Instant, sequence: &mut u64) {
        if let Some((_, matches)) = self.clean.take_if(|(ends, _)| self.open && now >= *ends) {
            self.steps.push_back(Write::new(Change::Resolve(key.clone(), matches), now, sequence));
            (self.open, self.finding_ids) = (false, BTreeSet::new());
        }
    }

    /// The next write, if it is due.
    fn offer(&mut self, now: Instant, timing: &Alerts, everything: bool) -> Option<Write> {
        let since = |at: Option<Instant>, gap| at.is_none_or(|at| now >= at + gap);
        let ending = everything || self.steps.iter().any(|step| step.change.occurrence().is_none());
        let next = self.steps.front_mut()?;
        let pause = if next.fresh { NEW_FINDINGS_EVERY } else { WRITE_EVERY }.min(timing.repeat.0);
        if !(ending || next.opens || next.tried || since(self.written_at, pause)) {
            return None;
        }
        let is_event = next.change.occurrence().is_some_and(|seen| !seen.lasting);
        next.pacing.grow = ending || since(self.told_at, self.growth_gap);
        next.pacing.repeat = self.told_at.map_or(is_event, |at| now >= at + timing.repeat.0);
        next.tried = true;
        Some(next.clone())
    }
}

impl AlertQueue {
    /// Returns whether this is new: a new alert, or new findings.
    pub fn raise(&mut self, seen: Occurrence, now: Instant) -> bool {
        let entry = self.entries.entry(seen.key.clone()).or_default();
        entry.settle(&seen.key, now, &mut self.sequence);
        if entry.steps.len() >= MAX_STEPS && !entry.open && seen.lasting {
            entry.steps.pop_back();
            entry.open = true;
        }
        let known = entry.written_at.is_some() || !entry.steps.is_empty();
        let opens = if seen.lasting { !entry.open } else { !known };
        let fresh = !seen.finding_ids.is_subset(&entry.finding_ids);
        if entry.finding_ids.len() > MAX_FINDING_IDS {
            entry.finding_ids.clear();
        }
        entry.finding_ids.extend(&seen.finding_ids);
        (entry.open, entry.clean, entry.forgotten) = (seen.lasting, None, false);
        let step =
            Write { opens, fresh, ..Write::new(Change::Raise(seen), now, &mut self.sequence) };
        if !entry.steps.back_mut().is_some_and(|last| !last.tried && last.absorb(&step)) {
            entry.steps.push_back(step);
        }
        opens || fresh
    }

    /// The cause has ended, in a match with `against`. The alert resolves at `ends`, unless it is
    /// seen again.
    pub fn clear(&mut self, key: AlertKey, against: &ComparedWith, ends: Instant) {
        let entry = match self.loaded_nodes.contains(&key.node) {
            true => self.entries.get_mut(&key),
            false => Some(self.entries.entry(key).or_default()),
        };
        let Some(entry) = entry else { return };
        let (_, matches) = entry.clean.get_or_insert((ends, Vec::new()));
        if matches.len() < MAX_MATCHES && !matches.contains(against) {
            matches.push(against.clone());
        }
    }

    /// Whether this open alert resolves if things stay as they are.
    pub fn is_clearing(&self, seen: &Occurrence) -> bool {
        let clean = self.entries.get(&seen.key).and_then(|entry| entry.clean.as_ref());
        clean.is_some_and(|(_, matches)| seen.is_ended_by(matches))
    }

    pub fn has_loaded(&self, node: &str) -> bool {
        self.loaded_nodes.contains(node)
    }

    /// Takes on the alerts that the Oracle has open on these nodes, so that they can resolve.
    pub fn adopt(&mut self, nodes: BTreeSet<String>, open: Vec<AlertKey>) {
        for key in open.into_iter().filter(|key| nodes.contains(&key.node)) {
            let entry = self.entries.entry(key).or_default();
            entry.open |= entry.steps.is_empty();
            entry.forgotten = false;
        }
        self.loaded_nodes = nodes;
    }

    /// Leaves a node's alerts to its next owner, once they are written.
    pub fn forget(&mut self, node: &str) {
        self.loaded_nodes.remove(node);
        let entries = self.entries.range_mut(first_key(node)..);
        for (_, entry) in entries.take_while(|(key, _)| key.node == node) {
            (entry.clean, entry.forgotten) = (None, true);
        }
    }

    /// Whether the Oracle has all of a node's events.
    pub fn has_written_events(&self, node: &str) -> bool {
        let own = self.entries.range(first_key(node)..).take_while(|(key, _)| key.node == node);
        let mut steps = own.flat_map(|(_, entry)| &entry.steps);
        steps.all(|step| step.change.occurrence().is_none_or(|seen| seen.lasting))
    }

    /// Alerts of which the Oracle knows nothing yet.
    pub fn unrecorded(&self) -> impl Iterator<Item = &Occurrence> {
        let steps = self.entries.values().flat_map(|entry| &entry.steps);
        steps.filter(|step| step.opens).filter_map(|step| step.change.occurrence())
    }

    /// All that waits, in order, for a later daemon's [`AlertQueue::resume`].
    pub fn unwritten(&self) -> Vec<Change> {
        let mut steps: Vec<_> = self.entries.values().flat_map(|entry| &entry.steps).collect();
        steps.sort_by_key(|step| step.sequence);
        steps.into_iter().map(|step| step.change.clone()).collect()
    }

    pub fn resume(&mut self, change: Change, now: Instant) {
        match change {
            Change::Raise(seen) => drop(self.raise(seen, now)),
            Change::Resolve(key, matches) => {
                let entry = self.entries.entry(key.clone()).or_default();
                (entry.open, entry.clean) = (true, Some((now, matches)));
                entry.settle(&key, now, &mut self.sequence);
            }
        }
    }

    /// What to write now, in order. Each is offered again until [`AlertQueue::done`] has it.
    pub fn due(&mut self, now: Instant, timing: &Alerts, everything: bool) -> Vec<Write> {
        let mut writes = Vec::new();
        self.entries.retain(|key, entry| {
            entry.settle(key, now, &mut self.sequence);
            writes.extend(entry.offer(now, timing, everything));
            let paced = entry.told_at.is_some_and(|at| now < at + timing.repeat.0);
            let awaited = entry.clean.is_some() && !self.loaded_nodes.contains(&key.node);
            !entry.steps.is_empty() || !entry.forgotten && (entry.open || paced || awaited)
        });
        writes.sort_by_key(|write| write.sequence);
        writes
    }

    /// The Oracle has this key's next write. A resolution has no outcome.
    pub fn done(
        &mut self,
        key: &AlertKey,
        raised: Option<RaiseOutcome>,
        timing: &Alerts,
        now: Instant,
    ) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let Some(Write { change, at, .. }) = entry.steps.pop_front() else { return };
        entry.written_at = Some(now);
        entry.told_at.get_or_insert(now);
        match (raised, change) {
            (Some(RaiseOutcome::Opened), _) => {
                (entry.told_at, entry.growth_gap) = (Some(now), Duration::ZERO)
            }
            (Some(RaiseOutcome::Repeated), _) => entry.told_at = Some(now),
            (Some(RaiseOutcome::Grew), _) => {
                let (least, most) = (timing.repeat.0 / 360, timing.repeat.0 / 10);
                entry.growth_gap = (entry.growth_gap * 2).clamp(least, most);
                entry.told_at = Some(now);
            }
            (Some(RaiseOutcome::Withheld), Change::Raise(seen)) => {
                let again = Change::Raise(Occurrence { count: 0, ..seen });
                let mut again = Write::new(again, at, &mut self.sequence);
                if entry.steps.front().is_some_and(|next| again.absorb(next)) {
                    entry.steps.pop_front();
                }
                entry.steps.push_front(again);
            }
            _ => {}
        }
    }
}

fn first_key(node: &str) -> AlertKey {
    AlertKey { node: node.into(), kind: String::new(), subject: String::new() }
}

mod whole {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Occurrence;

    pub fn serialize<S: Serializer>(seen: &Occurrence, to: S) -> Result<S::Ok, S::Error> {
        (seen, &seen.finding_ids, &seen.against).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Occurrence, D::Error> {
        let (seen, finding_ids, against) = Deserialize::deserialize(from)?;
        Ok(Occurrence { finding_ids, against, ..seen })
    }
}
