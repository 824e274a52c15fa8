//! What one measurement of a Check came to.
//!
//! A judge says what is wrong and what went unmeasured. Only [`Outcome::status`] turns that into a
//! status, and it gives `unchanged` only if what was measured equals what was asked for.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rimm_wire::RecordKind;
use serde::{Deserialize, Serialize};

use crate::{Count, Finding, Item, Job, LeftOut, Run, Tally, Values};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Unchanged,
    Changed,
    /// This measurement became the baseline, so it verified nothing.
    Baselined,
    Skipped,
    Error,
}

/// Where the expected values came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueSource {
    Image,
    Expect,
    Baseline,
    AllowList,
    /// Bytes that a plugin took from a file, or derived while the pack was compiled.
    Reference,
    /// A rule that needs no stored value: a primitive's verdict, or two views that must agree.
    Rule,
}

/// What a measurement asks of its Check's baseline.
#[derive(Debug, Default)]
pub struct BaselineUpdate {
    /// The baseline to keep, if some of its values are first sights.
    pub first_seen: Option<Values>,
    /// Those first sights keep the Check's rule, so nothing in them is taken on trust.
    pub vouched: bool,
    /// What would have been the baseline breaks that rule, and is `observed` instead.
    pub refused: bool,
    /// The baseline to keep, if it gained or renamed entries and took nothing on trust.
    pub grown: Option<Values>,
    /// The baseline as it would be if the changes were accepted.
    pub observed: Option<Values>,
    /// Some of those changes are in values that a reboot renews.
    pub of_this_boot: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// What would be findings, if the site file did not approve them.
    pub approved: Vec<Finding>,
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
    pub source: Option<ValueSource>,
    /// How many records were judged.
    pub records: u64,
    pub tally: Tally,
    /// The CPUs that were not asked for, in ascending order.
    pub left_out: Vec<LeftOut>,
    pub withheld: BTreeSet<&'static str>,
    pub update: BaselineUpdate,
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
    /// Starts from what every judge agrees on: gaps are errors, and finding records are findings.
    pub fn of(job: &Job, runs: &[Run], left_out: Vec<LeftOut>) -> Self {
        let (check, mut outcome) = (job.check(), Self::default());
        let subjects = check.subjects();
        if check.per_cpu {
            outcome.tally.cpus.asked = u64::from(job.context.cpus) - left_out.len() as u64;
        }
        outcome.left_out = left_out;
        let lists: HashSet<_> = check.steps.iter().flat_map(|x| x.lists().chain(x.each)).collect();
        let mut counted = HashSet::new();
        for run in runs {
            let on_cpu = run.cpu.map(|cpu| format!("CPU {cpu}: ")).unwrap_or_default();
            outcome.errors.extend(run.gaps().map(|gap| format!("{on_cpu}{}", gap.reason)));
            let sifted = run.steps.last().map_or(0, |last| last.tally.sifted);
            outcome.records += run.items().len() as u64 + sifted;
            let whole = run.gaps().next().is_none() && run.skipped.is_none();
            outcome.tally.cpus.measured += u64::from(whole && run.cpu.is_some());
            for (index, (step, measured)) in check.steps.iter().zip(&run.steps).enumerate() {
                // A step that the CPUs share counts once.
                if !counted.insert(Arc::as_ptr(measured)) {
                    continue;
                }
                let preparing = Tally { tasks: measured.tally.tasks, ..Tally::default() };
                outcome.tally += if subjects.contains(&index) { measured.tally } else { preparing };
                if lists.contains(&index) && !measured.items.is_empty() {
                    let values = measured.items.iter().flat_map(|item| &item.value);
                    outcome.lists.push(values.copied().collect());
                }
                if step.unsure.is_some() && !measured.items.is_empty() {
                    outcome.unsure.clone_from(&step.unsure);
                }
                for item in &measured.items {
                    outcome.withheld.extend(item.label_withheld.then_some("labels"));
                    outcome.withheld.extend(item.value_withheld.then_some("values"));
                    if item.kind == RecordKind::Finding {
                        outcome.add_verdict(job, item);
                    }
                }
            }
        }
        // One CPU with nothing to measure must not hide what the others found.
        outcome.skipped = runs.iter().find_map(|run| Some(run.skipped.clone()?.1));

        outcome
    }

    fn add_verdict(&mut self, job: &Job, item: &Item) {
        let finding = job.verdict(item);
        if job.context.bundle.plan.primitives[item.primitive].errors.contains(&item.code.into()) {
            let label = finding.label.map(|label| format!("{label}: ")).unwrap_or_default();
            self.errors.push(label + &finding.message);
        } else {
            self.findings.push(finding);
        }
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

    /// Whether the node has this CPU in this boot, and it was asked for.
    pub fn covers(&self, job: &Job, cpu: u16) -> bool {
        cpu < job.context.cpus && self.left_out.binary_search_by_key(&cpu, |one| one.cpu).is_err()
    }

    pub fn status(&self) -> (CheckStatus, String) {
        let (status, reason) = self.judgement();
        let mut parts = LeftOut::describe(&self.left_out);
        if status == CheckStatus::Skipped && self.skipped.is_some() {
            parts.clear();
        }
        if !self.approved.is_empty() {
            parts.push(format!("{} approved by the site file", self.approved.len()));
        }
        parts.splice(..0, Some(reason).filter(|reason| !reason.is_empty()));
        (status, parts.join("; "))
    }

    fn judgement(&self) -> (CheckStatus, String) {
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
        } else if self.update.first_seen.is_some() && !self.update.vouched {
            let reason = "first value recorded; nothing verified yet";
            (CheckStatus::Baselined, self.note.clone().unwrap_or(reason.into()))
        } else if let unseen @ 1.. = LeftOut::in_guests(&self.left_out).count() as u64 {
            let seen = self.tally.cpus.measured;
            (CheckStatus::Skipped, format!("verified on only {seen} of {} CPUs", seen + unseen))
        } else if self.tally.elements == 0 {
            let note = self.note.as_deref().unwrap_or("measured, and empty");
            (CheckStatus::Unchanged, format!("0 elements: {note}"))
        } else {
            (CheckStatus::Unchanged, self.note.clone().unwrap_or_default())
        }
    }
}
