//! The judges. None knows an operating system, and only `reference` knows a primitive.
//!
//! A judge says what is wrong and what went unmeasured. Only [`Outcome::status`] turns that into a
//! status, and it gives `unchanged` only if what was measured equals what was asked for.

pub mod baseline;
mod bounds;
mod describe;
mod expect;
mod reference;
mod sets;

use std::collections::BTreeSet;
use std::time::Duration;

use rimm_bundle::Judge;
use rimm_oracle::Values;
use rimm_wire::RecordKind;

use self::baseline::Revision;
use crate::job::Job;
use crate::program::{Run, Sample};
use crate::tally::{Count, Tally};
use crate::{CheckStatus, Finding, Item, Voucher};

#[derive(Debug, Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// Mismatches that were gone when measured again.
    pub transient: Vec<Finding>,
    /// Every measurement had a mismatch, and none stayed in one place.
    pub moving: bool,
    /// How long these findings must last, where that is longer than the Check's own `settle`.
    pub settle: Duration,
    /// Why something went unmeasured.
    pub errors: Vec<String>,
    /// The lists that were read first, to say what to measure or what to allow.
    pub lists: Vec<Vec<u8>>,
    /// What is under way on the node that could hide a change.
    pub unsure: Option<String>,
    pub skipped: Option<String>,
    /// Something worth saying of a result that is otherwise in order.
    pub note: Option<String>,
    pub voucher: Option<Voucher>,
    /// How many records were judged.
    pub records: u64,
    pub tally: Tally,
    pub withheld: BTreeSet<&'static str>,
    pub revision: Revision,
    /// None if the Check has no guard or bound, or they could not be read.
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
    /// Starts from what every judge agrees on: gaps are errors, finding records are findings, and
    /// so is a guard or a bound that has given way.
    pub async fn of(job: &Job, runs: &[Run]) -> Self {
        let (check, mut outcome) = (job.check(), Self::default());
        let subjects = check.subjects();
        outcome.tally.cpus.asked = if check.per_cpu { job.context.cpus.into() } else { 0 };
        for run in runs {
            let on_cpu = run.cpu.map(|cpu| format!("CPU {cpu}: ")).unwrap_or_default();
            outcome.errors.extend(run.gaps().map(|gap| format!("{on_cpu}{}", gap.reason)));
            outcome.records += run.items().len() as u64;
            let whole = run.gaps().next().is_none() && run.skipped.is_none();
            outcome.tally.cpus.measured += u64::from(whole && run.cpu.is_some());
            for (index, (step, measured)) in check.steps.iter().zip(&run.steps).enumerate() {
                let preparing = Tally { tasks: measured.tally.tasks, ..Tally::default() };
                outcome.tally += if subjects.contains(&index) { measured.tally } else { preparing };
                let listed = step.lists().chain(step.each).flat_map(|list| &run.steps[list].items);
                outcome.lists.push(listed.flat_map(|item| &item.value).copied().collect());
                if step.unsure.is_some() && !measured.items.is_empty() {
                    outcome.unsure.clone_from(&step.unsure);
                }
            }
            for item in run.steps.iter().flat_map(|step| &step.items) {
                outcome.withheld.extend(item.label_withheld.then_some("labels"));
                outcome.withheld.extend(item.value_withheld.then_some("values"));
                outcome
                    .findings
                    .extend((item.kind == RecordKind::Finding).then(|| job.verdict(item)));
            }
        }
        // One CPU with nothing to measure must not hide what the others found.
        outcome.skipped = runs.iter().find_map(|run| Some(run.skipped.clone()?.1));
        bounds::hold(job, runs, &mut outcome).await;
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

    /// Counts `tasks` that a judge ran by itself, each to its end.
    pub fn count_own(&mut self, tasks: usize) {
        self.tally.tasks += Count::whole(tasks as u64);
    }

    /// Why what was measured is not all that was asked for, if it is not.
    pub fn unmeasured(&self) -> Option<String> {
        match &self.errors[..] {
            [] if self.skipped.is_some() => None,
            [] => self.tally.shortfall(),
            [only] => Some(only.clone()),
            [first, rest @ ..] => Some(format!("{first} (and {} more)", rest.len())),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.unmeasured().is_none() && self.unsure.is_none() && self.skipped.is_none()
    }

    pub fn status(&self) -> (CheckStatus, String) {
        let unmeasured = self.unmeasured().or(self.unsure.clone());
        if let Some(first) = self.findings.first() {
            let mut reason = match self.findings.len() {
                1 => first.message.clone(),
                count => format!("{count} findings"),
            };
            if self.moving {
                reason.push_str("; it moves, and every measurement had a mismatch");
            }
            reason.extend(unmeasured.map(|why| format!("; not all was measured: {why}")));
            (CheckStatus::Changed, reason)
        } else if let Some(reason) = unmeasured {
            (CheckStatus::Error, reason)
        } else if let Some(reason) = &self.skipped {
            (CheckStatus::Skipped, reason.clone())
        } else if self.revision.first_seen.is_some() {
            let reason = "first value recorded; nothing verified yet";
            (CheckStatus::Baselined, self.note.clone().unwrap_or(reason.into()))
        } else if self.tally.elements == 0 {
            let note = self.note.as_deref().unwrap_or("measured, and empty");
            (CheckStatus::Unchanged, format!("0 elements: {note}"))
        } else {
            (CheckStatus::Unchanged, self.note.clone().unwrap_or_default())
        }
    }
}

/// Measures the job's Check once, and judges it.
pub async fn judge(job: &Job, judge: &Judge, sample: Option<Sample>) -> Outcome {
    if let Judge::Reference(members) = judge {
        return reference::judge(job, members, sample).await;
    }
    let steps = &job.check().steps;
    let runs = job.run_steps(steps, sample).await;
    let mut outcome = Outcome::of(job, &runs).await;
    // A set may be empty, and so may a list of ranges. Anything else must give a record.
    let ranges = steps.last().and_then(|last| last.each);
    let owes = |run: &Run| ranges.is_none_or(|ranges| !run.steps[ranges].items.is_empty());
    if !matches!(judge, Judge::Same { .. } | Judge::Allow { .. })
        && outcome.is_complete()
        && runs.iter().any(|run| owes(run) && run.items().is_empty())
    {
        outcome.errors.push("the Inspector gave no record, so nothing was measured".into());
    }
    outcome.voucher = Some(match judge {
        Judge::Baseline { grows, .. } => {
            // With this, a list of no ranges has a baseline too.
            let closing = ranges.map(|_| Item::bare(0, Vec::new()));
            let items = runs.iter().flat_map(|run| outcome.comparable(run)).chain(&closing);
            let items: Vec<_> = items.collect();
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
            for run in &runs {
                sets::same(job, run, views, *subset, &mut outcome).await;
            }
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
    outcome
}
