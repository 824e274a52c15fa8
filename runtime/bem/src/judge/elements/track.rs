//! The `track` judge, which holds each element to what was recorded for its key.
//!
//! The baseline has an entry `[cpuN/]key` for each element. Its value is a zero byte, and then the
//! words of every column but the key's.
//!
//! A record outlives the moment at which it was read, so one that caught an element in mid-update
//! would be an alarm for ever. So nothing is recorded that two whole walks have not shown, and
//! nothing is recorded of an element that breaks a rule.

use std::collections::BTreeMap;

use rimm_bundle::{IfGone, IfNew, Role, TrackJudge};
use rimm_measure::{Finding, Job, Outcome, Run, Values};

use super::history::{breach, keeps_the_rules, looser, starts_afresh};
use super::rows::{Cells, Row, Table, bytes_of};

/// With this entry, a walk of no elements has a baseline too.
const BEGUN: &str = "begun";
const MAX_KEPT: usize = 1 << 18;

/// By the names of their entries.
type Sighting = BTreeMap<String, Row>;
type Record = BTreeMap<String, Cells>;

struct Tracker<'a> {
    table: Table<'a>,
    rules: &'a TrackJudge,
    /// None until the first measurement has been recorded.
    held: Option<Record>,
}

pub async fn judge(job: &Job, rules: &TrackJudge, runs: &[Run], outcome: &mut Outcome) {
    let table = Table { job, columns: &rules.columns };
    let held = job.stored.values.as_ref().map(|values| decode(table, values));
    if held == Some(None) {
        let cause = "its baseline does not fit the Check: import the right one with `rimm \
                     baseline import --replace`";
        return outcome.errors.push(cause.into());
    }
    let tracker = Tracker { table, rules, held: held.flatten() };
    let mut seen = Sighting::new();
    for row in runs.iter().flat_map(|run| table.rows(run, outcome)).collect::<Vec<_>>() {
        outcome.findings.extend(tracker.faults(&row));
        add(table, &mut seen, row, outcome);
    }
    if !outcome.is_complete() {
        return;
    }
    let gone = tracker.gone(&[&seen], outcome);
    if rules.gone == IfGone::Report {
        outcome.findings.extend(gone.iter().map(|name| Finding {
            message: "in the baseline, and now gone".into(),
            label: Some(name.clone()),
            severity: job.check().severity,
            ..Finding::default()
        }));
    }
    let Some(next) = tracker.next_record(&seen, outcome).await else { return };
    if rules.gone == IfGone::Keep && next.len() > MAX_KEPT {
        let cure = "give it `gone: forget`, or a key that comes again";
        let cause = format!("it keeps more than the limit of {MAX_KEPT} elements: {cure}");
        return outcome.errors.push(cause);
    }
    if !outcome.findings.is_empty() {
        outcome.update.observed = Some(encode(table, &tracker.accepted(&next, &seen, &gone)));
    }
    tracker.conclude(&seen, &next, outcome);
}

