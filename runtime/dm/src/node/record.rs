//! The state of each of a node's Checks. It belongs to the node, so no session can reset it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rimm_bem::{CheckReport, CheckStatus};
use rimm_oracle::{ComparedWith, now_ms};

use super::finding_tracker::{FindingTracker, Recurrence};
use crate::config::{Alerts, ConfiguredBundle, Rule, TimeSpan};
use crate::status::{Item, ItemStatus};

#[derive(Default)]
pub struct Record {
    pub checks: Vec<CheckState>,
    pub triggers: Vec<Item>,
    /// The boot and the Bundle that the statuses are of.
    about: (String, [u8; 32]),
}

pub struct CheckState {
    pub item: Item,
    /// The age of its last verdict is counted from here. An error is no verdict.
    pub fresh_at: Instant,
    pub failing_since: Option<Instant>,
    /// The names of what its last measurement was compared with, a line each.
    against: Box<str>,
    pub findings: FindingTracker,
    pub transients: Recurrence,
}

fn pending(rule: &Rule) -> Item {
    let (subject, title) = (rule.subject.clone(), rule.title.clone());
    Item { subject, title, since_ms: now_ms(), ..Item::default() }
}

impl Record {
    /// What was verified in another boot, or with another Bundle, is pending. What is owed stays owed.
    pub fn begin(&mut self, configured: &ConfiguredBundle, boot: &str, now: Instant) {
        let about = (boot.to_owned(), configured.bundle.digest);
        if std::mem::replace(&mut self.about, about) == self.about {
            return;
        }
        let mut old: BTreeMap<_, _> = self
            .checks
            .drain(..)
            .map(|check_state| (check_state.item.subject.clone(), check_state))
            .collect();
        self.checks = Vec::with_capacity(configured.checks.len());
        for rule in &configured.checks {
            let item = pending(rule);
            self.checks.push(match old.remove(&rule.subject) {
                Some(old) => {
                    CheckState { item: Item { every_ms: old.item.every_ms, ..item }, ..old }
                }
                None => CheckState::new(item, now),
            });
        }
        self.triggers = configured.triggers.iter().map(pending).collect();
    }

    /// Triggers are numbered after the Checks.
    pub fn item(&mut self, entry: usize) -> &mut Item {
        match entry.checked_sub(self.checks.len()) {
            Some(trigger) => &mut self.triggers[trigger],
            None => &mut self.checks[entry].item,
        }
    }

    /// Takes on the site's rules. A Check with a new schedule is held to it from now.
    pub fn revise(&mut self, configured: &ConfiguredBundle, now: Instant) {
        for (index, (check_state, period)) in
            self.checks.iter_mut().zip(configured.periods()).enumerate()
        {
            let every_ms = period.map(|period| period.as_millis() as i64);
            let off = (!configured.runs(index)).then(|| configured.skipped(index).reason);
            if check_state.item.every_ms != every_ms || check_state.item.off {
                check_state.fresh_at = now;
            }
            switch(&mut check_state.item, every_ms, off);
        }
        for (item, rule) in self.triggers.iter_mut().zip(&configured.triggers) {
            let off = (!rule.enabled).then(|| rule.why_off());
            switch(item, rule.every.map(TimeSpan::ms), off);
        }
    }
}

fn switch(item: &mut Item, every_ms: Option<i64>, off: Option<String>) {
    let was_off = std::mem::replace(&mut item.off, off.is_some());
    item.every_ms = every_ms;
    match off {
        Some(reason) => (item.status, item.reason) = (ItemStatus::Skipped, reason),
        None if was_off => (item.status, item.reason) = (ItemStatus::Pending, String::new()),
        None => {}
    }
}

impl CheckState {
    fn new(item: Item, now: Instant) -> Self {
        let (against, findings, transients) = Default::default();
        Self { item, fresh_at: now, failing_since: None, against, findings, transients }
    }

    /// Returns whether the status is a new one.
    pub fn take(&mut self, report: &CheckReport, now: Instant) -> bool {
        if report.status == CheckStatus::Error {
            self.failing_since.get_or_insert(now);
        } else {
            (self.fresh_at, self.failing_since) = (now, None);
        }
        if !self.against.lines().eq(&report.against) {
            self.against = report.against.join("\n").into();
        }
        let item = &mut self.item;
        (item.bytes, item.elements, item.cpus) = (report.bytes, report.elements, report.cpus);
        item.transients += u64::from(!report.transient.is_empty());
        item.update(report.status.into(), &report.reason)
    }

    /// Its subject, and what it was last compared with.
    pub fn compared_with(&self) -> ComparedWith {
        [(self.item.subject.to_string(), self.against.lines().map(String::from).collect())].into()
    }

    /// Whether it left out CPUs that ran guests, and saw each one that had a finding without any.
    pub fn is_partly_clean(&self) -> bool {
        self.item.status == ItemStatus::Skipped && !self.against.is_empty()
    }

    pub fn is_pending(&self) -> bool {
        self.item.status == ItemStatus::Pending
    }

    /// The age of its last verdict, if that is too old. One with no schedule owes only its first.
    pub fn staleness(&self, timing: &Alerts, now: Instant) -> Option<Duration> {
        let limit = match self.item.every_ms {
            Some(ms) => Duration::from_millis(ms as u64) * timing.stale_after_periods,
            None if self.is_pending() => timing.error_after.0,
            None => return None,
        };
        let age = now.saturating_duration_since(self.fresh_at);
        (age > limit.max(timing.shortest_stale_age())).then_some(age)
    }
}
