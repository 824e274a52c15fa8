//! Lets a session's first measurements begin a few at a time.
//!
//! Every Check is due when a session starts. An open one holds memory, and a few fill the Bins
//! nearly as well as all of them would.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

/// So many are open at a time, or a 32nd of all the Checks if that is more.
const AT_ONCE: usize = 6;
/// After so many Bins in which none could begin, one does anyway.
const PATIENCE: u32 = 8;

pub struct Starting {
    /// The period of each Check that has not been asked for yet.
    periods: Vec<Option<Duration>>,
    /// The one that would be late soonest comes first.
    waiting: BTreeSet<(Duration, Reverse<i64>, usize)>,
    open: BTreeSet<usize>,
    refusals: u32,
}

impl Starting {
    pub fn new(periods: Vec<Option<Duration>>) -> Self {
        let periods = periods.into_iter().map(|period| period.or(Some(Duration::MAX))).collect();
        Self { periods, waiting: BTreeSet::new(), open: BTreeSet::new(), refusals: 0 }
    }

    /// Takes the Check if this is its first measurement, and says whether it did.
    pub fn holds_back(&mut self, check: usize, priority: i64) -> bool {
        let period = self.periods[check].take();
        self.waiting.extend(period.map(|period| (period, Reverse(priority), check)));
        period.is_some()
    }

    /// The Checks that may begin before the next Bin, with their priorities. Slow Checks cannot
    /// keep the rest from starting.
    pub fn release(&mut self) -> Vec<(usize, i64)> {
        let room = AT_ONCE.max(self.periods.len() / 32).saturating_sub(self.open.len());
        self.refusals = if room == 0 { (self.refusals + 1) % PATIENCE } else { 0 };
        let room = room.max(usize::from(self.refusals == 0));
        let next = std::iter::from_fn(|| self.waiting.pop_first()).take(room);
        let released = Vec::from_iter(next.map(|(_, priority, check)| (check, priority.0)));
        self.open.extend(released.iter().map(|(check, _)| check));
        released
    }

    pub fn finished(&mut self, check: usize) {
        self.open.remove(&check);
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortest_period_starts_first_and_none_waits_for_ever() {
        let mut periods = vec![Some(Duration::from_secs(60)); 50];
        (periods[0], periods[49]) = (None, Some(Duration::from_secs(5)));
        let mut starting = Starting::new(periods);
        assert!((0..50).all(|check| starting.holds_back(check, i64::from(check == 30))));
        let first = starting.release();
        assert_eq!((first.len(), &first[..3]), (AT_ONCE, &[(49, 0), (30, 1), (1, 0)][..]));
        first[..5].iter().for_each(|(check, _)| starting.finished(*check));
        assert_eq!(starting.release().len(), 5);
        let rest = Vec::from_iter((0..39 * PATIENCE).flat_map(|_| starting.release()));
        assert_eq!((rest.len(), rest[38], starting.waiting()), (39, (0, 0), 0));
        assert!(!starting.holds_back(49, 0));
    }
}
