//! What one node should measure next, and what its triggers conclude. No I/O, and no clock.
//!
//! A Check is outstanding at most once, however many schedules and triggers ask for it, so a
//! slow node falls behind its schedule and never piles up work.

mod starting;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rimm_bem::{CheckReport, CheckStatus};
use rimm_scheduler::{BinLimits, Policy, Queue, random_gap};

use self::starting::Starting;
use crate::config::{ConfiguredBundle, Rule};
use crate::scan::{TriggerReport, conclude};
use crate::trigger::TriggerStatus;

/// Added to an escalated Check's priority. Aging makes that up in as many Bins.
const ESCALATED: i64 = 200;
/// The most that is added for a short period.
const MAX_HEAD_START: i64 = 100;

/// The state of a Check or a trigger. Triggers are numbered after the Checks.
#[derive(Default, Clone)]
struct Slot {
    due: Option<Instant>,
    asked_at: Option<Instant>,
    /// When an earlier session asked for it in vain.
    owed_since: Option<Instant>,
    /// Whether the outstanding request has been counted as a miss.
    missed: bool,
    late_since: Option<Instant>,
    changed: bool,
    troubled: bool,
    escalated: bool,
    /// It was slow in spite of its head start, and so goes without for one measurement.
    yields: bool,
}

pub struct Schedule {
    configured: Arc<ConfiguredBundle>,
    recheck: Duration,
    slots: Vec<Slot>,
    due_times: BTreeSet<(Instant, usize)>,
    /// Checks that are due, which the BEM has had no room for yet.
    held: Queue<(usize, i64)>,
    starting: Starting,
    head_starts: Vec<i64>,
    /// What each trigger under evaluation has learnt so far.
    evaluating: BTreeMap<usize, BTreeMap<usize, CheckReport>>,
    concluded: Vec<(usize, TriggerReport)>,
    rng: StdRng,
    /// Each Check or trigger that took longer than its period, since these were last taken.
    pub misses: Vec<usize>,
}

impl Schedule {
    /// Everything is due at once, on-demand Checks too: a baseline first taken under attack
    /// would be worthless.
    pub fn new(configured: Arc<ConfiguredBundle>, recheck: Duration, now: Instant) -> Self {
        let periods = configured.periods();
        let mut schedule = Self {
            slots: vec![Slot::default(); configured.checks.len() + configured.triggers.len()],
            head_starts: head_starts(&periods),
            starting: Starting::new(periods),
            configured,
            recheck,
            due_times: BTreeSet::new(),
            held: Queue::new(Policy::default()),
            evaluating: BTreeMap::new(),
            concluded: Vec::new(),
            rng: StdRng::from_rng(&mut rand::rng()),
            misses: Vec::new(),
        };
        (0..schedule.slots.len()).for_each(|entry| schedule.book(entry, Some(now)));
        schedule
    }

    /// Takes over an earlier session's overdue work, so that a channel that breaks excuses no lateness.
    pub fn inherit(&mut self, old: &Self) {
        let owed = old.slots.iter().enumerate().map(|(n, slot)| (&old.rule(n).subject, slot));
        let owed: BTreeMap<_, _> = owed.collect();
        for entry in 0..self.slots.len() {
            let scheduled = self.slots[entry].due.is_some();
            if let Some(before) = owed.get(&self.rule(entry).subject).filter(|_| scheduled) {
                let slot = &mut self.slots[entry];
                (slot.late_since, slot.missed) = (before.late_since, before.missed);
                slot.owed_since = before.asked_at.or(before.owed_since);
            }
        }
    }

    /// Takes new rules for the same Bundle. What was off and is now on is due at once.
    pub fn revise(&mut self, configured: Arc<ConfiguredBundle>, recheck: Duration, now: Instant) {
        let before: Vec<_> = (0..self.slots.len()).map(|entry| self.rule(entry).clone()).collect();
        self.head_starts = head_starts(&configured.periods());
        (self.configured, self.recheck) = (configured, recheck);
        for (entry, old) in before.iter().enumerate() {
            if old != self.rule(entry) {
                self.slots[entry].late_since = None;
                let due = if old.enabled { self.next_time(entry, now) } else { Some(now) };
                self.book(entry, due);
            }
        }
    }

