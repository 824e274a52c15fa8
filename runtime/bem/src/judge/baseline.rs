//! The judge of values that only an earlier measurement can vouch for.
//!
//! An entry's name is `[cpuN/]place[/label][#n]`, where a place in the image is `+offset`. Its value
//! is one byte, whose bit `n` says that word `n` is stored less the kernel base, and then the record's
//! value. So values that differ only by the base outlive a reboot.

use rimm_oracle::Values;
use rimm_wire::RecordKind;

use super::Outcome;
use crate::job::Job;
use crate::{Finding, Item};

/// What the Oracle holds for one Check.
#[derive(Debug, Clone, Default)]
pub struct Stored {
    /// Its baseline, if it has one.
    pub values: Option<Values>,
    /// What the kernel's guards and bounds let it measure before.
    pub bounds: Option<Values>,
}

/// What a measurement asks of its Check's baseline.
#[derive(Debug, Default)]
pub struct Revision {
    /// Values that had no baseline, to become it.
    pub first_seen: Option<Values>,
    /// The baseline as it would be if the changes were accepted.
    pub observed: Option<Values>,
    /// A baseline that may grow, as it was and with the records that have been added since.
    pub grown: Option<(Values, Values)>,
}

/// Whether every value is an address in the image, and so means the same in any boot.
pub fn outlives_reboot(values: &Values) -> bool {
    values.values().all(|value| value.len() == 9 && value[0] == 1)
}

/// Compares `items` with the job's baseline, or offers them as the first one.
pub fn compare(job: &Job, items: &[&Item], outcome: &mut Outcome) {
    compare_with(job, items, false, outcome);
}

/// The same for a log, to which records may be added.
pub fn compare_growing(job: &Job, items: &[&Item], outcome: &mut Outcome) {
    compare_with(job, items, true, outcome);
}

fn compare_with(job: &Job, items: &[&Item], grows: bool, outcome: &mut Outcome) {
    let mut values = Values::new();
    let mut differing = Vec::new();
    for item in items {
        let stem = entry_name(job, item);
        let mut names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}#{n}") });
        let name = names.find(|name| !values.contains_key(name)).unwrap_or(stem);
        let value = normalised(job, item);
        if let Some(stored) = job.stored.values.as_ref().map(|stored| stored.get(&name))
            && stored.map_or(!grows, |stored| *stored != value)
        {
            differing.push(mismatch(job, item, stored));
        }
        values.insert(name, value);
    }
    let Some(stored) = &job.stored.values else {
        // Half a baseline would make the other half look new.
        outcome.revision.first_seen =
            (outcome.is_complete() && !values.is_empty()).then_some(values);
        return;
    };
    let saw_all = outcome.is_complete() && job.sample.is_none() && !values.is_empty();
    for (name, value) in stored {
        if saw_all && !values.contains_key(name) {
            differing.push(Finding {
                message: "in the baseline, and now gone".into(),
                label: Some(name.clone()),
                severity: job.check().severity,
                ..Finding::default()
            });
        } else if !differing.is_empty() && !saw_all {
            values.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    if !differing.is_empty() {
        outcome.revision.observed = Some(values);
    } else if saw_all && values.len() > stored.len() {
        outcome.note = Some(format!("{} added since the last scan", values.len() - stored.len()));
        outcome.revision.grown = Some((stored.clone(), values));
    }
    outcome.findings.extend(differing);
}

fn entry_name(job: &Job, item: &Item) -> String {
    let cpu = item.cpu.map(|cpu| format!("cpu{cpu}/")).unwrap_or_default();
    let place =
        job.offset_of(item.key).map_or(format!("{:#x}", item.key), |at| format!("+{at:#x}"));
    let slash = if item.label.is_empty() { "" } else { "/" };
    format!("{cpu}{place}{slash}{}", item.label)
}

fn normalised(job: &Job, item: &Item) -> Vec<u8> {
    let mut entry = [&[0][..], &item.value].concat();
    let (relative, value) = entry.split_at_mut(1);
    if item.kind == RecordKind::Value {
        for (index, word) in value.as_chunks_mut::<8>().0.iter_mut().take(8).enumerate() {
            if let Some(offset) = job.offset_of(u64::from_le_bytes(*word)) {
                *word = offset.to_le_bytes();
                relative[0] |= 1 << index;
            }
        }
    }
    entry
}

fn mismatch(job: &Job, item: &Item, stored: Option<&Vec<u8>>) -> Finding {
    let Some((relative, value)) = stored.and_then(|entry| entry.split_first()) else {
        return job.finding(item, "not in the baseline");
    };
    let mut value = value.to_vec();
    for (index, word) in value.as_chunks_mut::<8>().0.iter_mut().take(8).enumerate() {
        if relative & 1 << index != 0 {
            *word = u64::from_le_bytes(*word).wrapping_add(job.context.kernel.base).to_le_bytes();
        }
    }
    let expected = Some(job.show_value(&Item { value, ..item.clone() }));
    Finding { expected, ..job.finding(item, "differs from the baseline") }
}
