//! The judges: a small, general set that knows no primitive and no operating system.
//!
//! A judge says what is wrong and what went unmeasured. Only [`Outcome::status`] turns that into a
//! status, and it gives `unchanged` only for something that was measured in full.

pub mod baseline;
mod describe;
mod expect;
mod reference;
mod sets;

use std::collections::BTreeSet;

use rimm_bundle::Judge;
use rimm_oracle::Values;
use rimm_wire::RecordKind;

use self::baseline::Revision;
use crate::job::Job;
use crate::program::Run;
use crate::{CheckStatus, Finding, Item, Voucher};

#[derive(Debug, Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// Mismatches that were gone when measured again.
    pub transient: Vec<Finding>,
    /// Why something went unmeasured.
    pub errors: Vec<String>,
    pub skipped: Option<String>,
    /// Something worth saying of a result that is otherwise in order.
    pub note: Option<String>,
    pub voucher: Option<Voucher>,
    /// How many records were judged, and how many bytes of memory they cover.
    pub records: u64,
    pub bytes: u64,
    pub withheld: BTreeSet<&'static str>,
    pub revision: Revision,
    /// None if what the Oracle holds of the Check's guards and bounds is still right.
    pub bounds: Option<Bounds>,
}

/// What a measurement asks of the record of its Check's guards and bounds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Bounds {
    /// It measured no less than before. These values take the record's place, unasked.
    Held(Values),
    /// It was skipped or shrunk. The record stays, until an operator accepts these values.
    Broken(Values),
}

impl Outcome {
    /// Starts from what every judge agrees on: gaps are errors, and finding records are findings.
    pub fn of(job: &Job, runs: &[Run]) -> Self {
        let mut outcome = Self::default();
        for run in runs {
            let on_cpu = run.cpu.map(|cpu| format!("CPU {cpu}: ")).unwrap_or_default();
            outcome.errors.extend(run.gaps().map(|gap| format!("{on_cpu}{}", gap.reason)));
            outcome.records += run.items().len() as u64;
            outcome.bytes += run.items().iter().map(|item| item.length).sum::<u64>();
            for item in run.steps.iter().flat_map(|step| &step.items) {
                outcome.withheld.extend(item.label_withheld.then_some("labels"));
                outcome.withheld.extend(item.value_withheld.then_some("values"));
                outcome
                    .findings
                    .extend((item.kind == RecordKind::Finding).then(|| job.verdict(item)));
            }
        }
        // One CPU with nothing to measure must not hide what the others found.
        if let Some(reason) = runs.iter().find_map(|run| run.skipped.clone()) {
            outcome.skipped = Some(reason);
        }
        outcome
    }

    /// The last step's records that a judge can compare. One whose value is withheld is an error.
    pub fn comparable<'a>(&mut self, run: &'a Run) -> Vec<&'a Item> {
        let items = run.items().iter().filter(|item| item.kind != RecordKind::Finding);
        let (withheld, items): (Vec<_>, Vec<_>) = items.partition(|item| item.value_withheld);
        if !withheld.is_empty() {
            self.errors.push("the firmware withheld the values that this Check judges".into());
        }
        items
    }

    pub fn is_complete(&self) -> bool {
        self.errors.is_empty() && self.skipped.is_none()
    }

    pub fn status(&self) -> (CheckStatus, String) {
        let unmeasured = match &self.errors[..] {
            [] => None,
            [only] => Some(only.clone()),
            [first, rest @ ..] => Some(format!("{first} (and {} more)", rest.len())),
        };
        if let Some(first) = self.findings.first() {
            let mut reason = match self.findings.len() {
                1 => first.message.clone(),
                count => format!("{count} findings"),
            };
            reason.extend(unmeasured.map(|why| format!("; not all was measured: {why}")));
            (CheckStatus::Changed, reason)
        } else if let Some(reason) = unmeasured {
            (CheckStatus::Error, reason)
        } else if let Some(reason) = &self.skipped {
            (CheckStatus::Skipped, reason.clone())
        } else if self.records == 0 {
            (CheckStatus::Error, "the Inspector gave no record, so nothing was measured".into())
        } else if self.revision.first_seen.is_some() {
            let reason = "first value recorded; nothing verified yet";
            (CheckStatus::Baselined, self.note.clone().unwrap_or(reason.into()))
        } else {
            (CheckStatus::Unchanged, self.note.clone().unwrap_or_default())
        }
    }
}

/// Measures the job's Check once, and judges it.
pub async fn judge(job: &Job, judge: &Judge) -> Outcome {
    if let Judge::Reference(members) = judge {
        return reference::judge(job, members).await;
    }
    let runs = job.run_steps().await;
    let mut outcome = Outcome::of(job, &runs);
    outcome.voucher = Some(match judge {
        Judge::Baseline { grows, .. } => {
            let items: Vec<_> = runs.iter().flat_map(|run| outcome.comparable(run)).collect();
            let compare = if *grows { baseline::compare_growing } else { baseline::compare };
            compare(job, &items, &mut outcome);
            Voucher::Baseline
        }
        Judge::Expect { any_of } => {
            runs.iter().for_each(|run| expect::compare(job, run, any_of, &mut outcome));
            Voucher::Expect
        }
        Judge::Same { left, right, left_name, right_name, subset } => {
            let views = [(*left, left_name.as_str()), (*right, right_name.as_str())];
            runs.iter().for_each(|run| sets::same(job, run, views, *subset, &mut outcome));
            Voucher::Rule
        }
        Judge::Allow { labels, values, section, message } => {
            match sets::AllowList::new(&job.context.bundle, labels, values, section.as_deref()) {
                Ok(list) => {
                    runs.iter().for_each(|run| sets::allow(job, run, &list, message, &mut outcome));
                }
                Err(reason) => outcome.errors.push(reason),
            }
            Voucher::AllowList
        }
        Judge::Verdict | Judge::Reference(_) => Voucher::Rule,
    });
    // An empty list is a fair answer for a set, where the walk itself succeeded; not for the rest.
    let of_sets = matches!(judge, Judge::Same { .. } | Judge::Allow { .. });
    if of_sets && outcome.records == 0 && outcome.is_complete() {
        outcome.records = runs.len() as u64;
        outcome.note = Some("measured, and empty".into());
    } else if !of_sets && outcome.is_complete() && runs.iter().any(|run| run.items().is_empty()) {
        outcome.errors.push("the Inspector gave no record, so nothing was measured".into());
    }
    outcome
}
