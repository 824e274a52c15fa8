//! Alerts on their way to the Oracle. No I/O.
//!
//! - A sighting stays here until the Oracle has it, so an outage delays alerts and loses none.
//! - Sightings of one key merge, so memory is bounded and a flood costs one write in a while.
//! - An alert resolves only after it has been clean for a time, so a flapping Check is one alert.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rimm_oracle::{AlertKey, Sighting};

use crate::config::Alerts;

const WRITE_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Entry {
    unwritten: Option<Sighting>,
    writing: bool,
    written_at: Option<Instant>,
    clean_since: Option<Instant>,
    /// Whether the Oracle has it open, for us to resolve.
    open: bool,
    /// Its node has gone to another daemon.
    forgotten: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Raise(Sighting),
    Resolve(AlertKey),
}

#[derive(Default)]
pub struct Desk {
    entries: BTreeMap<AlertKey, Entry>,
}

fn merge(earlier: Option<Sighting>, mut later: Sighting) -> Sighting {
    if let Some(earlier) = earlier {
        later.count += earlier.count;
        later.opened_at_ms = earlier.opened_at_ms;
    }
    later
}

impl Desk {
    /// Returns whether this is news.
    pub fn raise(&mut self, seen: Sighting) -> bool {
        let news = !self.entries.contains_key(&seen.key);
        let entry = self.entries.entry(seen.key.clone()).or_default();
        (entry.clean_since, entry.forgotten) = (None, false);
        entry.unwritten = Some(merge(entry.unwritten.take(), seen));
        news
    }

    pub fn clear(&mut self, key: &AlertKey, now: Instant) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.clean_since.get_or_insert(now);
        }
    }

    /// Takes on an alert that an earlier daemon left open.
    pub fn adopt(&mut self, key: AlertKey) {
        let entry = self.entries.entry(key).or_default();
        (entry.open, entry.forgotten) = (true, false);
    }

    /// Leaves a node's alerts to its next owner, once they are written.
    pub fn forget(&mut self, node: &str) {
        let entries = self.entries.range_mut(first_key(node)..);
        for (_, entry) in entries.take_while(|(key, _)| key.node == node) {
            (entry.clean_since, entry.forgotten) = (None, true);
        }
    }

    pub fn has_written(&self, node: &str) -> bool {
        let mut own = self.entries.range(first_key(node)..).take_while(|(key, _)| key.node == node);
        own.all(|(_, entry)| entry.unwritten.is_none() && !entry.writing)
    }

    /// Alerts of which the Oracle knows nothing yet.
    pub fn unrecorded(&self) -> impl Iterator<Item = &Sighting> {
        let new = self.entries.values().filter(|entry| !entry.open && entry.written_at.is_none());
        new.filter_map(|entry| entry.unwritten.as_ref())
    }

    /// What to write now. Each must come back through [`Desk::done`] before the next call.
    pub fn due(&mut self, now: Instant, timing: &Alerts, everything: bool) -> Vec<Write> {
        let pause = WRITE_EVERY.min(timing.repeat.0);
        let mut writes = Vec::new();
        self.entries.retain(|key, entry| {
            let rested = entry.written_at.is_none_or(|at| now >= at + pause);
            let ended =
                entry.clean_since.is_some_and(|since| now >= since + timing.resolve_after.0);
            if let Some(seen) = entry.unwritten.take_if(|_| rested || ended || everything) {
                entry.writing = true;
                writes.push(Write::Raise(seen));
            } else if ended && entry.open {
                writes.push(Write::Resolve(key.clone()));
            }
            entry.writing || entry.unwritten.is_some() || !rested || entry.open && !entry.forgotten
        });
        writes
    }

    pub fn done(&mut self, write: Write, succeeded: bool, now: Instant) {
        match write {
            Write::Raise(seen) => {
                let entry = self.entries.entry(seen.key.clone()).or_default();
                entry.writing = false;
                if succeeded {
                    (entry.written_at, entry.open) = (Some(now), seen.lasting);
                } else {
                    entry.unwritten = Some(match entry.unwritten.take() {
                        Some(later) => merge(Some(seen), later),
                        None => seen,
                    });
                }
            }
            Write::Resolve(key) if succeeded => {
                if let Some(seen) = self.entries.remove(&key).and_then(|entry| entry.unwritten) {
                    self.raise(seen);
                }
            }
            Write::Resolve(_) => {}
        }
    }
}

fn first_key(node: &str) -> AlertKey {
    AlertKey { node: node.into(), kind: String::new(), subject: String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alert::Kind;

    /// Flushes at `second`, and describes what was written.
    fn flush(desk: &mut Desk, start: Instant, second: u64, succeeds: bool) -> Vec<String> {
        let now = start + Duration::from_secs(second);
        let writes = desk.due(now, &Alerts::default(), false);
        let said = writes.iter().map(|write| match write {
            Write::Raise(seen) => format!("raise {}", seen.count),
            Write::Resolve(_) => "resolve".into(),
        });
        let said = said.collect();
        writes.into_iter().for_each(|write| desk.done(write, succeeds, now));
        said
    }

    #[test]
    fn a_flood_is_written_at_once_and_then_in_batches() {
        let (mut desk, start) = (Desk::default(), Instant::now());
        let mut writes = Vec::new();
        for second in 0..=20 {
            assert_eq!(desk.raise(Kind::Rejects.seen("a", "", "")), second == 0);
            writes.extend(flush(&mut desk, start, second, true));
        }
        assert_eq!(writes, ["raise 1", "raise 10", "raise 10"]);
        flush(&mut desk, start, 99, true);
        assert!(desk.entries.is_empty());
    }

    #[test]
    fn a_flapping_check_is_one_alert() {
        let (mut desk, start) = (Desk::default(), Instant::now());
        for second in (0..300).step_by(30) {
            desk.raise(Kind::Changed.seen("a", "p.c", ""));
            desk.clear(&Kind::Changed.key("a", "p.c"), start + Duration::from_secs(second));
            assert_eq!(flush(&mut desk, start, second + 29, true), ["raise 1"]);
        }
        assert_eq!(flush(&mut desk, start, 330, true), ["resolve"]);
        assert!(desk.entries.is_empty());
    }

    #[test]
    fn what_came_and_went_during_an_outage_is_still_recorded() {
        let (mut desk, start) = (Desk::default(), Instant::now());
        for second in 0..3 {
            desk.raise(Kind::Changed.seen("a", "p.c", ""));
            flush(&mut desk, start, second, false);
        }
        desk.clear(&Kind::Changed.key("a", "p.c"), start);
        assert!(!desk.has_written("a") && desk.has_written("b"));
        assert_eq!(desk.unrecorded().count(), 1);
        assert_eq!(flush(&mut desk, start, 500, true), ["raise 3"]);
        assert_eq!(flush(&mut desk, start, 501, true), ["resolve"]);
    }

    #[test]
    fn a_node_that_left_has_its_alerts_written_and_never_resolved() {
        let (mut desk, start) = (Desk::default(), Instant::now());
        desk.raise(Kind::Silence.seen("a", "", ""));
        desk.clear(&Kind::Silence.key("a", ""), start);
        desk.forget("a");
        assert_eq!(flush(&mut desk, start, 0, true), ["raise 1"]);
        assert!(flush(&mut desk, start, 500, true).is_empty() && desk.entries.is_empty());
    }
}
