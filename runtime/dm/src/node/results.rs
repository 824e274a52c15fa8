//! Turns what Checks and triggers found into status, history, alerts and escalations.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use rimm_bem::{CheckReport, CheckStatus};
use rimm_bundle::EscalateScope;
use rimm_oracle::{Against, Sighting};
use serde_json::json;

use super::Node;
use super::marks::{Recurring, walks};
use crate::alert::Kind;
use crate::config::{Alerts, Programme, Span};
use crate::daemon::{Shared, escalations};
use crate::desk::FINDINGS_IN_AN_ALERT;
use crate::system::lock;
use crate::text::word;
use crate::{TriggerReport, TriggerStatus, trigger};

pub struct Results<'a> {
    pub shared: &'a Shared,
    pub node: &'a Node,
    pub programme: Arc<Programme>,
    pub timing: Alerts,
}

impl Results<'_> {
    pub fn check(&self, mut report: CheckReport, now: Instant) {
        use CheckStatus::{Changed, Error, Unchanged};
        let (index, status) = (report.index, report.status);
        let (shared, name, rule) = (self.shared, &self.node.name, &self.programme.checks[index]);
        if !rule.enabled {
            return;
        }
        let walks = walks(&self.programme.bundle.plan.checks[index]);
        let mut record = lock(&self.node.record);
        let track = &mut record.checks[index];
        let news = track.take(&report, now);
        let judged = matches!(status, Unchanged | Changed);
        if judged {
            track.marks.take(&mut report.findings);
        }
        let recurring =
            judged.then(|| track.transients.take(&report.transient, walks, self.timing.transients));
        let against = Against::from([(rule.subject.clone(), track.against.clone())]);
        let (marks, failing_since) = (track.marks.all.clone(), track.failing_since);
        drop(record);

        if let Some(finding) = report.transient.first() {
            shared.remember(name, &rule.subject, "transient", &json!(finding).to_string());
        }
        if news {
            shared.remember(name, &rule.subject, &word(status), &report.reason);
        }
        if judged {
            shared.clear(Kind::Error, name, &rule.subject);
        }
        match recurring {
            Some(Some(recurring)) if !report.transient.is_empty() => {
                shared.raise(Sighting {
                    against: against.clone(),
                    ..self.flicker(&report, recurring)
                });
            }
            Some(None) if status == Unchanged => {
                shared.matched(Kind::Transient, name, &rule.subject, &against);
            }
            _ => {}
        }
        match status {
            Unchanged if !self.is_sampled(index) => {
                shared.matched(Kind::Changed, name, &rule.subject, &against);
            }
            Changed => {
                // A Check's title says what should hold; a trigger's, what has gone wrong.
                let title = match report.title.as_str() {
                    "" => format!("{} changed", rule.subject),
                    claim => format!("Not true: {claim}"),
                };
                let seen = self.sighting(Kind::Changed, title, report);
                shared.raise(Sighting { lasting: !self.is_sampled(index), marks, against, ..seen });
            }
            Error if failing_since.is_some_and(|at| now >= at + self.timing.error_after.0) => {
                let title = format!("the Check keeps failing: {}", report.reason);
                shared.raise(Kind::Error.seen(name, &rule.subject, title));
            }
            _ => {}
        }
    }

    /// A clean sample may simply have missed the page that changed, so it is no match.
    fn is_sampled(&self, check: usize) -> bool {
        self.programme.bundle.plan.checks[check].sample.is_some_and(|percent| percent < 100.0)
    }

    fn sighting(&self, kind: Kind, title: String, mut report: CheckReport) -> Sighting {
        let (rule, findings) = (&self.programme.checks[report.index], report.findings.len());
        report.findings.truncate(FINDINGS_IN_AN_ALERT);
        report.transient.truncate(FINDINGS_IN_AN_ALERT);
        let mut seen = kind.seen(&self.node.name, &rule.subject, title);
        (seen.severity, seen.detail) = (word(rule.severity), json!(report));
        seen.detail["finding_count"] = findings.into();
        seen
    }

    fn flicker(
        &self,
        report: &CheckReport,
        Recurring { times, of, places }: Recurring,
    ) -> Sighting {
        let title = format!("a mismatch came and went in {times} of {of} measurements");
        let report = CheckReport { findings: report.transient.clone(), ..report.clone() };
        Sighting { marks: places, ..self.sighting(Kind::Transient, title, report) }
    }

    /// A trigger's errors raise no alert, as the Checks that cause them have their own.
    pub fn triggers(&self, reports: Vec<(usize, TriggerReport)>) {
        for (index, report) in reports {
            let (shared, name, rule) =
                (self.shared, &self.node.name, &self.programme.triggers[index]);
            if !rule.enabled {
                continue;
            }
            let (status, clear) = (word(report.status), report.status == TriggerStatus::Clear);
            let mut record = lock(&self.node.record);
            let news = record.triggers[index].update(status.clone(), &report.reason, clear);
            let (mut against, mut marks) = (Against::new(), BTreeSet::new());
            let plan = &self.programme.bundle.plan;
            let wanted = word(if clear { CheckStatus::Unchanged } else { CheckStatus::Changed });
            for check in trigger::checks(&plan.triggers[index].detect) {
                let track = &mut record.checks[check];
                if !report.ran.contains(&plan.checks[check].name) {
                    // The trigger has spared it, and it has no schedule of its own to keep.
                    if self.programme.checks[check].every.is_none() && track.item.runs > 0 {
                        track.fresh_at = Instant::now();
                    }
                } else if track.item.status == wanted && !(clear && self.is_sampled(check)) {
                    against.insert(track.item.subject.clone(), track.against.clone());
                    marks.extend(&track.marks.all);
                }
            }
            drop(record);
            if news {
                shared.remember(name, &rule.subject, &status, &report.reason);
            }
            if clear {
                shared.matched(Kind::Detected, name, &rule.subject, &against);
            } else if report.status == TriggerStatus::Detected {
                let title = if report.title.is_empty() { &rule.subject } else { &report.title };
                let (severity, detail) = (word(rule.severity), json!(report));
                let seen = Kind::Detected.seen(name, &rule.subject, title);
                shared.raise(Sighting { severity, detail, marks, against, ..seen });
                self.escalate(index);
            }
        }
    }

    fn escalate(&self, trigger: usize) {
        for escalate in &self.programme.bundle.plan.triggers[trigger].escalate {
            let node = if escalate.scope == EscalateScope::Fleet { "" } else { &self.node.name };
            let subject = &self.programme.checks[escalate.check].subject;
            escalations::start(self.shared, node, subject, Span::clamped(escalate.for_ms).0);
        }
    }
}
