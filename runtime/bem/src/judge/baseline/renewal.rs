//! What a baseline expects of another boot, or of another number of CPUs.
//!
//! Only what cannot be compared is taken on trust: digests, which may cover addresses; addresses
//! outside the image; records that have moved and cannot be told apart; and a new CPU's own values.

use std::collections::{BTreeSet, HashMap};

use rimm_oracle::{BOOT_ENTRY, Values};
use rimm_wire::RecordKind;

use super::entry::Entry;
use rimm_measure::{Job, Outcome};

/// The upper half with five-level paging, less its last 16 MiB, where negative numbers lie.
const VIRTUAL: std::ops::Range<u64> = 0xff00_0000_0000_0000..0xffff_ffff_ff00_0000;
/// A multiple of the page size in this range is taken for a physical address, or for the distance
/// between two. Below it lie the round numbers of settings.
const PHYSICAL: std::ops::Range<u64> = 8 << 20..1 << 52;

pub struct Renewal {
    pub values: Values,
    /// Some of `values` come from this measurement, so it cannot verify them.
    pub first_sights: bool,
    pub notes: Vec<String>,
}

impl Renewal {
    pub fn of(job: &Job, outcome: &Outcome, stored: &Values, entries: &[Entry]) -> Self {
        let mut renewal = Self { values: stored.clone(), first_sights: false, notes: Vec::new() };
        let cpus = job.context.cpus;
        let is_measured = |cpu: &u16| job.check().per_cpu && outcome.covers(job, *cpu);
        let new: BTreeSet<_> = new_cpus(stored, cpus).filter(is_measured).collect();
        let (of_new, of_known): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.item.cpu.is_some_and(|cpu| new.contains(&cpu)));
        if is_of_another_boot(stored, &job.boot) {
            // A CPU that is left out now may come later in this boot, and is then a new one.
            let may_come = |cpu| cpu < cpus && !outcome.covers(job, cpu);
            renewal.values.retain(|name, _| !cpu_of(name).is_some_and(may_come));
            renewal.reboot(&of_known, cpus);
            renewal.values.insert(BOOT_ENTRY.into(), job.boot.clone().into());
        }
        renewal.add_cpus(&of_new, new.len());
        renewal.add_ranges(entries);
        let absent = known_cpus(stored).range(cpus..).count();
        if absent > 0 {
            renewal.notes.push(format!("{absent} of the baseline's CPUs are not in this boot"));
        }
        renewal
    }

    fn reboot(&mut self, entries: &[&Entry], cpus: u16) {
        let moved = |name: &String| moves(name) && cpu_of(name).is_none_or(|cpu| cpu < cpus);
        let mut before = HashMap::<_, Vec<_>>::new();
        for (name, value) in self.values.extract_if(.., |name, _| moved(name)) {
            before.entry(placeless(&name)).or_default().push(value);
        }
        let mut now = HashMap::<_, usize>::new();
        for entry in entries.iter().filter(|entry| moves(&entry.name)) {
            *now.entry(placeless(&entry.name)).or_default() += 1;
        }
        let mut renewed = 0;
        for entry in entries {
            let old = if moves(&entry.name) {
                let name = placeless(&entry.name);
                before
                    .remove(&name)
                    .filter(|all| all.len() == 1 && now[&name] == 1)
                    .and_then(|mut all| all.pop())
            } else if let Some(old) = self.values.get(&entry.name) {
                Some(old.clone())
            } else {
                continue;
            };
            let value = match &old {
                Some(old) if entry.item.kind == RecordKind::Value => with_addresses_of(entry, old),
                _ => entry.value.clone(),
            };
            renewed += usize::from(old.as_ref() != Some(&value));
            self.values.insert(entry.name.clone(), value);
        }
        // Records that have gone with the old boot are not verified either.
        if renewed > 0 || !before.is_empty() {
            self.first_sights = true;
            self.notes.push(format!(
                "{} values cannot be compared across boots, and were renewed",
                renewed + before.len()
            ));
        }
    }

    /// A Check over a list of ranges ends with an empty record. A baseline without that is of the
    /// first range alone, as Oracles of schema 2 hold it.
    fn add_ranges(&mut self, entries: &[Entry]) {
        let closing =
            entries.last().filter(|last| last.item.key == 0 && last.item.value.is_empty());
        if closing.is_some_and(|closing| !self.values.contains_key(&closing.name)) {
            for entry in entries {
                self.values.entry(entry.name.clone()).or_insert_with(|| entry.value.clone());
            }
            self.first_sights = true;
            self.notes
                .push("the baseline held the first range alone, and gained the others".into());
        }
    }

    /// A new CPU must have what two or more known ones agree on. One alone may be special, as the
    /// boot CPU is.
    fn add_cpus(&mut self, entries: &[&Entry], count: usize) {
        let known = known_cpus(&self.values);
        let mut trusted = 0;
        for entry in entries {
            let rest = split_cpu(&entry.name).1;
            let others: Vec<_> =
                known.iter().map(|cpu| self.values.get(&format!("cpu{cpu}/{rest}"))).collect();
            let agreed = match others[..] {
                [Some(first), _, ..] if others.iter().all(|other| *other == Some(first)) => {
                    Some(first)
                }
                _ => None,
            };
            trusted += usize::from(agreed.is_none());
            self.values.insert(entry.name.clone(), agreed.unwrap_or(&entry.value).clone());
        }
        self.first_sights |= trusted > 0;
        if count > 0 {
            self.notes.push(format!("{count} new CPUs, with {trusted} values recorded unverified"));
        }
    }
}

