//! The judges of sets: two views that must agree, and an allow-list.

use std::collections::HashSet;

use rimm_wire::RecordKind;

use super::Outcome;
use crate::job::Job;
use crate::program::Run;

/// Compares two steps, each given with its name, by their records' keys.
pub fn same(job: &Job, run: &Run, views: [(usize, &str); 2], subset: bool, outcome: &mut Outcome) {
    // What a broken walk did not reach is unknown, not absent.
    if run.gaps().next().is_some() || run.skipped.is_some() {
        return;
    }
    let members =
        |step: usize| run.steps[step].items.iter().filter(|item| item.kind == RecordKind::Value);
    let [left, right] = views;
    for ((step, name), (other, other_name)) in
        [(left, right), (right, left)].into_iter().take(if subset { 1 } else { 2 })
    {
        let known: HashSet<u64> = members(other).map(|item| item.key).collect();
        let strays = members(step).filter(|item| !known.contains(&item.key));
        let message = format!("in {name}, but not in {other_name}");
        outcome.findings.extend(strays.map(|item| job.finding(item, &message)));
    }
}

pub fn allow(
    job: &Job,
    run: &Run,
    labels: &[String],
    values: &[String],
    message: &str,
    outcome: &mut Outcome,
) {
    let labels: HashSet<&str> = labels.iter().map(String::as_str).collect();
    let values: HashSet<Vec<u8>> =
        values.iter().filter_map(|value| hex::decode(value).ok()).collect();
    let message = if message.is_empty() { "not on the allow-list" } else { message };
    for item in outcome.comparable(run) {
        if values.contains(&item.value)
            || (!item.label_withheld && labels.contains(item.label.as_str()))
        {
            continue;
        }
        if item.label_withheld && !labels.is_empty() {
            outcome.errors.push("the firmware withheld the labels that this Check judges".into());
        } else {
            outcome.findings.push(job.finding(item, message));
        }
    }
}
