//! One node's baselines and state, in memory, for whatever must not wait for the database.
//!
//! A change counts at once, and waits in a queue until the clerk has stored it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use rimm_wire::{Error, Result};

use crate::pool::lock;
use crate::{Baseline, BaselineKey, CURRENT_BOOT, Change, Oracle};

#[derive(Clone)]
pub struct Records {
    pub(crate) oracle: Oracle,
    pub(crate) folio: Arc<Mutex<Folio>>,
}

#[derive(Default)]
pub(crate) struct Folio {
    /// What was last read, with every change since. None until the first reading.
    pub known: Option<Known>,
    /// How many readings have been asked for, and how many of those the last one answered.
    pub asked: u64,
    pub answered: u64,
    pub changes: Vec<Change>,
    /// How many of `changes` are on their way to the database.
    pub sending: usize,
    pub states: BTreeMap<String, Option<String>>,
    /// Failures in a row. One node's must not keep the others from their turn.
    pub failures: u32,
}

#[derive(Default)]
pub(crate) struct Known {
    /// By pack and Check, oldest first.
    pub baselines: HashMap<(String, String), Vec<Arc<Baseline>>>,
    pub states: HashMap<String, String>,
}

impl Known {
    pub fn of(&mut self, key: &BaselineKey) -> &mut Vec<Arc<Baseline>> {
        self.baselines.entry((key.pack.clone(), key.check.clone())).or_default()
    }

    /// Returns whether that changed anything.
    pub fn apply(&mut self, change: &Change) -> bool {
        let all = self.of(&change.key);
        let place = all.iter().position(|one| one.key == change.key);
        match (change.apply(place.map(|place| &*all[place])), place) {
            (Some(new), Some(place)) if new != *all[place] => all[place] = new.into(),
            (Some(new), None) => all.push(new.into()),
            _ => return false,
        }
        true
    }
}

impl Folio {
    /// Takes a new reading. A baseline in use that the database has forgotten, as a restored backup
    /// or a lagging replica does, is put back from memory.
    pub fn refill(&mut self, mut known: Known, asked: u64) {
        for change in &self.changes {
            known.apply(change);
        }
        let before = self.known.take().unwrap_or_default();
        let boot =
            self.states.get(CURRENT_BOOT).map_or(before.states.get(CURRENT_BOOT), Option::as_ref);
        for one in before.baselines.values().flatten().filter(|one| one.origin != Baseline::EDITED)
        {
            let in_use = one.key.boot.is_empty() || Some(&one.key.boot) == boot;
            if in_use && !known.of(&one.key).iter().any(|read| read.key == one.key) {
                let event = if one.trusted().is_some() { "put back" } else { Baseline::LOST };
                let observed = one.observed.clone().map(|(values, _)| values);
                let change =
                    Change { was: None, event: Some(event), ..Change::observing(one, observed) };
                known.apply(&change);
                self.changes.push(change);
            }
        }
        (self.known, self.answered) = (Some(known), asked);
    }

    pub fn has_writes(&self) -> bool {
        !self.changes.is_empty() || !self.states.is_empty()
    }
}

impl Records {
    /// Reads them again. Dropping this leaves the clerk at it.
    pub async fn reload(&self) -> Result<()> {
        let asked = {
            let mut folio = lock(&self.folio);
            folio.asked += 1;
            folio.asked
        };
        let clerk = &self.oracle.0.clerk;
        clerk.until(&clerk.reading, || lock(&self.folio).answered >= asked).await
    }

    pub fn is_read(&self) -> bool {
        lock(&self.folio).known.is_some()
    }

    /// Every record of one Check, whatever its kernel, boot and fingerprint, oldest first.
    pub fn baselines(&self, pack: &str, check: &str) -> Result<Vec<Arc<Baseline>>> {
        let folio = lock(&self.folio);
        let known = folio.known.as_ref().ok_or_else(|| self.unread())?;
        Ok(known.baselines.get(&(pack.into(), check.into())).cloned().unwrap_or_default())
    }

    /// Returns whether there is anything to store.
    pub fn revise(&self, change: Change) -> bool {
        let folio = &mut *lock(&self.folio);
        // Another node may have replaced what this one observed of a baseline that they share.
        let shared = change.key.node.is_empty() && change.observed.is_some();
        if !folio.known.as_mut().is_some_and(|known| known.apply(&change) || shared) {
            return false;
        }
        let last = folio.changes[folio.sending..].iter_mut().rfind(|one| one.key == change.key);
        match last.filter(|last| last.values == change.was) {
            Some(last) => last.absorb(change),
            None => folio.changes.push(change),
        }
        self.oracle.0.clerk.wake();
        true
    }

    pub fn state(&self, name: &str) -> Result<Option<String>> {
        let folio = lock(&self.folio);
        match (folio.states.get(name), &folio.known) {
            (Some(queued), _) => Ok(queued.clone()),
            (None, Some(known)) => Ok(known.states.get(name).cloned()),
            (None, None) => Err(self.unread()),
        }
    }

    pub fn set_state(&self, name: &str, value: &str) {
        self.put_state(name, Some(value.into()));
    }

    pub fn clear_state(&self, name: &str) {
        self.put_state(name, None);
    }

    fn put_state(&self, name: &str, value: Option<String>) {
        if self.state(name).ok().as_ref() != Some(&value) {
            lock(&self.folio).states.insert(name.into(), value);
            self.oracle.0.clerk.wake();
        }
    }

    fn unread(&self) -> Error {
        let failure = self.oracle.0.clerk.reading.borrow().clone().err();
        failure.unwrap_or_else(|| Error::new("the Oracle has not answered yet", ""))
    }
}