impl Tracker<'_> {
    fn held(&self, name: &str) -> Option<&Cells> {
        self.held.as_ref()?.get(name)
    }

    fn is_stranger(&self, name: &str) -> bool {
        self.rules.new == IfNew::Report && self.held.is_some() && self.held(name).is_none()
    }

    fn allows(&self, name: &str, now: &Cells) -> bool {
        let held = self.held(name);
        !self.is_stranger(name) && held.is_none_or(|held| keeps_the_rules(self.table, held, now))
    }

    fn faults(&self, row: &Row) -> Vec<Finding> {
        let (table, name) = (self.table, entry_name(self.table, row));
        if self.is_stranger(&name) {
            let found = Some(table.key(&row.cells));
            return vec![Finding { found, ..table.finding(row, "not in the baseline") }];
        }
        let Some(held) = self.held(&name).filter(|held| !starts_afresh(table, held, &row.cells))
        else {
            return Vec::new();
        };
        let faults = table.columns.iter().enumerate().filter_map(|(n, column)| {
            let (what, bound) = breach(column.role, &held[n], &row.cells[n])?;
            let message = match table.names(Role::UnlessChanged).as_str() {
                "" => format!("{} {what}", column.name),
                excuses => format!("{} {what}, with no change in {excuses}", column.name),
            };
            Some(Finding {
                found: Some(table.show(column, &row.cells[n])),
                expected: Some(format!("{bound}{}", table.show(column, &held[n]))),
                ..table.finding(row, message)
            })
        });
        faults.collect()
    }

    /// The entries that no sighting has, less those of a CPU that was not measured.
    fn gone(&self, sightings: &[&Sighting], outcome: &Outcome) -> Vec<String> {
        let names = self.held.iter().flat_map(Record::keys);
        let names = names.filter(|name| sightings.iter().all(|seen| !seen.contains_key(*name)));
        let was_measured = |name: &&String| {
            let cpu = name.strip_prefix("cpu").and_then(|x| x.split_once('/')?.0.parse().ok());
            cpu.is_none_or(|cpu| outcome.covers(self.table.job, cpu))
        };
        names.filter(was_measured).cloned().collect()
    }

    /// What is to be held from now on. It walks again, unless there is nothing to learn.
    async fn next_record(&self, seen: &Sighting, outcome: &mut Outcome) -> Option<Record> {
        let at_once = self.learn(seen, seen, outcome);
        if self.held.as_ref() == Some(&at_once) {
            return Some(at_once);
        }
        let second = self.look_again(outcome).await?;
        let fixed = |row: &Row| self.table.words(&row.cells, Role::Fixed);
        let wavers = |(name, row): (&String, &Row)| {
            seen.get(name).is_some_and(|earlier| fixed(earlier) != fixed(row))
        };
        if !second.iter().any(wavers) {
            return Some(self.learn(seen, &second, outcome));
        }
        // Either may have been in mid-update, and a third tells which.
        let third = self.look_again(outcome).await?;
        Some(self.learn(&second, &third, outcome))
    }

    async fn look_again(&self, outcome: &mut Outcome) -> Option<Sighting> {
        let mut seen = Sighting::new();
        for run in self.table.again(outcome).await? {
            for row in self.table.rows(&run, outcome) {
                add(self.table, &mut seen, row, outcome);
            }
        }
        outcome.is_complete().then_some(seen)
    }

    fn learn(&self, earlier: &Sighting, later: &Sighting, outcome: &Outcome) -> Record {
        let mut next = self.held.clone().unwrap_or_default();
        for (name, Row { cells: now, .. }) in later {
            let Some(Row { cells: before, .. }) = earlier.get(name) else { continue };
            let is_steady = !starts_afresh(self.table, before, now);
            if is_steady && self.allows(name, before) && self.allows(name, now) {
                next.insert(name.clone(), without_key(self.table, looser(self.table, before, now)));
            }
        }
        if self.rules.gone == IfGone::Forget {
            for name in self.gone(&[earlier, later], outcome) {
                next.remove(&name);
            }
        }
        next
    }

    /// The record as it would be if the findings were accepted.
    fn accepted(&self, next: &Record, seen: &Sighting, gone: &[String]) -> Record {
        let wrong = seen.iter().filter(|(name, row)| !self.allows(name, &row.cells));
        let mut all = next.clone();
        all.extend(wrong.map(|(name, row)| (name.clone(), row.cells.clone())));
        for name in gone.iter().filter(|_| self.rules.gone == IfGone::Report) {
            all.remove(name);
        }
        all
    }

    /// A measurement that met no element of the record has verified nothing.
    fn conclude(&self, seen: &Sighting, next: &Record, outcome: &mut Outcome) {
        let new = seen.keys().filter(|name| self.held(name).is_none()).count();
        let all_new = new > 0 && new == seen.len() && outcome.findings.is_empty();
        if self.held.is_none() || all_new {
            outcome.update.first_seen = Some(encode(self.table, next));
        } else if self.held.as_ref() != Some(next) {
            outcome.update.grown = Some(encode(self.table, next));
        }
        if self.held.is_some() && new > 0 {
            outcome.note =
                Some(format!("{new} of {} elements are new, and unverified", seen.len()));
        }
    }
}

fn entry_name(table: Table, row: &Row) -> String {
    let key = Some(table.key(&row.cells)).filter(|key| !key.is_empty());
    let cpu = row.item.cpu.map(|cpu| format!("cpu{cpu}/")).unwrap_or_default();
    cpu + key.as_deref().unwrap_or("values")
}

/// A walk may come to one element twice. Two elements with one key could not be told apart.
fn add(table: Table, seen: &mut Sighting, row: Row, outcome: &mut Outcome) {
    let (name, address) = (entry_name(table, &row), row.item.key);
    if seen.insert(name.clone(), row).is_some_and(|other| other.item.key != address) {
        let cure = "add a field to `key` that tells them apart";
        outcome.errors.push(format!("two elements have the key {name}: {cure}"));
    }
}

fn without_key(table: Table, mut cells: Cells) -> Cells {
    let keys = table.columns.iter().zip(&mut cells).filter(|(column, _)| column.role == Role::Key);
    keys.for_each(|(_, cell)| cell.clear());
    cells
}

fn encode(table: Table, record: &Record) -> Values {
    let value =
        |cells: &Cells| [vec![0], bytes_of(&without_key(table, cells.clone()).concat())].concat();
    let entries = record.iter().map(|(name, cells)| (name.clone(), value(cells)));
    entries.chain([(BEGUN.into(), vec![0])]).collect()
}

fn decode(table: Table, values: &Values) -> Option<Record> {
    let entries = values.iter().filter(|(name, _)| *name != BEGUN);
    let cut = |value: &[u8]| table.cut(value.get(1..)?, |role| role != Role::Key);
    entries.map(|(name, value)| Some((name.clone(), cut(value)?))).collect()
}
