//! The `expect` judge, which compares values with those that the Check states.

use futures_util::future::join_all;
use rimm_bundle::Allowed;
use rimm_error::Result;

use rimm_measure::Job;
use rimm_measure::Outcome;
use rimm_measure::Run;
use rimm_measure::{Finding, Item};

/// An allowed value with its expressions worked out.
enum Resolved<'a> {
    Value(u64),
    Bytes(&'a [u8]),
    Range(u64, u64),
}

/// Adds a finding for each value that is not allowed, and that the Check's `unless` does not excuse.
pub async fn compare(job: &Job, runs: &[Run], any_of: &[Allowed], outcome: &mut Outcome) {
    let mut wrong: Vec<_> =
        runs.iter().map(|run| (run.cpu, mismatches(job, run, any_of, outcome))).collect();
    wrong.retain(|(_, findings)| !findings.is_empty());
    if let Some(probe) = &job.check().unless {
        let asked: Vec<_> = wrong.iter().map(|(cpu, _)| job.context.holds(probe, *cpu)).collect();
        let mut holds = join_all(asked).await.into_iter();
        let excused = wrong.extract_if(.., |_| holds.next() == Some(true));
        outcome.note = excuse_note(&probe.name, &Vec::from_iter(excused.map(|(cpu, _)| cpu)));
    }
    outcome.findings.extend(wrong.into_iter().flat_map(|(_, findings)| findings));
}

fn excuse_note(excuse: &str, cpus: &[Option<u16>]) -> Option<String> {
    let place = match cpus {
        [] => return None,
        [None, ..] => String::new(),
        [Some(cpu)] => format!(" on CPU {cpu}"),
        [Some(cpu), more @ ..] => format!(" on CPU {cpu} and {} more", more.len()),
    };
    Some(format!("{excuse} allows another value{place}"))
}

fn mismatches(job: &Job, run: &Run, any_of: &[Allowed], outcome: &mut Outcome) -> Vec<Finding> {
    let (last, mut findings) = (run.steps.len() - 1, Vec::new());
    for item in outcome.comparable(run) {
        let scope = run.at(Some((last, item)));
        let resolved = any_of.iter().map(|allowed| {
            Ok(match allowed {
                Allowed::Value { value } => Resolved::Value(value.evaluate(&scope)?),
                Allowed::Bytes { bytes } => Resolved::Bytes(bytes),
                Allowed::Range { low, high } => {
                    Resolved::Range(low.evaluate(&scope)?, high.evaluate(&scope)?)
                }
            })
        });
        match resolved.collect::<Result<Vec<_>>>() {
            Err(error) => outcome.errors.push(error.cause),
            Ok(allowed) if allowed.iter().any(|allowed| allowed.admits(item)) => {}
            Ok(allowed) => findings.push(mismatch(job, item, &allowed)),
        }
    }
    findings
}

fn mismatch(job: &Job, item: &Item, allowed: &[Resolved]) -> Finding {
    let mut finding = job.finding(item, "the value is not the expected one");
    finding.approval = job.setting_approval(item);
    let shown: Vec<String> = allowed.iter().map(|allowed| allowed.show(job)).collect();
    finding.expected = Some(shown.join(" or "));
    if allowed.iter().any(|allowed| matches!(allowed, Resolved::Bytes(_))) && !item.value_withheld {
        finding.found = Some(show_bytes(&item.value));
    }
    finding
}

fn show_bytes(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.trim_end_matches('\0').contains('\0') => {
            format!("{:?}", text.trim_end_matches('\0'))
        }
        _ => hex::encode(bytes),
    }
}

impl Resolved<'_> {
    fn admits(&self, item: &Item) -> bool {
        match *self {
            Self::Value(value) => item.word(0) == Some(value),
            Self::Bytes(bytes) => item.value == bytes,
            Self::Range(low, high) => item.word(0).is_some_and(|word| (low..high).contains(&word)),
        }
    }

    fn show(&self, job: &Job) -> String {
        match *self {
            Self::Value(value) => job.show_word(value),
            Self::Bytes(bytes) => show_bytes(bytes),
            Self::Range(low, high) => format!("{} .. {}", job.show_word(low), job.show_word(high)),
        }
    }
}
