//! What is known of each of a node's Checks. It belongs to the node, so no session can reset it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rimm_bem::{CheckReport, CheckStatus};
use rimm_oracle::now_ms;

use super::marks::{Marks, Recurrence};
use crate::config::{Alerts, Programme, Rule, Span};
use crate::status::{Item, PENDING};
use crate::text::word;

#[derive(Default)]
pub struct Record {
    pub checks: Vec<Track>,
    pub triggers: Vec<Item>,
    /// The boot and the Bundle that the statuses are of.
    about: (String, [u8; 32]),
}

pub struct Track {
    pub item: Item,
    /// The age of its last verdict is counted from here. An error is no verdict.
    pub fresh_at: Instant,
    pub failing_since: Option<Instant>,
    /// What its last measurement was compared with.
    pub against: BTreeSet<String>,
    pub marks: Marks,
    pub transients: Recurrence,
}

fn pending(rule: &Rule, title: &str) -> Item {
    let (subject, title) = (rule.subject.clone(), title.into());
    Item { subject, title, status: PENDING.into(), since_ms: now_ms(), ..Item::default() }
}

impl Record {
    /// What was verified in another boot, or with another Bundle, is pending. What is owed stays owed.
    pub fn begin(&mut self, programme: &Programme, boot: &str, now: Instant) {
        let about = (boot.to_owned(), programme.bundle.digest);
        if std::mem::replace(&mut self.about, about) == self.about {
            return;
        }
        let plan = &programme.bundle.plan;
        let mut old: BTreeMap<_, _> =
            self.checks.drain(..).map(|track| (track.item.subject.clone(), track)).collect();
        for (rule, check) in programme.checks.iter().zip(&plan.checks) {
            let item = pending(rule, &check.title);
            self.checks.push(match old.remove(&rule.subject) {
                Some(old) => Track { item: Item { every_ms: old.item.every_ms, ..item }, ..old },
                None => Track::new(item, now),
            });
        }
        let triggers = programme.triggers.iter().zip(&plan.triggers);
        self.triggers = triggers.map(|(rule, trigger)| pending(rule, &trigger.title)).collect();
    }

    /// Takes on the site's rules. A Check with a new schedule is held to it from now.
    pub fn revise(&mut self, programme: &Programme, now: Instant) {
        for (index, (track, period)) in self.checks.iter_mut().zip(programme.periods()).enumerate()
        {
            let every_ms = period.map(|period| period.as_millis() as i64);
            let off = (!programme.runs(index)).then(|| programme.skipped(index).reason);
            if track.item.every_ms != every_ms || track.item.off {
                track.fresh_at = now;
            }
            switch(&mut track.item, every_ms, off);
        }
        for (item, rule) in self.triggers.iter_mut().zip(&programme.triggers) {
            let off = (!rule.enabled).then(|| "the site's config disables it".into());
            switch(item, rule.every.map(Span::ms), off);
        }
    }
}

fn switch(item: &mut Item, every_ms: Option<i64>, off: Option<String>) {
    let was_off = std::mem::replace(&mut item.off, off.is_some());
    item.every_ms = every_ms;
    match off {
        Some(reason) => (item.status, item.reason) = (word(CheckStatus::Skipped), reason),
        None if was_off => (item.status, item.reason) = (PENDING.into(), String::new()),
        None => {}
    }
}

impl Track {
    fn new(item: Item, now: Instant) -> Self {
        let (against, marks, transients) = Default::default();
        Self { item, fresh_at: now, failing_since: None, against, marks, transients }
    }

    /// Returns whether the status is a new one.
    pub fn take(&mut self, report: &CheckReport, now: Instant) -> bool {
        if report.status == CheckStatus::Error {
            self.failing_since.get_or_insert(now);
        } else {
            (self.fresh_at, self.failing_since) = (now, None);
        }
        self.against = report.against.iter().cloned().collect();
        let item = &mut self.item;
        (item.bytes, item.elements, item.cpus) = (report.bytes, report.elements, report.cpus);
        item.transients += u64::from(!report.transient.is_empty());
        item.update(word(report.status), &report.reason, report.status == CheckStatus::Unchanged)
    }

    pub fn is_pending(&self) -> bool {
        self.item.status == PENDING
    }

    /// The age of its last verdict, if that is too old. One with no schedule owes only its first.
    pub fn staleness(&self, timing: &Alerts, now: Instant) -> Option<Duration> {
        let limit = match self.item.every_ms {
            Some(ms) => Duration::from_millis(ms as u64) * timing.stale_after_periods,
            None if self.is_pending() => timing.error_after.0,
            None => return None,
        };
        let age = now.saturating_duration_since(self.fresh_at);
        (age > limit.max(timing.least_patience())).then_some(age)
    }
}
