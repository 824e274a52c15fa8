//! A Bundle with the site's overrides laid over it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rimm_bem::{CheckReport, CheckStatus};
use rimm_bundle::{Bundle, Plan, Severity};
use rimm_site::{Site, Waivers};
use serde::{Deserialize, Serialize};

use super::TimeSpan;
use crate::trigger;

#[derive(Debug, Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    pub disable: Option<bool>,
    pub severity: Option<Severity>,
    pub every: Option<TimeSpan>,
    pub priority: Option<i32>,
}

/// How the daemon treats one Check or trigger.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Rule {
    /// `pack.name`
    pub subject: Arc<str>,
    #[serde(skip)]
    pub title: Arc<str>,
    pub enabled: bool,
    pub severity: Severity,
    pub every: Option<TimeSpan>,
    pub priority: i64,
    /// The site file's reason, if that is what switches it off.
    pub waived: Option<String>,
}

impl Rule {
    pub fn period(&self) -> Option<Duration> {
        self.every.map(|span| span.0)
    }

    /// The patterns that name this rule, the widest first.
    pub(super) fn patterns(&self) -> [String; 3] {
        rimm_site::patterns(&self.subject)
    }

    /// Why it does not run, if it is not enabled.
    pub fn why_off(&self) -> String {
        self.waived.clone().unwrap_or("the site's config disables it".into())
    }

    fn follow(&mut self, site: &Site) {
        for change in site.overrides_of(&self.subject) {
            self.severity = change.severity.unwrap_or(self.severity);
            self.every = change.every.or(self.every);
            self.priority = change.priority.map_or(self.priority, i64::from);
        }
        if let Some(terms) = site.switches_off(&self.subject) {
            let until = terms.expires.map(|moment| format!(" until {moment}")).unwrap_or_default();
            self.waived = Some(format!("the site file switches it off{until}: {}", terms.reason));
            self.enabled = false;
        }
    }

    fn overridden(mut self, layers: &[&BTreeMap<String, Override>]) -> Self {
        for pattern in self.patterns() {
            for change in layers.iter().filter_map(|layer| layer.get(&pattern)) {
                self.enabled = change.disable.map_or(self.enabled, |disable| !disable);
                self.severity = change.severity.unwrap_or(self.severity);
                self.every = change.every.or(self.every);
                self.priority = change.priority.map_or(self.priority, i64::from);
            }
        }
        self
    }
}

#[derive(Debug, Clone)]
pub struct ConfiguredBundle {
    pub bundle: Arc<Bundle>,
    /// One for each of the Bundle's Checks, and one for each of its triggers.
    pub checks: Vec<Rule>,
    pub triggers: Vec<Rule>,
    pub waivers: Arc<Waivers>,
}

impl ConfiguredBundle {
    /// A narrower pattern wins; between equal ones, the later layer.
    pub fn new(bundle: Arc<Bundle>, layers: &[&BTreeMap<String, Override>]) -> Self {
        let rule = |pack, name, title: &str, severity, every_ms: Option<u64>, priority| Rule {
            subject: format!("{pack}.{name}").into(),
            title: title.into(),
            enabled: true,
            severity,
            every: every_ms.map(TimeSpan::clamped),
            priority,
            waived: None,
        };
        let Plan { checks, triggers, .. } = &bundle.plan;
        let checks = checks.iter().map(|c| {
            let every_ms = c.every_ms.filter(|_| !c.imported);
            rule(&c.pack, &c.name, &c.title, c.severity, every_ms, c.priority).overridden(layers)
        });
        let triggers = triggers.iter().map(|t| {
            rule(&t.pack, &t.name, &t.title, t.severity, t.every_ms, 0).overridden(layers)
        });
        Self {
            checks: checks.collect(),
            triggers: triggers.collect(),
            bundle,
            waivers: Arc::default(),
        }
    }

    /// The site file's entries that stand now win over any of the layers.
    pub fn with_site(mut self, mut waivers: Waivers) -> Self {
        self.checks
            .iter_mut()
            .chain(&mut self.triggers)
            .for_each(|rule| rule.follow(&waivers.site));
        waivers.disabled = (0..self.checks.len()).filter(|n| !self.checks[*n].enabled).collect();
        Self { waivers: Arc::new(waivers), ..self }
    }

    /// Gives a report the severity that its Check has here.
    pub fn rate(&self, report: &mut CheckReport) {
        let severity = self.checks[report.index].severity;
        if std::mem::replace(&mut report.severity, severity) != severity {
            let all = report.findings.iter_mut().chain(&mut report.transient);
            all.for_each(|finding| finding.severity = severity);
        }
    }

    /// Whether a Check can ever be measured.
    pub fn runs(&self, check: usize) -> bool {
        self.checks[check].enabled && self.bundle.plan.checks[check].skipped.is_none()
    }

    /// The report of a Check that does not run.
    pub fn skipped(&self, index: usize) -> CheckReport {
        let check = &self.bundle.plan.checks[index];
        let reason = check.skipped.clone().unwrap_or_else(|| self.checks[index].why_off());
        CheckReport::bare(index, check, CheckStatus::Skipped, reason)
    }

    /// How often each Check is measured in calm times: by its own schedule or a trigger's.
    pub fn periods(&self) -> Vec<Option<Duration>> {
        let mut periods: Vec<_> = self.checks.iter().map(Rule::period).collect();
        for (trigger, rule) in self.bundle.plan.triggers.iter().zip(&self.triggers) {
            for check in
                trigger::routine_checks(&trigger.detect).into_iter().filter(|_| rule.enabled)
            {
                periods[check] = periods[check].into_iter().chain(rule.period()).min();
            }
        }
        periods.iter().enumerate().map(|(n, period)| period.filter(|_| self.runs(n))).collect()
    }
}
