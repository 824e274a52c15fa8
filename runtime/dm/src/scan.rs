//! One pass over a Bundle's Checks and triggers.

use std::collections::BTreeMap;

use rimm_bem::{About, CheckReport, CheckStatus, EventKind, Session};
use rimm_bundle::{Severity, Trigger};
use rimm_error::Result;
use rimm_oracle::now_ms;
use rimm_site::{SiteReport, Waivers};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::ConfiguredBundle;
use crate::text::time;
use crate::trigger::{Evaluation, TriggerStatus, evaluate};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ScanReport {
    /// The Checks that were measured, in the Bundle's order.
    pub checks: Vec<CheckReport>,
    /// Every trigger that is not switched off, in the Bundle's order.
    pub triggers: Vec<TriggerReport>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteReport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TriggerReport {
    pub pack: String,
    pub name: String,
    pub title: String,
    #[serde(flatten)]
    pub about: About,
    pub severity: Severity,
    pub status: TriggerStatus,
    pub reason: String,
    /// The Checks that it consulted, in order.
    pub ran: Vec<String>,
}

impl From<CheckStatus> for TriggerStatus {
    fn from(status: CheckStatus) -> Self {
        match status {
            CheckStatus::Unchanged => Self::Clear,
            CheckStatus::Changed => Self::Detected,
            CheckStatus::Baselined | CheckStatus::Skipped | CheckStatus::Error => Self::Error,
        }
    }
}

/// The trigger's report if `known` is enough for one, or else the Check to measure next.
pub(crate) fn conclude(
    trigger: &Trigger,
    known: &BTreeMap<usize, CheckReport>,
) -> Result<TriggerReport, usize> {
    let status_of = |check| known.get(&check).map(|report| report.status.into());
    let (status, ran) = match evaluate(&trigger.detect, &status_of) {
        Evaluation::Needs(check) => return Err(check),
        Evaluation::Done { status, ran } => (status, ran),
    };
    let ran: Vec<_> = ran.iter().map(|check| &known[check]).collect();
    let causes = ran.iter().filter(|report| status == report.status.into());
    let causes = causes.filter_map(|CheckReport { name, status, reason, .. }| match status {
        CheckStatus::Unchanged => None,
        CheckStatus::Changed => Some(format!("{name} changed")),
        CheckStatus::Baselined => Some(format!("{name} was only baselined")),
        CheckStatus::Skipped => Some(format!("{name} was skipped: {reason}")),
        CheckStatus::Error => Some(format!("{name} failed: {reason}")),
    });
    Ok(TriggerReport {
        pack: trigger.pack.clone(),
        name: trigger.name.clone(),
        title: trigger.title.clone(),
        about: About::new(
            &trigger.description,
            &trigger.tags,
            &trigger.references,
            &trigger.false_positives,
        ),
        severity: trigger.severity,
        status,
        reason: causes.collect::<Vec<_>>().join("; "),
        ran: ran.iter().map(|report| report.name.clone()).collect(),
    })
}

/// Measures every Check once, or with `triggers_only` just those that the triggers ask for.
/// An imported Check runs only when a trigger asks for it, and one that is switched off never does.
pub async fn scan(session: &mut Session, triggers_only: bool) -> Result<ScanReport> {
    let bundle = session.bundle().clone();
    let configured =
        ConfiguredBundle::new(bundle.clone(), &[]).with_site(Waivers::clone(session.waivers()));
    let own = bundle.plan.checks.iter().enumerate().filter(|(_, check)| !check.imported);
    let mut wanted: Vec<usize> = own.map(|(index, _)| index).filter(|_| !triggers_only).collect();
    let mut known = BTreeMap::new();
    loop {
        let (on, off): (Vec<_>, Vec<_>) =
            wanted.drain(..).partition(|n| configured.checks[*n].enabled);
        let mut reports = session.measure(&on).await?;
        reports.extend(off.into_iter().map(|index| configured.skipped(index)));
        reports.iter_mut().for_each(|report| configured.rate(report));
        known.extend(reports.into_iter().map(|report| (report.index, report)));
        let mut triggers = Vec::new();
        let ruled = bundle.plan.triggers.iter().zip(&configured.triggers);
        for (trigger, rule) in ruled.filter(|(_, rule)| rule.enabled) {
            match conclude(trigger, &known) {
                Ok(report) => triggers.push(TriggerReport { severity: rule.severity, ..report }),
                Err(check) => wanted.push(check),
            }
        }
        if wanted.is_empty() {
            let site = configured.waivers.report(&bundle.plan);
            return Ok(ScanReport { checks: known.into_values().collect(), triggers, site });
        }
    }
}

/// The JSON of a scan that began at `began_ms`, on what is called `name`. It takes the session's events.
pub fn scan_document(session: &mut Session, scan: &ScanReport, name: &str, began_ms: i64) -> Value {
    let (notices, alerts): (Vec<_>, Vec<_>) =
        session.take_events().into_iter().partition(|event| event.kind.is_notice());
    let mut document = json!(scan);
    document["time"] = json!(time(began_ms));
    document["duration_ms"] = json!((now_ms() - began_ms).max(0));
    document["version"] = json!(env!("CARGO_PKG_VERSION"));
    document["packs"] = json!(session.bundle().plan.packs);
    document["node"] = json!(session.node());
    document["node"]["name"] = json!(name);
    document["node"]["rebooted"] =
        json!(notices.iter().any(|event| event.kind == EventKind::Rebooted));
    document["alerts"] = json!(alerts);
    document["notices"] = json!(notices);
    document["failure"] = json!(session.broken());
    document["bins"] = json!(session.totals());
    document["bins"]["budget_ns"] = json!(session.tuning().max_bin_ns);
    let checks = &session.bundle().plan.checks;
    let costs =
        session.spent().map(|(n, spent)| (format!("{}.{}", checks[n].pack, checks[n].name), spent));
    document["bins"]["by_check"] = json!(BTreeMap::from_iter(costs));
    document
}