    /// Measures these Checks now, and then often and ahead of others. Returns whether there are any.
    pub fn escalate(&mut self, is_escalated: impl Fn(&str) -> bool, now: Instant) -> bool {
        for check in 0..self.configured.checks.len() {
            let escalated = self.configured.runs(check) && is_escalated(&self.rule(check).subject);
            if !std::mem::replace(&mut self.slots[check].escalated, escalated) && escalated {
                self.book(check, Some(now));
            }
        }
        self.slots.iter().any(|slot| slot.escalated)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.due_times.first().map(|(due, _)| *due)
    }

    /// Asks for everything that is due.
    pub fn advance(&mut self, now: Instant) {
        while let Some(&(_, entry)) = self.due_times.first().filter(|(due, _)| *due <= now) {
            let next = self.next_time(entry, now);
            self.book(entry, next);
            self.ask(entry, None, now);
            self.note_lateness(entry, now);
        }
    }

    /// At most `room` Checks for the BEM, each with its priority.
    pub fn admit(&mut self, room: usize) -> Vec<(usize, i64)> {
        if room == 0 {
            return Vec::new();
        }
        for (check, priority) in self.starting.release() {
            self.held.push((check, priority), priority, 0);
        }
        self.held.fill(BinLimits { target_ns: 1, max_ns: 1, max_tasks: room })
    }

    pub fn held(&self) -> usize {
        self.held.len() + self.starting.waiting()
    }

    pub fn finished(&mut self, report: &CheckReport, now: Instant) {
        let (check, changed) = (report.index, report.status == CheckStatus::Changed);
        let newly_changed = !std::mem::replace(&mut self.slots[check].changed, changed) && changed;
        self.starting.finished(check);
        self.close(check, changed || report.status == CheckStatus::Error, now);
        let configured = self.configured.clone();
        for (index, trigger) in configured.bundle.plan.triggers.iter().enumerate() {
            let awaited = self.evaluating.contains_key(&index);
            if !(awaited || newly_changed) || !trigger.detect.checks().contains(&check) {
                continue;
            }
            if let Some(known) = self.evaluating.get_mut(&index) {
                // A change that was seen stays seen for this evaluation.
                if known.get(&check).is_none_or(|old| old.status != CheckStatus::Changed) {
                    known.insert(check, report.clone());
                }
                self.evaluate(index, now);
            } else if configured.triggers[index].enabled {
                self.ask(configured.checks.len() + index, Some(report), now);
            }
        }
    }

    /// The triggers that have come to a conclusion since this was last called.
    pub fn take_conclusions(&mut self) -> Vec<(usize, TriggerReport)> {
        std::mem::take(&mut self.concluded)
    }

    /// What has missed its schedule every time for `period`.
    pub fn overdue(&self, period: Duration, now: Instant) -> Vec<&str> {
        let late =
            |entry: &usize| self.slots[*entry].late_since.is_some_and(|at| now >= at + period);
        (0..self.slots.len()).filter(late).map(|entry| &*self.rule(entry).subject).collect()
    }

    fn rule(&self, entry: usize) -> &Rule {
        let ConfiguredBundle { checks, triggers, .. } = &*self.configured;
        checks.get(entry).unwrap_or_else(|| &triggers[entry - checks.len()])
    }

    fn next_time(&mut self, entry: usize, now: Instant) -> Option<Instant> {
        let urgent = self.slots[entry].troubled || self.slots[entry].escalated;
        let periods = self.rule(entry).period().into_iter().chain(urgent.then_some(self.recheck));
        Some(now + random_gap(periods.min()?, &mut self.rng))
    }

