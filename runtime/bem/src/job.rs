//! One measurement of one Check, from its first Task to its report.

use std::any::Any;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rimm_bundle::{Check, Step};

use crate::confirm::{Confirmation, Patience, Sight, Verdict};
use crate::judge::baseline::Stored;
use crate::judge::{Bounds, Outcome, judge};
use crate::program::{Context, Run, Sample};
use crate::{CheckReport, Finding};

/// A mismatch that moves must be in this many measurements in a row, and last for this many times
/// the Check's `settle`. A structure in mid-update may spoil as many measurements.
const TRIES: u32 = 8;
const SETTLES: u32 = 3;
const RACED: &str = "the kernel kept changing the lists that this Check goes by, so its mismatches could not be confirmed or cleared";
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

/// A finding is known again by its label or its value: the address alone may have a new owner,
/// and a process can rename itself at will.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Mark {
    Label(Place, Option<String>),
    Value(Place, String),
}

fn marks(finding: &Finding) -> impl Iterator<Item = Mark> + use<> {
    let value = finding.found.clone().map(|found| Mark::Value(place(finding), found));
    value.into_iter().chain([Mark::Label(place(finding), finding.label.clone())])
}

/// `lists` are those of the measurement before, if there was one.
fn sight(outcome: &Outcome, lists: Option<&Vec<Vec<u8>>>) -> Sight<Mark> {
    let whole = outcome.unmeasured().is_none();
    let raced = outcome.unsure.is_some() || lists.is_some_and(|lists| *lists != outcome.lists);
    // In a race, one address has one owner after another, and only a label or a value tells them apart.
    let telling = |f: &Finding| marks(f).take(if raced && f.label.is_none() { 1 } else { 2 });
    match (&outcome.findings[..], &outcome.unsure) {
        ([], None) if whole => Sight::Clean,
        ([], Some(_)) if whole => Sight::Pending,
        ([], _) => Sight::Failed,
        (all, _) => Sight::Wrong { marks: all.iter().flat_map(telling).collect(), whole, raced },
    }
}

impl Job {
    pub fn check(&self) -> &Check {
        &self.context.bundle.plan.checks[self.index]
    }

    /// Runs `steps`, which are the Check's or its first few: once, or once for each CPU.
    pub async fn run_steps(&self, steps: &[Step], sample: Option<Sample>) -> Vec<Run> {
        let cpus: Vec<_> = match self.check().per_cpu {
            true => (0..self.context.cpus).map(Some).collect(),
            false => vec![None],
        };
        join_all(cpus.into_iter().map(|cpu| self.context.run(steps, cpu, sample))).await
    }

    pub async fn run(mut self) -> (CheckReport, Outcome) {
        // A mismatch is looked for again where it was seen, so a job draws one sample.
        let sample = self.sample.map(Sample::draw);
        let mut outcome = self.measure(sample).await;
        if self.check().live || matches!(outcome.bounds, Some(Bounds::Broken(_))) {
            outcome = self.confirm(outcome, sample).await;
        }
        let (status, reason) = outcome.status();
        let kept = |findings: &mut Vec<Finding>| findings.drain(..).take(MAX_FINDINGS).collect();
        let report = CheckReport {
            findings: kept(&mut outcome.findings),
            transient: kept(&mut outcome.transient),
            vouched_by: outcome.voucher,
            records: outcome.records,
            elements: outcome.tally.elements,
            bytes: outcome.tally.bytes.measured,
            cpus: outcome.tally.cpus.measured as u16,
            withheld: outcome.withheld.iter().map(|what| what.to_string()).collect(),
            ..CheckReport::bare(self.index, self.check(), status, reason)
        };
        (report, outcome)
    }

    async fn measure(&self, sample: Option<Sample>) -> Outcome {
        match (&self.check().skipped, &self.check().judge) {
            (None, Some(rule)) => judge(self, rule, sample).await,
            (skipped, _) => Outcome { skipped: skipped.clone(), ..Outcome::default() },
        }
    }

    /// Measures again until there is a verdict, and makes the last measurement agree with it.
    async fn confirm(&mut self, mut latest: Outcome, sample: Option<Sample>) -> Outcome {
        let (mut confirmation, priority) = (Confirmation::default(), self.context.priority);
        let (mut earlier, mut began, mut tries) = (Vec::new(), Instant::now(), 0);
        let mut lists = None;
        let verdict = loop {
            let settle = Duration::from_millis(self.check().settle_ms).max(latest.settle);
            let patience = Patience { settle, tries: TRIES, time: settle * SETTLES };
            let sight = sight(&latest, lists.as_ref());
            match confirmation.observe(sight, began..Instant::now(), patience) {
                Some(verdict) => break verdict,
                None => earlier = distinct([earlier, latest.findings, latest.transient].concat()),
            }
            earlier.truncate(MAX_FINDINGS);
            lists = Some(latest.lists);
            // Waiting for a mismatch to settle must not hold up the other Checks.
            tries += 1;
            self.context.priority =
                priority.saturating_add(if tries < TRIES { AT_ONCE } else { 0 });
            began = Instant::now();
            latest = self.measure(sample).await;
        };
        match verdict {
            Verdict::Lasting(lasting) => earlier.extend(
                latest.findings.extract_if(.., |f| !marks(f).any(|mark| lasting.contains(&mark))),
            ),
            Verdict::Moving => latest.moving = true,
            Verdict::Unknown if !latest.findings.is_empty() => {
                earlier.append(&mut latest.findings);
                latest.errors.push(RACED.into());
            }
            Verdict::Unknown if !earlier.is_empty() => {
                latest.errors.push("a mismatch could not be confirmed or cleared".into());
            }
            Verdict::Unknown | Verdict::Clean => {}
        }
        if latest.findings.is_empty() {
            // What was not confirmed must not be there for an operator to accept.
            latest.revision.observed = None;
            latest.bounds.take_if(|bounds| matches!(bounds, Bounds::Broken(_)));
        }
        let found: HashSet<_> = latest.findings.iter().flat_map(marks).collect();
        earlier.retain(|finding| !marks(finding).any(|mark| found.contains(&mark)));
        latest.transient = distinct([earlier, latest.transient].concat());
        latest.findings = distinct(latest.findings);
        latest
    }
}

/// A walk may come to one element twice, and so may two measurements.
fn distinct(mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut seen = HashSet::new();
    findings.retain(|f| seen.insert((place(f), f.label.clone(), f.found.clone())));
    findings
}
