//! What `rimm test` found, and which Checks no test covers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rimm_bem::{CheckReport, CheckStatus, NodeReport};
use rimm_bundle::{Expectation, ExpectedOfCheck, Plan, Test};
use rimm_dm::text::word;
use rimm_site::SiteReport;
use serde::Serialize;

use crate::drill::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
    /// The test could not be carried out.
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct TestReport {
    pub pack: String,
    pub name: String,
    pub status: Outcome,
    pub reason: String,
    pub seconds: f64,
    /// What the tampers did.
    pub changes: Vec<String>,
    /// The Checks under the tampers; for a failure, as they were when it failed.
    pub checks: Vec<CheckReport>,
}

impl TestReport {
    pub(super) fn new(test: &Test, status: Outcome, reason: String) -> Self {
        let (pack, name) = (test.pack.clone(), test.name.clone());
        Self { pack, name, status, reason, seconds: 0.0, changes: Vec::new(), checks: Vec::new() }
    }
}

/// What the drills that the compiler worked out for one Check have shown.
#[derive(Debug, Serialize)]
pub struct DrillReport {
    pub pack: String,
    pub name: String,
    pub status: Outcome,
    pub reason: String,
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Serialize)]
pub struct Attempt {
    pub what: String,
    /// `first`, `middle` or `last`. None where something else is tried than a drill in an element.
    pub position: Option<&'static str>,
    pub cpu: Option<u16>,
    pub changes: Vec<String>,
    /// What the Check made of it.
    pub result: String,
    pub passed: bool,
    #[serde(skip)]
    pub(super) sure: bool,
}

impl Attempt {
    pub(super) fn new(what: String, position: Option<&'static str>, cpu: Option<u16>) -> Self {
        let result = "it could not be made".into();
        Self { what, position, cpu, changes: Vec::new(), result, passed: false, sure: false }
    }

    pub(super) fn note(&mut self, sure: bool, changes: &[Change], report: &CheckReport) {
        self.changes = changes.iter().map(|change| change.place.to_string()).collect();
        (self.result, self.sure) = (described(report), sure);
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "with {}", self.what)?;
        self.position.map_or(Ok(()), |position| write!(f, " in the {position} element"))?;
        self.cpu.map_or(Ok(()), |cpu| write!(f, " on CPU {cpu}"))?;
        if !self.changes.is_empty() {
            write!(f, " ({})", self.changes.join(", "))?;
        }
        write!(f, ", {}", self.result)
    }
}

#[derive(Debug, Serialize)]
pub struct Named {
    pub pack: String,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub kernel: String,
    pub node: Option<NodeReport>,
    pub tests: Vec<TestReport>,
    /// Checks that can run on this kernel, and that no test shows to change.
    pub uncovered: Vec<Named>,
    /// Empty for a live node, which these drills would crash.
    pub drills: Vec<DrillReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteReport>,
}

impl Report {
    pub(super) fn new(
        plan: &Plan,
        node: Option<NodeReport>,
        reports: BTreeMap<usize, TestReport>,
        drills: Vec<DrillReport>,
        site: Option<SiteReport>,
    ) -> Self {
        let mut covered = BTreeSet::new();
        for (n, test) in plan.tests.iter().enumerate() {
            let report = reports.get(&n);
            if !test.snapshot_only && report.is_some_and(|report| report.status == Outcome::Skipped)
            {
                continue;
            }
            covered.extend(test.expect.iter().filter_map(|expected| match expected {
                Expectation::Check { check, status: ExpectedOfCheck::Changed } => Some(*check),
                _ => None,
            }));
            // A trigger's test covers those of its Checks that saw the tamper.
            let passed = report.filter(|report| report.status == Outcome::Passed);
            let checks = passed.into_iter().flat_map(|report| &report.checks);
            covered.extend(checks.filter(|c| c.status == CheckStatus::Changed).map(|c| c.index));
        }
        let uncovered = (plan.checks.iter().enumerate())
            .filter(|(n, check)| !covered.contains(n) && !check.imported)
            .filter(|(_, check)| check.skipped.is_none() && check.error.is_none())
            .map(|(_, check)| Named { pack: check.pack.clone(), name: check.name.clone() });
        Self {
            kernel: plan.target.name.clone(),
            node,
            tests: reports.into_values().collect(),
            uncovered: uncovered.collect(),
            drills,
            site,
        }
    }
}

pub fn described(report: &CheckReport) -> String {
    let why = report.findings.first().map_or(&report.reason, |finding| &finding.message);
    let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
    format!("{} is {}{why}", report.name, word(report.status))
}
