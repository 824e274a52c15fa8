//! One measurement of one Check, from its first Task to its report.

use std::any::Any;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rimm_bundle::Check;

use crate::judge::baseline::Stored;
use crate::judge::{Outcome, judge};
use crate::program::{Context, Run};
use crate::{CheckReport, Finding};

/// A mismatch in live state counts once this many measurements in a row have shown it.
const CONFIRMATIONS: u32 = 3;
/// A structure in mid-update spoils a measurement, so there may be this many in all; more for
/// a Check that is given time to settle.
const MAX_MEASUREMENTS: u32 = 8;
const MAX_FINDINGS: usize = 1000;
/// Added to a Check's priority when it is measured again.
const AT_ONCE: i64 = 1 << 20;

/// What a judge keeps of one Check between measurements, for one boot.
pub type Memory = Arc<Mutex<Option<Box<dyn Any + Send>>>>;

pub struct Job {
    pub context: Context,
    pub index: usize,
    /// The HCM's name for this boot of the node.
    pub boot: String,
    pub stored: Stored,
    /// The percentage to measure this time, if not all.
    pub sample: Option<f64>,
    pub memory: Memory,
}

type Place = (Option<u16>, Option<String>, String);

fn place(finding: &Finding) -> Place {
    (finding.cpu, finding.address.clone(), finding.message.clone())
}

/// Whether a finding is one of `findings`, measured again. Either its label or its value must have
/// stayed: the address alone may have a new owner, and a process can rename itself at will.
fn among(findings: &[Finding]) -> impl Fn(&Finding) -> bool + use<> {
    let labels: HashSet<_> = findings.iter().map(|f| (place(f), f.label.clone())).collect();
    let values: HashSet<_> = findings.iter().map(|f| (place(f), f.found.clone())).collect();
    move |f| {
        labels.contains(&(place(f), f.label.clone()))
            || (f.found.is_some() && values.contains(&(place(f), f.found.clone())))
    }
}

impl Job {
    pub fn check(&self) -> &Check {
        &self.context.bundle.plan.checks[self.index]
    }

    /// Runs the Check's steps: once, or once for each CPU.
    pub async fn run_steps(&self) -> Vec<Run> {
        let check = self.check();
        let cpus: Vec<_> =
            if check.per_cpu { (0..self.context.cpus).map(Some).collect() } else { vec![None] };
        join_all(cpus.into_iter().map(|cpu| self.context.run(&check.steps, cpu, self.sample))).await
    }

    pub async fn run(mut self) -> (CheckReport, Outcome) {
        let mut outcome = self.measure().await;
        if self.check().live {
            outcome = self.confirm(outcome).await;
            // A walk may come to one element twice.
            let mut seen = HashSet::new();
            outcome.findings.retain(|f| seen.insert((place(f), f.label.clone(), f.found.clone())));
        }
        let (status, reason) = outcome.status();
        let kept = |findings: &mut Vec<Finding>| findings.drain(..).take(MAX_FINDINGS).collect();
        let report = CheckReport {
            findings: kept(&mut outcome.findings),
            transient: kept(&mut outcome.transient),
            vouched_by: outcome.voucher,
            records: outcome.records,
            bytes: outcome.bytes,
            withheld: outcome.withheld.iter().map(|what| what.to_string()).collect(),
            ..CheckReport::bare(self.index, self.check(), status, reason)
        };
        (report, outcome)
    }

    async fn measure(&self) -> Outcome {
        match (&self.check().skipped, &self.check().judge) {
            (None, Some(rule)) => judge(self, rule).await,
            (skipped, _) => Outcome { skipped: skipped.clone(), ..Outcome::default() },
        }
    }

    /// Measures again until each mismatch has either lasted or gone.
    async fn confirm(&mut self, mut latest: Outcome) -> Outcome {
        let settle = Duration::from_millis(self.check().settle_ms);
        let priority = self.context.priority;
        let (mut suspects, mut transient) = (Vec::<Finding>::new(), Vec::new());
        let (mut first_sighted, mut measured_from) = (Instant::now(), Instant::now());
        let (mut sightings, mut last_sighting, mut lasted) = (0, 0, false);
        for measurement in 1.. {
            if sightings == 0 {
                first_sighted = Instant::now();
                suspects = latest.findings.clone();
                sightings = u32::from(!suspects.is_empty());
            } else {
                let lasts = among(&latest.findings);
                // A spoilt measurement can confirm a suspect, but it cannot clear one.
                if latest.errors.is_empty() || suspects.iter().any(&lasts) {
                    transient.extend(suspects.extract_if(.., |finding| !lasts(finding)));
                    (sightings, last_sighting) = (sightings + 1, measurement);
                    let waited = measured_from.saturating_duration_since(first_sighted);
                    lasted = sightings >= CONFIRMATIONS && waited >= settle;
                }
            }
            let settled = if suspects.is_empty() { latest.errors.is_empty() } else { lasted };
            let waiting = !settle.is_zero()
                && !suspects.is_empty()
                && measurement - last_sighting < MAX_MEASUREMENTS;
            if settled || (measurement >= MAX_MEASUREMENTS && !waiting) {
                break;
            }
            if suspects.is_empty() {
                (sightings, lasted) = (0, false);
            }
            // Waiting for a mismatch to settle must not hold up the other Checks.
            let boost = if measurement < MAX_MEASUREMENTS { AT_ONCE } else { 0 };
            self.context.priority = priority.saturating_add(boost);
            measured_from = Instant::now();
            latest = self.measure().await;
        }
        if !lasted && !suspects.is_empty() {
            latest.errors.push("a mismatch could not be confirmed or cleared".into());
            transient.append(&mut suspects);
        }
        let confirmed = among(&suspects);
        transient.extend(latest.findings.extract_if(.., |f| !confirmed(f)));
        if latest.findings.is_empty() {
            latest.revision.observed = None;
        }
        latest.transient.extend(transient);
        latest
    }
}
