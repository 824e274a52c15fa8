//! The queue of Tasks.
//!
//! Aging raises every waiting Task by one for each Bin. That keeps their order, so the queue
//! instead ranks each newcomer lower by the number of Bins so far, and never visits the rest.

use serde::{Deserialize, Serialize};

use crate::tree::Tree;

/// With everything off, the queue is first come, first served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Serve higher priorities first.
    pub priority: bool,
    /// When the next Task does not fit, take the best one that does.
    pub backfill: bool,
    /// Raise each waiting Task's priority by one for each Bin.
    pub aging: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { priority: true, backfill: true, aging: true }
    }
}

/// A Bin's first Task goes in whatever it costs, so that no Task waits for ever.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BinLimits {
    /// The Bin closes once it holds this much work.
    pub target_ns: u64,
    /// No further Task may take the Bin past this.
    pub max_ns: u64,
    pub max_tasks: usize,
}

/// Waiting Tasks. Adding or taking one costs O(log n).
pub struct Queue<T> {
    /// Each item is kept with its rank by priority, in case the policy changes.
    tree: Tree<(i64, T)>,
    policy: Policy,
    agings: i64,
    arrivals: u64,
    len: usize,
    waiting_ns: u128,
}

impl<T> Queue<T> {
    pub fn new(policy: Policy) -> Self {
        Self { tree: Tree::new(), policy, agings: 0, arrivals: 0, len: 0, waiting_ns: 0 }
    }

    /// Applies to the Tasks that already wait, too.
    pub fn set_policy(&mut self, policy: Policy) {
        if policy.priority != self.policy.priority {
            let mut old = std::mem::replace(&mut self.tree, Tree::new());
            while let Some(((_, arrival), cost, entry)) = old.take_first_within(u64::MAX) {
                self.tree.insert((if policy.priority { entry.0 } else { 0 }, arrival), cost, entry);
            }
        }
        self.policy = policy;
    }

    /// Higher priorities go first; equal ones keep their order.
    pub fn push(&mut self, item: T, priority: i64, cost_ns: u64) {
        let rank = self.agings.saturating_sub(priority);
        let key = (if self.policy.priority { rank } else { 0 }, self.arrivals);
        self.tree.insert(key, cost_ns, (rank, item));
        self.arrivals += 1;
        self.len += 1;
        self.waiting_ns += u128::from(cost_ns);
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The cost of all that waits.
    pub fn waiting_ns(&self) -> u64 {
        self.waiting_ns.try_into().unwrap_or(u64::MAX)
    }

    /// Takes the Tasks of one Bin, and ages the rest. Never empty while work waits.
    pub fn fill(&mut self, limits: BinLimits) -> Vec<T> {
        let mut bin = Vec::new();
        let (mut work, mut room) = (0u64, u64::MAX);
        while let Some((_, cost, (_, item))) = self.tree.take_first_within(room) {
            bin.push(item);
            self.len -= 1;
            self.waiting_ns -= u128::from(cost);
            work += cost;
            room = limits.max_ns.saturating_sub(work);
            let full = work >= limits.target_ns || bin.len() >= limits.max_tasks;
            if full || !self.policy.backfill && self.tree.first_cost() > Some(room) {
                break;
            }
        }
        self.agings += i64::from(self.policy.aging);
        bin
    }
}
