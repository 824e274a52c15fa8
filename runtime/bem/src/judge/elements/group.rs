//! The `group` judge, which holds the number of elements that share a key within bounds.
//!
//! A walk reads its elements at different moments, and a key may pass from one that has gone to one
//! that has come. So a group of the wrong size is walked again. It is a finding only if its size is
//! wrong however many of the members that came or went are counted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use rimm_bundle::{Allowed, GroupJudge, Role};
use rimm_error::Result;
use rimm_measure::{Finding, Job, Outcome, Run};

use super::rows::{Row, Table};

const RACED: &str = "elements kept coming and going, so the size of a group could not be settled";

/// An element's address, what else tells it from others, and its values that are counted.
type Member = (u64, Vec<u64>, Vec<u64>);
type Group = BTreeMap<Member, Row>;
type Groups = BTreeMap<String, Group>;
type Sizes = Vec<RangeInclusive<u64>>;

pub async fn judge(job: &Job, rules: &GroupJudge, runs: &[Run], outcome: &mut Outcome) {
    let table = Table { job, columns: &rules.columns };
    // What a broken walk did not reach is unknown, not absent.
    if !outcome.is_complete() {
        return;
    }
    let mut doubtful = Vec::new();
    for run in runs {
        match sizes(run, &rules.any_of) {
            Ok(allowed) => {
                let groups = groups(table, run, outcome);
                let is_wrong = groups.values().any(|group| !fits(group, &allowed));
                doubtful.extend(is_wrong.then_some((run.cpu, groups, allowed)));
            }
            Err(error) => outcome.errors.push(error.cause),
        }
    }
    if doubtful.is_empty() {
        return;
    }
    let Some(again) = table.again(outcome).await else { return };
    for (cpu, earlier, allowed) in doubtful {
        match again.iter().find(|run| run.cpu == cpu) {
            Some(run) => {
                let later = groups(table, run, outcome);
                compare(table, rules, [&earlier, &later], &allowed, outcome);
            }
            None => outcome.unsure = Some(RACED.into()),
        }
    }
}

fn compare(
    table: Table,
    rules: &GroupJudge,
    [earlier, later]: [&Groups; 2],
    allowed: &Sizes,
    outcome: &mut Outcome,
) {
    let wrong = earlier.values().filter(|group| !fits(group, allowed));
    let suspects: BTreeSet<_> = wrong.flat_map(Group::keys).map(|(at, id, _)| (at, id)).collect();
    for (key, group) in later.iter().filter(|(_, group)| !fits(group, allowed)) {
        let before = earlier.get(key).filter(|before| !fits(before, allowed));
        let lasting = before.and_then(|before| {
            let stayed = Vec::from_iter(group.keys().filter(|member| before.contains_key(member)));
            let possible = size(stayed.iter().copied())..=size(group.keys().chain(before.keys()));
            (!meets(allowed, &possible)).then_some(stayed)
        });
        match lasting {
            Some(stayed) if rules.members && !stayed.is_empty() => {
                outcome.findings.extend(stayed.iter().map(|one| of_member(table, &group[*one])));
            }
            Some(_) => outcome.findings.extend(of_group(table, key, group, allowed)),
            None if before.is_some()
                || group.keys().any(|(at, id, _)| suspects.contains(&(at, id))) =>
            {
                outcome.unsure = Some(RACED.into());
            }
            None => {}
        }
    }
}

fn groups(table: Table, run: &Run, outcome: &mut Outcome) -> Groups {
    // An element that the walk came to twice counts once, as it was last.
    let mut elements = BTreeMap::new();
    for row in table.rows(run, outcome) {
        elements.insert((row.item.key, table.words(&row.cells, Role::Identity)), row);
    }
    let mut groups = Groups::new();
    for ((address, identity), row) in elements {
        let member = (address, identity, table.words(&row.cells, Role::Distinct));
        groups.entry(table.key(&row.cells)).or_default().insert(member, row);
    }
    groups
}

fn size<'a>(members: impl Iterator<Item = &'a Member>) -> u64 {
    let counted = members.map(|(address, identity, distinct)| match distinct.is_empty() {
        true => (*address, identity),
        false => (0, distinct),
    });
    counted.collect::<BTreeSet<_>>().len() as u64
}

fn meets(allowed: &Sizes, possible: &RangeInclusive<u64>) -> bool {
    allowed.iter().any(|one| one.start().max(possible.start()) <= one.end().min(possible.end()))
}

fn fits(group: &Group, allowed: &Sizes) -> bool {
    let size = size(group.keys());
    meets(allowed, &(size..=size))
}

fn sizes(run: &Run, any_of: &[Allowed]) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for allowed in any_of {
        sizes.extend(match allowed {
            Allowed::Value { value } => Some(run.evaluate(value).map(|size| size..=size)?),
            Allowed::Range { low, high } => {
                let low = run.evaluate(low)?;
                run.evaluate(high)?.checked_sub(1).map(|last| low..=last)
            }
            Allowed::Bytes { .. } => None,
        });
    }
    Ok(sizes)
}

fn of_member(table: Table, row: &Row) -> Finding {
    let message = match (table.names(Role::Key), table.names(Role::Distinct).as_str()) {
        (key, "") => format!("shares {key} with another element"),
        (key, other) => format!("shares {key} with an element that differs in {other}"),
    };
    Finding { found: Some(table.key(&row.cells)), ..table.finding(row, message) }
}

fn of_group(table: Table, key: &str, group: &Group, allowed: &Sizes) -> Option<Finding> {
    let counted = match table.names(Role::Distinct).as_str() {
        "" => "elements".into(),
        names => format!("values of {names}"),
    };
    let shown = allowed.iter().map(|one| match one.start() == one.end() {
        true => one.start().to_string(),
        false => format!("{} .. {}", one.start(), one.end().saturating_add(1)),
    });
    let by = table.names(Role::Key);
    Some(Finding {
        message: format!("the number of {counted} where {by} is {key} is not the expected one"),
        cpu: group.values().next()?.item.cpu,
        label: Some(key.into()),
        found: Some(size(group.keys()).to_string()),
        expected: Some(Vec::from_iter(shown).join(" or ")),
        severity: table.job.check().severity,
        ..Finding::default()
    })
}
