//! Reports a Check that the monitored system would now skip, or would make cover less than before.
//!
//! The record has an entry `[cpuN/]name` for each bound. Its value is the word, and then a word
//! for the boot in which it holds, which is 0 if it holds in every boot.

use std::time::Duration;

use rimm_bundle::{Bound, Check, Rule, Step};
use rimm_error::Result;
use rimm_oracle::Values;

use crate::crypto;
use rimm_measure::Finding;
use rimm_measure::Job;
use rimm_measure::Run;
use rimm_measure::{Bounds, Outcome};

/// A kernel unlists a thing before it frees it, and has it in place before it lists it.
const PRESENCE_SETTLE: Duration = Duration::from_secs(3);
/// Any other number may be a physical address that boot chose.
const LASTING: std::ops::Range<u64> = 1..1 << 20;
const ACCEPT: &str = "if that is intended, run `rimm baseline accept`";

/// Adds a finding for each bound that has given way, and says what the record should become.
pub async fn hold(job: &Job, runs: &[Run], outcome: &mut Outcome) {
    let check = job.check();
    if !check.has_bounds() {
        return;
    }
    let this_boot = u64::from_le_bytes(crypto::sha256(&[job.boot.as_bytes()]).as_chunks().0[0]) | 1;
    let mut record: Values = job.stored.bounds.clone().unwrap_or_default();
    // The bounds of an earlier edit go; those of a CPU that is away stay.
    record.retain(|name, _| check.bounds().iter().any(|bound| name.ends_with(&stem(check, bound))));
    let (mut broken, mut whole) = (false, true);
    for run in runs {
        let failed = run.gaps().next().is_some();
        whole &= !failed;
        for bound in check.bounds() {
            let Some((word, lasts)) = reading(run, &bound.rule) else { continue };
            let cpu = run.cpu.map(|cpu| format!("cpu{cpu}/")).unwrap_or_default();
            let name = cpu + &stem(check, bound);
            let held = record.get(&name).and_then(|entry| held_in(entry, this_boot));
            match breach(job, run, bound, held.unwrap_or(word), word, outcome).await {
                Ok(Some(finding)) => {
                    outcome.findings.push(Finding { cpu: run.cpu, of_a_bound: true, ..finding });
                    broken = true;
                }
                // A word that led nowhere must not become the one that is held.
                Ok(None) if failed => continue,
                Ok(None) => {}
                Err(error) => {
                    outcome.errors.push(error.cause);
                    whole = false;
                    continue;
                }
            }
            let boot = if lasts { 0 } else { this_boot };
            record.insert(name, [word.to_le_bytes(), boot.to_le_bytes()].concat());
        }
    }
    outcome.bounds = match broken {
        true => Some(Bounds::Broken(record)),
        false => whole.then_some(Bounds::Held(record)),
    };
}

/// A length or a word means something else once the Check is edited.
fn stem(check: &Check, bound: &Bound) -> String {
    match bound.rule {
        Rule::Guard { .. } | Rule::Presence { .. } => bound.name.clone(),
        Rule::Least { .. } | Rule::Fixed { .. } => {
            format!("{} [{:.8}]", bound.name, check.fingerprint)
        }
    }
}

fn held_in(entry: &[u8], this_boot: u64) -> Option<u64> {
    let ([word, boot], []) = entry.as_chunks() else { return None };
    [0, this_boot].contains(&u64::from_le_bytes(*boot)).then(|| u64::from_le_bytes(*word))
}

/// The bound's word in this run, if the run came that far, and whether it outlives a reboot.
fn reading(run: &Run, rule: &Rule) -> Option<(u64, bool)> {
    let first = |step: usize| match (run.steps[step].items.first(), &run.skipped) {
        (Some(item), _) => Some(Some(item.key)),
        (None, Some((skipped, _))) if *skipped == step => Some(None),
        (None, _) => None,
    };
    Some(match rule {
        Rule::Guard { step, one_boot } => (first(*step)?.is_some().into(), !one_boot),
        Rule::Presence { step, .. } => (first(*step)?.unwrap_or(0), false),
        Rule::Least { value } => {
            let is_address = |part| run.evaluate(part).is_ok_and(|word| word >> 63 != 0);
            let of_addresses = value.words().into_iter().any(|(_, part)| is_address(part));
            (run.evaluate(value).ok()?, !of_addresses)
        }
        Rule::Fixed { value } => {
            run.evaluate(value).ok().map(|word| (word, LASTING.contains(&word)))?
        }
    })
}

async fn breach(
    job: &Job,
    run: &Run,
    bound: &Bound,
    held: u64,
    word: u64,
    outcome: &mut Outcome,
) -> Result<Option<Finding>> {
    let name = &bound.name;
    let finding = |message: String| Finding {
        message: format!("{message}; {ACCEPT}"),
        severity: job.check().severity,
        ..Finding::default()
    };
    let with_words = |message| Finding {
        found: Some(job.show_word(word)),
        expected: Some(job.show_word(held)),
        ..finding(message)
    };
    Ok(match &bound.rule {
        Rule::Guard { .. } if word < held => {
            Some(finding(format!("this Check ran before, and {name} would now skip it")))
        }
        Rule::Presence { witness, .. } if word == 0 && held != 0 => {
            let lingers = is_there(job, run, witness, held).await?;
            if lingers {
                outcome.settle = PRESENCE_SETTLE;
            }
            let message = format!("{name} has left the kernel's list, and is still in memory");
            lingers.then(|| Finding { address: Some(format!("{held:#x}")), ..finding(message) })
        }
        // A length that has wrapped around is less than none.
        Rule::Least { .. } if word.cast_signed() < held.cast_signed() => {
            Some(with_words(format!("{name} has shrunk, so this Check covers less than it did")))
        }
        Rule::Fixed { .. } if word != held => {
            Some(with_words(format!("{name} has changed, and it decides what this Check covers")))
        }
        _ => None,
    })
}

/// Memory that the Inspector cannot read has been freed.
async fn is_there(job: &Job, run: &Run, witness: &[Step], key: u64) -> Result<bool> {
    let seen = job.context.run_given(witness, run.cpu, None, Some(key)).await;
    match seen.gaps().find(|gap| gap.status.is_none()) {
        Some(gap) => Err(gap.error()),
        None => Ok(!seen.items().is_empty()),
    }
}
