//! The `baseline` judge, which compares values with those of an earlier measurement.
//!
//! An entry's name is `[cpuN/]place[/label][#n]`, where a place in the image is `+offset`. Its value
//! is one byte, whose bit `n` says that word `n` is stored less the kernel base, and then the record's
//! value. So values that differ only by the base outlive a reboot.

mod approved;
mod entry;
mod first;
mod renewal;

use rimm_bundle::{BaselineScope, Check, Judge};
use rimm_measure::StoredValues;
use rimm_oracle::{BOOT_ENTRY, Values, measured};
use rimm_wire::RecordKind;

use self::entry::Entry;
pub use self::first::vouch;
use self::renewal::Renewal;
use rimm_measure::Job;
use rimm_measure::Outcome;
use rimm_measure::{Finding, Item};

/// Whether this measurement may have to supply values, which a sample could not.
pub fn needs_all(stored: &StoredValues, check: &Check, boot: &str, cpus: u16) -> bool {
    stored.values.as_ref().is_none_or(|values| {
        renewal::is_of_another_boot(values, boot)
            || (check.per_cpu && renewal::new_cpus(values, cpus).next().is_some())
    })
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
    let (entries, mut values) = entries(job, items);
    let saw_all = outcome.is_complete() && job.sample.is_none() && !entries.is_empty();
    let auto =
        matches!(job.check().judge, Some(Judge::Baseline { scope: BaselineScope::Auto, .. }));
    if auto && entries.iter().any(renewal::is_of_one_boot) {
        values.insert(BOOT_ENTRY.into(), job.boot.clone().into());
    }
    let Some(stored) = &job.stored.values else {
        // Half a baseline would make the other half look new.
        outcome.update.first_seen = saw_all.then_some(values);
        return;
    };
    let Renewal { values: mut expected, first_sights, mut notes } =
        Renewal::of(job, outcome, stored, &entries);
    let renewed = expected != *stored;

    let (mut differing, mut added) = (Vec::new(), 0);
    for entry in &entries {
        let finding = match expected.get(&entry.name) {
            Some(value) if *value == entry.value => approved::reverted(job, entry, &expected),
            None if grows => {
                added += 1;
                None
            }
            value => Some(mismatch(job, entry.item, value)),
        };
        let Some(finding) = finding else { continue };
        if approved::note(job, entry, &finding, &mut expected) {
            // To accept another change must not make this one a baseline, which would never expire.
            values.extend(expected.get_key_value(&entry.name).map(|(n, v)| (n.clone(), v.clone())));
            outcome.approved.push(finding);
        } else {
            outcome.update.of_this_boot |= auto && renewal::is_of_one_boot(entry);
            differing.push(finding);
        }
    }
    let forgets = matches!(job.check().judge, Some(Judge::Baseline { forgets: true, .. }));
    let mut forgotten = false;
    for (name, value) in measured(&expected) {
        let absent = renewal::cpu_of(name).is_some_and(|cpu| !outcome.covers(job, cpu));
        if !saw_all || absent {
            values.entry(name.clone()).or_insert_with(|| value.clone());
        } else if forgets {
            forgotten |= !values.contains_key(name);
        } else if !values.contains_key(name) {
            outcome.update.of_this_boot |= auto && renewal::moves(name);
            differing.push(Finding {
                message: "in the baseline, and now gone".into(),
                label: Some(name.clone()),
                severity: job.check().severity,
                ..Finding::default()
            });
        }
    }
    if !differing.is_empty() {
        // What a part of a new boot shows would make the rest look new.
        outcome.update.observed = (saw_all || !renewed).then_some(values);
    } else if saw_all && (added > 0 || forgotten) {
        notes.extend((added > 0).then(|| format!("{added} added since the last scan")));
        expected = values;
    }
    if saw_all && first_sights {
        outcome.update.first_seen = Some(expected);
    } else if saw_all && expected != *stored {
        outcome.update.grown = Some(expected);
    }
    if !notes.is_empty() {
        outcome.note = Some(notes.join("; "));
    }
    outcome.findings.extend(differing);
}

fn entries<'a>(job: &Job, items: &[&'a Item]) -> (Vec<Entry<'a>>, Values) {
    let (mut entries, mut values) = (Vec::new(), Values::new());
    for item in items {
        let stem = entry_name(job, item);
        let mut names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}#{n}") });
        let name = names.find(|name| !values.contains_key(name)).unwrap_or(stem);
        let value = normalised(job, item);
        values.insert(name.clone(), value.clone());
        entries.push(Entry { name, value, item, narrow: job.check().narrow });
    }
    (entries, values)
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
    let approval = job.setting_approval(item);
    Finding { expected, approval, ..job.finding(item, "differs from the baseline") }
}
