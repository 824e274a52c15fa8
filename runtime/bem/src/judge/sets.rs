//! The judges of sets. For `same`, two views must agree. For `allow`, each member must be on a
//! list.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rimm_bundle::{Bundle, Judge};
use rimm_error::{Error, Result};
use rimm_wire::RecordKind;

use rimm_measure::Item;
use rimm_measure::Job;
use rimm_measure::Outcome;
use rimm_measure::{Run, Sieve};

/// Compares two steps, each given with its name, by their records' keys.
///
/// The views are read at different moments, so an element may rightly come or go between them. It
/// is a stray only if one view has it both before and after the other lacks it.
pub async fn same(
    job: &Job,
    run: &Run,
    views: [(usize, &str); 2],
    subset: bool,
    outcome: &mut Outcome,
) {
    // What a broken walk did not reach is unknown, not absent.
    if run.gaps().next().is_some() || run.skipped.is_some() {
        return;
    }
    let [left, right] = views;
    let ways = &[(left, right), (right, left)][..if subset { 1 } else { 2 }];
    if ways.iter().all(|((step, _), (other, _))| lacking(run, *step, run, *other).is_empty()) {
        return;
    }
    let again = match job.context.run(&job.check().steps, run.cpu, None).await.complete() {
        Ok(again) => again,
        Err(error) => return outcome.errors.push(error.cause),
    };
    for &((step, name), (other, other_name)) in ways {
        let between = if other > step { run } else { &again };
        let before: HashMap<_, _> = members(run, step).map(|item| (item.key, item)).collect();
        let stayed = |item: &&Item| before.get(&item.key).is_some_and(|was| is_same(was, item));
        let strays = lacking(&again, step, between, other).into_iter().filter(stayed);
        let message = format!("in {name}, but not in {other_name}");
        outcome.findings.extend(strays.map(|item| job.finding(item, &message)));
    }
}

fn members(run: &Run, step: usize) -> impl Iterator<Item = &Item> {
    run.steps[step].items.iter().filter(|item| item.kind == RecordKind::Value)
}

/// The members of one view that another does not have.
fn lacking<'a>(run: &'a Run, step: usize, other_run: &Run, other: usize) -> Vec<&'a Item> {
    let known: HashSet<u64> = members(other_run, other).map(|item| item.key).collect();
    members(run, step).filter(|item| !known.contains(&item.key)).collect()
}

/// An address may have a new owner. Only fields can tell: a label is the element's own to change.
fn is_same(was: &Item, item: &Item) -> bool {
    was.value == item.value || (!item.label.is_empty() && was.label == item.label)
}

pub struct AllowList<'a> {
    labels: HashSet<&'a str>,
    values: HashSet<Vec<u8>>,
    digests: &'a [[u8; 32]],
}

impl<'a> AllowList<'a> {
    pub fn new(
        bundle: &'a Bundle,
        labels: &'a [String],
        values: &[String],
        section: Option<&str>,
    ) -> Result<Self> {
        let content = section.map_or(Ok(&[][..]), |name| {
            let lacking =
                || Error::damaged(format!("the Bundle lacks its allow-list {name:?}"), "");
            bundle.section(name).ok_or_else(lacking)
        })?;
        Ok(Self {
            labels: labels.iter().map(String::as_str).collect(),
            values: values.iter().filter_map(|value| hex::decode(value).ok()).collect(),
            digests: content.as_chunks().0,
        })
    }

    fn has_value(&self, value: &[u8]) -> bool {
        self.values.contains(value) || has_digest(self.digests, value)
    }
}

fn has_digest(digests: &[[u8; 32]], value: &[u8]) -> bool {
    digests.binary_search_by(|digest| digest[..].cmp(value)).is_ok()
}

/// Takes the records whose digests are on the judge's list, as there may be one for each page of
/// each process.
pub fn sieve(job: &Job, judge: &Judge) -> Option<Sieve> {
    let Judge::Allow { section: Some(name), .. } = judge else { return None };
    let (bundle, name) = (job.context.bundle.clone(), name.clone());
    Some(Arc::new(move |item| {
        let digests = bundle.section(&name).unwrap_or_default().as_chunks().0;
        item.kind != RecordKind::Finding && has_digest(digests, &item.value)
    }))
}

pub fn allow(job: &Job, run: &Run, list: &AllowList, message: &str, outcome: &mut Outcome) {
    let message = if message.is_empty() { "not on the allow-list" } else { message };
    for item in outcome.comparable(run) {
        if list.has_value(&item.value)
            || (!item.label_withheld && list.labels.contains(item.label.as_str()))
        {
            continue;
        }
        if item.label_withheld && !list.labels.is_empty() {
            outcome.errors.push("the firmware withheld the labels that this Check judges".into());
        } else {
            let mut finding = job.finding(item, message);
            if !list.digests.is_empty() {
                finding.found = Some(hex::encode(&item.value));
            }
            outcome.findings.push(finding);
        }
    }
}