pub fn is_of_another_boot(values: &Values, boot: &str) -> bool {
    values.get(BOOT_ENTRY).is_some_and(|taken_in| taken_in != boot.as_bytes())
}

/// Whether a reboot may change this entry's name, or a part of its value, on a healthy node.
pub fn is_of_one_boot(entry: &Entry) -> bool {
    entry.item.kind != RecordKind::Value
        || moves(&entry.name)
        || addresses(entry, &entry.value).next().is_some()
}

/// Whether an entry's place is an address outside the image, and no register's number.
pub fn moves(name: &str) -> bool {
    let place = split_cpu(name).1.split(['/', '#']).next().unwrap_or_default();
    place.strip_prefix("0x").is_some_and(|digits| digits.len() > 8)
}

pub fn cpu_of(name: &str) -> Option<u16> {
    split_cpu(name).0
}

/// The node's CPUs of which a baseline of other CPUs has nothing.
pub fn new_cpus(values: &Values, cpus: u16) -> impl Iterator<Item = u16> {
    let known = known_cpus(values);
    (0..cpus).filter(move |cpu| !known.is_empty() && !known.contains(cpu))
}

fn known_cpus(values: &Values) -> BTreeSet<u16> {
    values.keys().filter_map(|name| cpu_of(name)).collect()
}

fn split_cpu(name: &str) -> (Option<u16>, &str) {
    let parts = name.strip_prefix("cpu").and_then(|rest| rest.split_once('/'));
    parts.map_or((None, name), |(cpu, rest)| (cpu.parse().ok(), rest))
}

/// What tells a record that has moved from the others: its CPU and its label.
fn placeless(name: &str) -> (Option<u16>, String) {
    let (cpu, rest) = split_cpu(name);
    (cpu, rest.split_once('/').map_or("", |(_, label)| label).into())
}

/// The offsets in `value`, a value of `entry`, of the words that are addresses outside the image.
fn addresses(entry: &Entry, value: &[u8]) -> impl Iterator<Item = usize> {
    // A register's flags can look like a physical address, and so can a setting's round number.
    let in_memory = entry.item.key >> 32 != 0 && !entry.narrow;
    let words = value.get(1..).unwrap_or_default().as_chunks::<8>().0.iter().enumerate();
    words.filter_map(move |(index, word)| {
        let word = u64::from_le_bytes(*word);
        let of_image = index < 8 && value[0] >> index & 1 == 1;
        let physical =
            word.is_multiple_of(4096) && PHYSICAL.contains(&(word as i64).unsigned_abs());
        (!of_image && (VIRTUAL.contains(&word) || (in_memory && physical))).then_some(1 + 8 * index)
    })
}

/// `old` with each of its addresses replaced by the entry's, where that has one in the same word.
fn with_addresses_of(entry: &Entry, old: &[u8]) -> Vec<u8> {
    let (mut value, new) = (old.to_vec(), addresses(entry, &entry.value).collect::<Vec<_>>());
    for at in addresses(entry, old).filter(|at| new.contains(at)) {
        value[at..at + 8].copy_from_slice(&entry.value[at..at + 8]);
    }
    value
}
