//! Turns what Checks and triggers found into status, history, alerts and escalations.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use rimm_bem::{CheckReport, CheckStatus};
use rimm_bundle::EscalateScope;
use rimm_oracle::{ComparedWith, DISABLED, Occurrence};
use serde::Serialize;
use serde_json::{Value, json};

use super::Node;
use super::finding_tracker::{Recurring, walks};
use super::record::Record;
use crate::alert::Kind;
use crate::alert_queue::FINDINGS_IN_AN_ALERT;
use crate::config::{Alerts, ConfiguredBundle, TimeSpan};
use crate::daemon::{Shared, escalation_sync};
use crate::status::ItemStatus;
use crate::system::lock;
use crate::text::word;
use crate::{TriggerReport, TriggerStatus};

pub struct Results<'a> {
    pub shared: &'a Shared,
    pub node: &'a Node,
    pub configured: Arc<ConfiguredBundle>,
    pub timing: Alerts,
}

impl Results<'_> {
    pub fn check(&self, mut report: CheckReport, now: Instant) {
        use CheckStatus::{Changed, Error, Unchanged};
        let index = report.index;
        let (shared, name, rule) = (self.shared, &self.node.name, &self.configured.checks[index]);
        if !rule.enabled {
            return;
        }
        self.configured.rate(&mut report);
        let walks = walks(&self.configured.bundle.plan.checks[index]);
        let mut record = lock(&self.node.record);
        let check_state = &mut record.checks[index];
        let is_new = check_state.take(&report, now);
        let status = if check_state.is_partly_clean() { Unchanged } else { report.status };
        let judged = matches!(status, Unchanged | Changed);
        if judged {
            check_state.findings.take(&mut report.findings);
        }
        let recurring = judged
            .then(|| check_state.transients.take(&report.transient, walks, self.timing.transients));
        let against = check_state.compared_with();
        let (finding_ids, failing_since) =
            (check_state.findings.all.clone(), check_state.failing_since);
        drop(record);

        if let Some(finding) = report.transient.first() {
            shared.remember(name, &rule.subject, "transient", &json!(finding).to_string());
        }
        if is_new {
            shared.remember(name, &rule.subject, &word(report.status), &report.reason);
        }
        if judged || report.is_partial() {
            shared.clear(Kind::Error, name, &rule.subject);
        }
        match recurring {
            Some(Some(recurring)) if !report.transient.is_empty() => {
                shared.raise(Occurrence {
                    against: against.clone(),
                    ..self.transient_alert(&report, recurring)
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
                let seen = self.occurrence(Kind::Changed, title, report);
                shared.raise(Occurrence {
                    lasting: !self.is_sampled(index),
                    finding_ids,
                    against,
                    ..seen
                });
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
        self.configured.bundle.plan.checks[check].sample.is_some_and(|percent| percent < 100.0)
    }

    fn occurrence(&self, kind: Kind, title: String, mut report: CheckReport) -> Occurrence {
        let (rule, findings) = (&self.configured.checks[report.index], report.findings.len());
        report.findings.truncate(FINDINGS_IN_AN_ALERT);
        report.transient.truncate(FINDINGS_IN_AN_ALERT);
        report.approved.truncate(FINDINGS_IN_AN_ALERT);
        let check = &self.configured.bundle.plan.checks[report.index];
        let mut seen = kind.seen(&self.node.name, &rule.subject, title);
        (seen.severity, seen.detail) =
            (word(rule.severity), described(&report, &check.description, &check.false_positives));
        seen.detail["finding_count"] = findings.into();
        seen
    }

    fn transient_alert(
        &self,
        report: &CheckReport,
        Recurring { times, of, places }: Recurring,
    ) -> Occurrence {
        let title = format!("a mismatch came and went in {times} of {of} measurements");
        let report = CheckReport { findings: report.transient.clone(), ..report.clone() };
        Occurrence { finding_ids: places, ..self.occurrence(Kind::Transient, title, report) }
    }

    /// A trigger's errors raise no alert, as the Checks that cause them have their own.
    pub fn triggers(&self, reports: Vec<(usize, TriggerReport)>) {
        for (index, report) in reports {
            let (shared, name, rule) =
                (self.shared, &self.node.name, &self.configured.triggers[index]);
            if !rule.enabled {
                continue;
            }
            let (status, verified) = (word(report.status), report.status == TriggerStatus::Clear);
            let mut record = lock(&self.node.record);
            let is_new = record.triggers[index].update(report.status.into(), &report.reason);
            let clear = verified || self.is_clear_in_what_runs(index, &report, &record);
            let (mut against, mut finding_ids) = (ComparedWith::new(), BTreeSet::new());
            let plan = &self.configured.bundle.plan;
            let wanted = if clear { ItemStatus::Unchanged } else { ItemStatus::Changed };
            for check in plan.triggers[index].detect.checks() {
                let check_state = &mut record.checks[check];
                if clear && !self.configured.checks[check].enabled {
                    against.insert(check_state.item.subject.to_string(), [DISABLED.into()].into());
                } else if !report.ran.contains(&plan.checks[check].name) {
                    // The trigger has spared it, and it has no schedule of its own to keep.
                    if self.configured.checks[check].every.is_none() && check_state.item.runs > 0 {
                        check_state.fresh_at = Instant::now();
                    }
                } else if (check_state.item.status == wanted
                    || clear && check_state.is_partly_clean())
                    && !(clear && self.is_sampled(check))
                {
                    against.extend(check_state.compared_with());
                    finding_ids.extend(&check_state.findings.all);
                }
            }
            drop(record);
            if is_new {
                shared.remember(name, &rule.subject, &status, &report.reason);
            }
            if clear {
                shared.matched(Kind::Detected, name, &rule.subject, &against);
            } else if report.status == TriggerStatus::Detected {
                let title = if report.title.is_empty() { &*rule.subject } else { &report.title };
                let (trigger, severity) = (&plan.triggers[index], word(rule.severity));
                let detail = described(&report, &trigger.description, &trigger.false_positives);
                let seen = Kind::Detected.seen(name, &rule.subject, title);
                shared.raise(Occurrence { severity, detail, finding_ids, against, ..seen });
                self.escalate(index);
            }
        }
    }

    /// Whether a trigger is undecided only because some of its Checks never run, or never on every
    /// CPU. It may stay so for good, so its alert must end without them.
    fn is_clear_in_what_runs(
        &self,
        trigger: usize,
        report: &TriggerReport,
        record: &Record,
    ) -> bool {
        let plan = &self.configured.bundle.plan;
        let judged = [ItemStatus::Unchanged, ItemStatus::Changed];
        let mut consulted = plan.triggers[trigger].detect.checks();
        consulted.retain(|&check| report.ran.contains(&plan.checks[check].name));
        let excused =
            |check: usize| !self.configured.runs(check) || record.checks[check].is_partly_clean();
        report.status == TriggerStatus::Error
            && consulted.iter().any(|&check| excused(check))
            && consulted
                .iter()
                .all(|&check| excused(check) || judged.contains(&record.checks[check].item.status))
    }

    fn escalate(&self, trigger: usize) {
        for escalate in &self.configured.bundle.plan.triggers[trigger].escalate {
            let node = if escalate.scope == EscalateScope::Fleet { "" } else { &self.node.name };
            let subject = &self.configured.checks[escalate.check].subject;
            escalation_sync::start(
                self.shared,
                node,
                subject,
                TimeSpan::clamped(escalate.for_ms).0,
            );
        }
    }
}

/// An alert's detail: the report, and what the pack's author tells whoever reads it.
fn described(report: &impl Serialize, description: &str, false_positives: &[String]) -> Value {
    let mut detail = json!(report);
    detail["description"] = description.into();
    detail["false_positives"] = false_positives.into();
    detail
}
