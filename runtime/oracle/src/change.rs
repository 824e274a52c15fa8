//! A change to a baseline. The same code applies it in memory and then on disk.

use crate::{Baseline, BaselineKey, Values, now_ms};

#[derive(Debug, Clone)]
pub struct Change {
    pub key: BaselineKey,
    /// The values that the measurement was judged by. If the baseline has others by now, the change
    /// is void: an operator, or another node, was first.
    pub was: Option<Values>,
    /// The values to keep. None leaves a baseline that waits for an operator.
    pub values: Option<Values>,
    /// What was measured, if it differs from those.
    pub observed: Option<Values>,
    /// What the audit log calls it. It is also the origin of a baseline that had no values.
    pub event: Option<&'static str>,
}

impl Change {
    pub const FIRST_SEEN: &str = "first seen";

    /// Sets or clears what waits to be accepted, and nothing else.
    pub fn observing(baseline: &Baseline, observed: Option<Values>) -> Self {
        let (key, was) = (baseline.key.clone(), baseline.trusted().cloned());
        Self { key, values: was.clone(), was, observed, event: None }
    }

    /// The baseline after this change, unless it is void. Applying it twice is applying it once.
    pub(crate) fn apply(&self, old: Option<&Baseline>) -> Option<Baseline> {
        let current = old.and_then(Baseline::trusted);
        let lost = old.is_some_and(|old| old.origin == Baseline::LOST);
        let mut new = match old {
            Some(old) if current == self.values.as_ref() => old.clone(),
            _ if lost || current != self.was.as_ref() => return None,
            Some(old) if current.is_some() => {
                Baseline { values: self.values.clone()?, ..old.clone() }
            }
            _ => {
                let values = self.values.clone().unwrap_or_default();
                Baseline::new(self.key.clone(), values, self.event?, "rimmd")
            }
        };
        if new.observed.as_ref().map(|(values, _)| values) != self.observed.as_ref() {
            new.observed = self.observed.clone().map(|values| (values, now_ms()));
        }
        Some(new)
    }

    /// Takes in the change that follows this one, so that an outage cannot fill the queue.
    pub(crate) fn absorb(&mut self, next: Self) {
        if self.event.is_none() || self.values.is_none() {
            self.event = next.event.or(self.event);
        }
        (self.values, self.observed) = (next.values, next.observed);
    }
}
