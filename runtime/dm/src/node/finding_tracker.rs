//! Tells a new finding from a known one, and a transient that recurs from one that does not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rimm_bem::Finding;
use rimm_bundle::{Check, Judge};
use serde_json::{Value, json};

use crate::config::Transients;

/// A value that has differed from the one before this many times in a row is a moving one.
const MOVING: u32 = 3;
/// Of one measurement's transients, only so many are remembered.
const PLACES: usize = 64;
/// A walk with transients in more places than this met a busy kernel, which reuses addresses.
const CHURN: usize = 4;

pub fn digest(value: Value) -> u64 {
    u64::from_le_bytes(openssl::sha::sha256(value.to_string().as_bytes()).as_chunks().0[0])
}

fn place(found: &Finding) -> u64 {
    digest(json!([found.address, found.cpu, found.label, found.as_judged().owner]))
}

/// The ids of a Check's last findings: one for each place and the value there.
///
/// A value that differs at every measurement has one id for as long as it moves, so it floods
/// nobody and can be acknowledged. The value at which it comes to rest is new again.
#[derive(Default)]
pub struct FindingTracker {
    pub all: BTreeSet<u64>,
    /// For each place, its value and how many times in a row that has changed.
    places: BTreeMap<u64, (u64, u32)>,
}

impl FindingTracker {
    /// Also puts the new findings first, since an alert has room for only a few.
    pub fn take(&mut self, findings: &mut [Finding]) {
        let mut values = BTreeMap::<_, u64>::new();
        for found in findings.iter() {
            let value = digest(json!([found.found, found.expected, found.as_judged().message]));
            let sum = values.entry(place(found)).or_default();
            *sum = sum.wrapping_add(value);
        }
        let follow = |(place, value)| match self.places.get(&place) {
            Some(&(last, moves)) if last != value => (place, (value, MOVING.min(moves + 1))),
            _ => (place, (value, 0)),
        };
        self.places = values.into_iter().map(follow).collect();
        let id = |place: u64| {
            let (value, moves) = self.places[&place];
            digest(json!([place, (moves < MOVING).then_some(value)]))
        };
        findings.sort_by_cached_key(|found| self.all.contains(&id(place(found))));
        self.all = self.places.keys().copied().map(id).collect();
    }
}

/// The transients of a Check's last measurements. Most have none, and take no memory.
#[derive(Default)]
pub struct Recurrence {
    measurements: usize,
    /// The number and the places of each that had any, the oldest first.
    seen: VecDeque<(usize, BTreeSet<u64>)>,
}

pub struct Recurring {
    /// How many measurements had it, and of how many.
    pub times: usize,
    pub of: usize,
    /// The places that recur, if any one does.
    pub places: BTreeSet<u64>,
}

/// Whether a Check follows structures that a healthy kernel changes while they are being read.
/// Under load nearly every measurement of one has a transient, each at another place.
pub fn walks(check: &Check) -> bool {
    let compares =
        matches!(check.judge, Some(Judge::Expect { .. } | Judge::Baseline { grows: false, .. }));
    !compares || check.steps.iter().any(|step| step.each.is_some())
}

impl Recurrence {
    /// Adds one measurement, and says whether the rate is now past the limit.
    pub fn take(&mut self, found: &[Finding], walks: bool, rate: Transients) -> Option<Recurring> {
        let places: BTreeSet<_> = found.iter().take(PLACES).map(place).collect();
        self.measurements += 1;
        if !places.is_empty() && (!walks || places.len() <= CHURN) {
            self.seen.push_back((self.measurements, places));
        }
        self.seen.retain(|(number, _)| self.measurements - number < rate.within);
        let limit = if walks { rate.walks } else { rate.fixed };
        let mut counts = BTreeMap::<u64, usize>::new();
        self.seen
            .iter()
            .flat_map(|one| &one.1)
            .for_each(|place| *counts.entry(*place).or_default() += 1);
        counts.retain(|_, count| *count >= limit);
        let times = match walks {
            true => counts.values().copied().max()?,
            false => self.seen.len(),
        };
        let (of, places) = (self.measurements.min(rate.within), counts.into_keys().collect());
        (times >= limit).then_some(Recurring { times, of, places })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn finding(address: u64, value: u64) -> Finding {
        let (address, found) = (Some(address.to_string()), Some(value.to_string()));
        Finding { address, found, ..Finding::default() }
    }

    #[test]
    fn a_new_value_is_news_and_one_that_keeps_moving_is_not() {
        let (mut tracker, mut known) = (FindingTracker::default(), BTreeSet::new());
        let mut is_new = |value| {
            tracker.take(&mut [finding(1, value)]);
            known.insert(tracker.all.clone())
        };
        assert_eq!([1, 1, 2, 2].map(&mut is_new), [true, false, true, false]);
        assert_eq!((3..1000).filter(|value| is_new(*value)).count(), MOVING as usize);
        assert_eq!([999, 999].map(is_new), [true, false]);
    }

    #[test]
    fn a_new_finding_comes_before_the_known_ones() {
        let mut tracker = FindingTracker::default();
        tracker.take(&mut [finding(1, 1), finding(2, 1)]);
        let mut findings = [finding(1, 1), finding(2, 7)];
        tracker.take(&mut findings);
        assert_eq!(findings[0], finding(2, 7));
    }

    /// After how many measurements there is an alert.
    fn alerted(walks: bool, mut transient: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        let mut seen = Recurrence::default();
        (1..20_000).find(|&n| {
            let found = transient(n).map(|address| finding(address, 0));
            seen.take(found.as_slice(), walks, Transients::default()).is_some()
        })
    }

    #[test]
    fn a_busy_kernel_is_quiet_and_a_change_that_keeps_coming_back_is_not() {
        let mut rng = StdRng::seed_from_u64(1);
        // Processes that come and go, and a module that is loaded again and again at one address.
        assert_eq!(alerted(true, |_| Some(rng.random_range(0..50))), None);
        assert_eq!(alerted(true, |_| rng.random_bool(0.3).then_some(1)), None);
        assert_eq!(alerted(true, |n| (n % 4 != 0).then_some(1)), Some(37));
        assert_eq!(alerted(false, |n| (n % 8 == 0).then_some(n)), Some(40));
        let (mut seen, churn) = (Recurrence::default(), [1, 2, 3, 4, 5].map(|n| finding(n, 0)));
        assert!((0..99).all(|_| seen.take(&churn, true, Transients::default()).is_none()));
        assert_eq!(alerted(false, |n| (n % 10 == 0).then_some(1)), None);
    }
}
