//! Turns what Checks and triggers found into status, history, alerts and escalations.

use std::collections::BTreeSet;
use std::sync::Arc;

use rimm_bem::{CheckReport, CheckStatus, Finding};
use rimm_bundle::EscalateScope;
use rimm_oracle::now_ms;
use serde_json::json;

use super::Node;
use crate::alert::Kind;
use crate::config::{Alerts, Programme, Rule, Span};
use crate::daemon::Shared;
use crate::status::Item;
use crate::system::lock;
use crate::text::word;
use crate::{TriggerReport, TriggerStatus};

const FINDINGS_IN_AN_ALERT: usize = 20;
const MARKED: usize = 1024;
const PENDING: &str = "pending";

pub struct Results<'a> {
    shared: &'a Shared,
    node: &'a Node,
    programme: Arc<Programme>,
    timing: Alerts,
}

impl<'a> Results<'a> {
    /// Nothing that an earlier session verified counts for this one.
    pub fn begin(
        shared: &'a Shared,
        node: &'a Node,
        programme: Arc<Programme>,
        timing: Alerts,
    ) -> Self {
        let item = |(rule, title): (&Rule, &String)| Item {
            subject: rule.subject.clone(),
            title: title.clone(),
            status: PENDING.into(),
            since_ms: now_ms(),
            ..Item::default()
        };
        let plan = &programme.bundle.plan;
        let mut status = lock(&node.status);
        status.checks =
            programme.checks.iter().zip(plan.checks.iter().map(|c| &c.title)).map(item).collect();
        status.triggers = programme
            .triggers
            .iter()
            .zip(plan.triggers.iter().map(|t| &t.title))
            .map(item)
            .collect();
        drop(status);
        Self { shared, node, programme, timing }
    }

    pub fn revise(&mut self, programme: Arc<Programme>, timing: Alerts) {
        let mut status = lock(&self.node.status);
        for (index, (item, period)) in status.checks.iter_mut().zip(programme.periods()).enumerate()
        {
            item.every_ms = period.map(|period| period.as_millis() as i64);
            if !programme.runs(index) {
                (item.status, item.reason) = ("skipped".into(), programme.skipped(index).reason);
            }
        }
        for (item, rule) in status.triggers.iter_mut().zip(&programme.triggers) {
            item.every_ms = rule.every.map(Span::ms);
            if !rule.enabled {
                (item.status, item.reason) =
                    ("skipped".into(), "the site's config disables it".into());
            }
        }
        (self.programme, self.timing) = (programme, timing);
    }

    pub fn check(&self, mut report: CheckReport) {
        let (index, now) = (report.index, now_ms());
        let (shared, name, rule) = (self.shared, &self.node.name, &self.programme.checks[index]);
        if !rule.enabled {
            return;
        }
        let (news, since_ms) = {
            let item = &mut lock(&self.node.status).checks[index];
            item.bytes = report.bytes;
            item.transients += u64::from(!report.transient.is_empty());
            let verified = report.status == CheckStatus::Unchanged;
            (update(item, word(report.status), &report.reason, verified, now), item.since_ms)
        };
        if let Some(finding) = report.transient.first() {
            shared.remember(name, &rule.subject, "transient", &json!(finding).to_string());
        }
        if news {
            shared.remember(name, &rule.subject, &word(report.status), &report.reason);
            if report.status != CheckStatus::Error {
                shared.clear(Kind::Error, name, &rule.subject);
            }
        }
        // A clean sample may simply have missed the page that changed, so only a person closes it.
        let sampled = self.programme.bundle.plan.checks[index].sample.is_some_and(|p| p < 100.0);
        match report.status {
            CheckStatus::Unchanged if news && !sampled => {
                shared.clear(Kind::Changed, name, &rule.subject)
            }
            CheckStatus::Changed => {
                let (findings, marks) = (report.findings.len(), marks(&report.findings));
                report.findings.truncate(FINDINGS_IN_AN_ALERT);
                report.transient.truncate(FINDINGS_IN_AN_ALERT);
                // A Check's title says what should hold; a trigger's, what has gone wrong.
                let title = match report.title.as_str() {
                    "" => format!("{} changed", rule.subject),
                    claim => format!("Not true: {claim}"),
                };
                let mut seen = Kind::Changed.seen(name, &rule.subject, title);
                (seen.severity, seen.lasting) = (word(rule.severity), !sampled);
                (seen.detail, seen.marks) = (json!(report), marks);
                seen.detail["finding_count"] = findings.into();
                shared.raise(seen);
            }
            CheckStatus::Error if now - since_ms >= self.timing.error_after.ms() => {
                let title = format!("the Check keeps failing: {}", report.reason);
                shared.raise(Kind::Error.seen(name, &rule.subject, title));
            }
            _ => {}
        }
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
            let item =
                |item: &mut Item| update(item, status.clone(), &report.reason, clear, now_ms());
            let news = item(&mut lock(&self.node.status).triggers[index]);
            if news {
                shared.remember(name, &rule.subject, &status, &report.reason);
            }
            if news && clear {
                shared.clear(Kind::Detected, name, &rule.subject);
            }
            if report.status == TriggerStatus::Detected {
                let title = if report.title.is_empty() { &rule.subject } else { &report.title };
                let mut seen = Kind::Detected.seen(name, &rule.subject, title);
                (seen.severity, seen.detail) = (word(rule.severity), json!(report));
                shared.raise(seen);
                self.escalate(index);
            }
        }
    }

    fn escalate(&self, trigger: usize) {
        for escalate in &self.programme.bundle.plan.triggers[trigger].escalate {
            let node = if escalate.scope == EscalateScope::Fleet { "" } else { &self.node.name };
            let subject = &self.programme.checks[escalate.check].subject;
            let ends_at_ms = now_ms() + Span::clamped(escalate.for_ms).ms();
            self.shared.escalations.send_if_modified(|all| all.add(node, subject, ends_at_ms));
        }
    }
}

/// Where each finding is, whatever its value. Past a limit, only how many there are.
fn marks(findings: &[Finding]) -> BTreeSet<u64> {
    let place = |found: &Finding| {
        let place = json!([found.address, found.cpu, found.label, found.owner]).to_string();
        u64::from_le_bytes(openssl::sha::sha256(place.as_bytes()).as_chunks().0[0])
    };
    let count = (findings.len() > MARKED).then_some(findings.len() as u64);
    findings.iter().take(MARKED).map(place).chain(count).collect()
}

/// Returns whether the status is a new one.
fn update(item: &mut Item, status: String, reason: &str, verified: bool, now_ms: i64) -> bool {
    let news = item.status != status;
    if news {
        (item.status, item.since_ms) = (status, now_ms);
    }
    reason.clone_into(&mut item.reason);
    item.runs += 1;
    if verified {
        item.verified_at_ms = Some(now_ms);
    }
    news
}
