//! The judges, each of which adds its verdict to an [`Outcome`]. None knows an operating system.
//!
//! The judge of code against its image is a crate of its own, `rimm_reference`.

pub mod baseline;
mod bounds;
mod bytes;
mod elements;
mod expect;
mod programs;
mod sets;
mod slots;

use std::sync::{Arc, Mutex};

use rimm_bundle::{Judge, ReferenceJudge, Step};
use rimm_measure::{Item, Job, Outcome, Run, Sample, Sieve, ValueSource};

/// What the judges keep of one Check between its measurements in one boot.
#[derive(Default)]
pub struct JudgeState {
    /// A digest of the lists that its last measurement went by.
    pub lists: Option<[u8; 32]>,
    /// Few Checks have any.
    more: Option<Box<MoreState>>,
}

#[derive(Default)]
struct MoreState {
    reference: rimm_reference::State,
    programs: programs::Known,
}

pub type SharedState = Arc<Mutex<JudgeState>>;

/// Runs `steps`, and starts the outcome. A guard or a bound that has given way is a finding in it.
async fn measure(
    job: &Job,
    steps: &[Step],
    sample: Option<Sample>,
    sieve: Option<Sieve>,
) -> (Vec<Run>, Outcome) {
    let (runs, left_out) = job.run_steps(steps, sample, sieve).await;
    let mut outcome = Outcome::of(job, &runs, left_out);
    Box::pin(bounds::hold(job, &runs, &mut outcome)).await;
    (runs, outcome)
}

async fn by_reference(
    job: &Job,
    shared: &SharedState,
    judge: &ReferenceJudge,
    sample: Option<Sample>,
) -> Outcome {
    let slot = || shared.lock().expect("nothing panics under this lock");
    let mut state = slot().more.take().unwrap_or_default();
    let outcome = match rimm_reference::Judge::new(job, judge, sample, &mut state.reference) {
        Ok(mut judge) => {
            judge.prepare().await;
            let (runs, outcome) = measure(job, judge.steps(), sample, judge.sieve()).await;
            judge.finish(&runs, outcome).await
        }
        Err(error) => Outcome { errors: vec![error.cause], ..Outcome::default() },
    };
    slot().more = Some(state);
    outcome
}

/// Measures the job's Check once, and judges it.
///
/// What follows the steps is boxed, so that a Check is small while it waits for them.
pub async fn judge(
    job: &Job,
    state: &SharedState,
    judge: &Judge,
    sample: Option<Sample>,
) -> Outcome {
    if let Judge::Reference(reference) = judge {
        return Box::pin(by_reference(job, state, reference, sample)).await;
    }
    let steps = &job.check().steps;
    let (runs, mut outcome) = measure(job, steps, sample, sets::sieve(job, judge)).await;
    // A set may be empty, and so may a list of ranges. Anything else must give a record.
    let ranges = steps.last().and_then(|last| last.each);
    let owes = |run: &Run| ranges.is_none_or(|ranges| !run.steps[ranges].items.is_empty());
    if !matches!(judge, Judge::Same { .. } | Judge::Allow { .. } | Judge::Programs(_))
        && outcome.is_complete()
        && runs.iter().any(|run| owes(run) && run.items().is_empty())
    {
        outcome.errors.push("the Inspector gave no record, so nothing was measured".into());
    }
    outcome.source = Some(match judge {
        Judge::Baseline { grows, .. } => {
            // With this, a list of no ranges has a baseline too.
            let closing = ranges.map(|_| Item::bare(0, Vec::new()));
            let items = runs.iter().flat_map(|run| outcome.comparable(run)).chain(&closing);
            let items: Vec<_> = items.collect();
            let compare = if *grows { baseline::compare_growing } else { baseline::compare };
            compare(job, &items, &mut outcome);
            Box::pin(baseline::vouch(job, &runs, &mut outcome)).await
        }
        Judge::Expect { any_of } => {
            Box::pin(expect::compare(job, &runs, any_of, &mut outcome)).await;
            ValueSource::Expect
        }
        Judge::Track(rules) => {
            Box::pin(elements::track::judge(job, rules, &runs, &mut outcome)).await;
            ValueSource::Baseline
        }
        Judge::Group(rules) => {
            Box::pin(elements::group::judge(job, rules, &runs, &mut outcome)).await;
            ValueSource::Rule
        }
        Judge::Same { left, right, left_name, right_name, subset } => {
            let views = [(*left, left_name.as_str()), (*right, right_name.as_str())];
            for run in &runs {
                Box::pin(sets::same(job, run, views, *subset, &mut outcome)).await;
            }
            ValueSource::Rule
        }
        Judge::Allow { labels, values, section, message } => {
            match sets::AllowList::new(&job.context.bundle, labels, values, section.as_deref()) {
                Ok(list) => {
                    runs.iter().for_each(|run| sets::allow(job, run, &list, message, &mut outcome));
                }
                Err(error) => outcome.errors.push(error.cause),
            }
            ValueSource::AllowList
        }
        Judge::Bytes(judge) => {
            let compared = bytes::compare(job, &runs, judge, &mut outcome);
            outcome.errors.extend(compared.err().map(|error| error.cause));
            ValueSource::Reference
        }
        Judge::Programs(rules) => {
            let slot = || state.lock().expect("nothing panics under this lock");
            let mut more = slot().more.take().unwrap_or_default();
            for run in &runs {
                Box::pin(programs::judge(job, rules, run, &mut more.programs, &mut outcome)).await;
            }
            slot().more = Some(more);
            ValueSource::AllowList
        }
        Judge::Slots(rules) => {
            for run in runs.iter().filter(|run| !run.items().is_empty()) {
                let judged = Box::pin(slots::judge(job, rules, run, &mut outcome)).await;
                outcome.errors.extend(judged.err().map(|error| error.cause));
            }
            ValueSource::Rule
        }
        Judge::Verdict | Judge::Reference(_) => ValueSource::Rule,
    });
    outcome
}
