//! Decides when something that is measured again and again is clean, wrong or unknown. No I/O.
//!
//! - Only a whole measurement with nothing wrong in it gives [`Verdict::Clean`].
//! - A mismatch that stays is [`Verdict::Lasting`]. One that is in every measurement, wherever it
//!   is, is [`Verdict::Moving`].
//! - Mismatches that move while the kernel changes what they are judged against may be a race. They
//!   are never a finding, and never clean.
//! - A kernel that runs is given time to finish what it has begun. Once it has been seen at such
//!   work, a mismatch must stay for longer, since the work may leave one behind for a while.
//! - A spoilt measurement can confirm a mismatch, and cannot clear one.
//! - There is always a verdict in the end.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

/// A mismatch has stayed once this many measurements in a row have shown it.
const CONFIRMATIONS: u32 = 3;
/// On a kernel that is at work on what is measured, `settle` and `time` are this many times longer.
const WHEN_BUSY: u32 = 4;
/// Measurements that only fail are given the patience divided by this. A structure is in mid-update
/// for no longer than a CPU is kept from finishing the update.
const FAILING: u32 = 30;

/// What one measurement showed.
#[derive(Debug, Clone)]
pub enum Observation<K> {
    Clean,
    /// Each key names a mismatch, so that it is known when it comes again. One with no key can
    /// only be found [`Verdict::Moving`]. `whole` is false if a part went unmeasured, and `raced`
    /// is true if what it was judged against has been changing.
    Wrong {
        keys: Vec<K>,
        whole: bool,
        raced: bool,
    },
    /// Nothing is wrong, but something is under way that could hide it.
    Pending,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict<K: Eq + Hash> {
    Clean,
    Lasting(HashSet<K>),
    Moving,
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How long a mismatch must stay.
    pub settle: Duration,
    /// A mismatch that moves, or a measurement that stays unclear, gets this many tries and this
    /// much time. Measurements that only fail get the tries alone.
    pub tries: u32,
    pub time: Duration,
    /// How long a race is waited out. It is zero for memory in which no kernel runs.
    pub patience: Duration,
}

/// Measurements in a row, and when the first of them ended.
#[derive(Debug, Clone, Copy)]
struct Streak {
    count: u32,
    since: Instant,
}

impl Streak {
    fn longer(streak: Option<Self>, during: &Range<Instant>) -> Self {
        let Self { count, since } = streak.unwrap_or(Self { count: 0, since: during.end });
        Self { count: count.saturating_add(1), since }
    }

    /// Time counts up to the start of the latest measurement, which may have seen it at once.
    fn reaches(&self, count: u32, time: Duration, during: &Range<Instant>) -> bool {
        self.count >= count && during.start.saturating_duration_since(self.since) >= time
    }
}

pub struct Confirmation<K> {
    all: Option<Streak>,
    wrong: Option<Streak>,
    failing: Option<Streak>,
    /// The kernel has been seen at work on what is measured, or on what that is judged against.
    busy: bool,
    keys: HashMap<K, Streak>,
}

impl<K> Default for Confirmation<K> {
    fn default() -> Self {
        Self { all: None, wrong: None, failing: None, busy: false, keys: HashMap::new() }
    }
}

impl<K: Eq + Hash + Clone> Confirmation<K> {
    /// Takes the measurement that was made `during` this time. None asks for another.
    pub fn observe(
        &mut self,
        observation: Observation<K>,
        during: Range<Instant>,
        limits: Limits,
    ) -> Option<Verdict<K>> {
        let all = *self.all.insert(Streak::longer(self.all, &during));
        self.failing = matches!(observation, Observation::Failed)
            .then(|| Streak::longer(self.failing, &during));
        self.busy |= !limits.patience.is_zero()
            && matches!(observation, Observation::Pending | Observation::Wrong { raced: true, .. });
        let Limits { settle, tries, time, patience } = limits;
        let (confirmations, settle, time) = match self.busy {
            true => (tries, settle * WHEN_BUSY, time * WHEN_BUSY),
            false => (CONFIRMATIONS, settle, time),
        };
        match observation {
            Observation::Clean => return Some(Verdict::Clean),
            Observation::Wrong { keys, whole, raced } => {
                let stayed = |streak: Streak| streak.reaches(confirmations, settle, &during);
                let lasting = self.lasting(keys.into_iter().collect(), whole, &during, stayed);
                if !lasting.is_empty() {
                    return Some(Verdict::Lasting(lasting));
                }
                if !raced {
                    let wrong = self.wrong.insert(Streak::longer(self.wrong, &during));
                    let moving = wrong.reaches(tries, time, &during);
                    return moving.then_some(Verdict::Moving);
                }
            }
            Observation::Pending => self.keys.clear(),
            Observation::Failed => {}
        }
        self.wrong = None;
        let spent = all.reaches(tries, time.max(patience), &during);
        let failed = self.failing.is_some_and(|f| f.reaches(tries, patience / FAILING, &during));
        (spent || failed).then_some(Verdict::Unknown)
    }

    fn lasting(
        &mut self,
        mut keys: HashSet<K>,
        whole: bool,
        during: &Range<Instant>,
        stayed: impl Fn(Streak) -> bool,
    ) -> HashSet<K> {
        self.keys.retain(|key, _| !whole || keys.contains(key));
        keys.retain(|key| {
            let streak = Streak::longer(self.keys.get(key).copied(), during);
            self.keys.insert(key.clone(), streak);
            stayed(streak)
        });
        keys
    }
}