    fn book(&mut self, entry: usize, due: Option<Instant>) {
        let runs = match entry < self.configured.checks.len() {
            true => self.configured.runs(entry),
            false => self.rule(entry).enabled,
        };
        let due = due.filter(|_| runs);
        if let Some(old) = std::mem::replace(&mut self.slots[entry].due, due) {
            self.due_times.remove(&(old, entry));
        }
        self.due_times.extend(due.map(|due| (due, entry)));
    }

    /// Starts a Check or a trigger, unless it is under way. A trigger may start with a report.
    fn ask(&mut self, entry: usize, known: Option<&CheckReport>, now: Instant) {
        if self.slots[entry].asked_at.is_some() {
            return;
        }
        self.slots[entry].asked_at = self.slots[entry].owed_since.take().or(Some(now));
        if let Some(index) = entry.checked_sub(self.configured.checks.len()) {
            self.evaluating
                .insert(index, known.map(|r| (r.index, r.clone())).into_iter().collect());
            return self.evaluate(index, now);
        }
        let boost = match self.slots[entry] {
            Slot { escalated: true, .. } => ESCALATED,
            Slot { yields: true, .. } => 0,
            _ => self.head_starts[entry],
        };
        let priority = self.rule(entry).priority.saturating_add(boost);
        if !self.starting.holds_back(entry, priority) {
            self.held.push((entry, priority), priority, 0);
        }
    }

    fn evaluate(&mut self, index: usize, now: Instant) {
        let configured = self.configured.clone();
        let plan = &configured.bundle.plan;
        let Some(known) = self.evaluating.get_mut(&index) else { return };
        let report = loop {
            match conclude(&plan.triggers[index], known) {
                Ok(report) => break report,
                Err(check) if configured.runs(check) => return self.ask(check, None, now),
                Err(check) => known.insert(check, configured.skipped(check)),
            };
        };
        let may_settle =
            |r: &CheckReport| matches!(r.status, CheckStatus::Baselined | CheckStatus::Error);
        let troubled = match report.status {
            TriggerStatus::Error => known.values().any(may_settle),
            status => status == TriggerStatus::Detected,
        };
        self.evaluating.remove(&index);
        self.close(plan.checks.len() + index, troubled, now);
        self.concluded.push((index, report));
    }

    fn note_lateness(&mut self, entry: usize, now: Instant) {
        let (period, slot) = (self.rule(entry).period(), &mut self.slots[entry]);
        if !slot.missed && slot.asked_at.zip(period).is_some_and(|(at, period)| now > at + period) {
            slot.missed = true;
            slot.late_since.get_or_insert(now);
            self.misses.push(entry);
        }
    }

    fn close(&mut self, entry: usize, troubled: bool, now: Instant) {
        self.note_lateness(entry, now);
        let (period, slot) = (self.rule(entry).period(), &mut self.slots[entry]);
        let was_slow = slot.asked_at.zip(period).is_some_and(|(at, period)| now > at + period / 2);
        slot.yields = was_slow && !slot.yields;
        slot.late_since = slot.late_since.filter(|_| slot.missed);
        let was_troubled = std::mem::replace(&mut slot.troubled, troubled);
        (slot.asked_at, slot.missed) = (None, false);
        if troubled && !was_troubled {
            let due = self.next_time(entry, now).into_iter().chain(self.slots[entry].due).min();
            self.book(entry, due);
        }
    }
}

/// What is added to each Check's priority for running more often than most do. Without it, each
/// step of such a Check would wait behind all that has aged in the queue, and it would be late.
fn head_starts(periods: &[Option<Duration>]) -> Vec<i64> {
    let mut sorted = Vec::from_iter(periods.iter().flatten());
    sorted.sort();
    let usual = sorted.get(sorted.len() / 2);
    let head_start = |period: &Option<Duration>| {
        let times = usual.zip(*period).map_or(1.0, |(usual, own)| usual.div_duration_f64(own));
        ((10.0 * (times - 1.0)) as i64).clamp(0, MAX_HEAD_START)
    };
    periods.iter().map(head_start).collect()
}
