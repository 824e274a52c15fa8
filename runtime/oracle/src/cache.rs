//! What is kept in memory of each node, and what waits there to be written.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use rimm_error::Result;
use tokio::sync::{Notify, watch};

use crate::pool::lock;
use crate::{Baseline, BaselineKey, CURRENT_BOOT, Change, values};

/// The caches of all nodes, and the state of the task that keeps them in step with the database.
pub(crate) struct Caches {
    pub nodes: Mutex<HashMap<String, Arc<Mutex<NodeCache>>>>,
    pub wakeup: Arc<Notify>,
    /// How the last round of each kind ended.
    pub reading: watch::Sender<Result<()>>,
    pub writing: watch::Sender<Result<()>>,
}

impl Default for Caches {
    fn default() -> Self {
        let (reading, writing) = (watch::Sender::new(Ok(())), watch::Sender::new(Ok(())));
        Self { nodes: Mutex::default(), wakeup: Arc::default(), reading, writing }
    }
}

impl Caches {
    pub fn wake(&self) {
        self.wakeup.notify_one();
    }

    /// Waits until `done`, or until one of `rounds` fails.
    pub async fn until(
        &self,
        rounds: &watch::Sender<Result<()>>,
        done: impl Fn() -> bool,
    ) -> Result<()> {
        let mut rounds = rounds.subscribe();
        while !done() {
            self.wake();
            let _ = rounds.changed().await;
            let round = rounds.borrow_and_update().clone();
            if !done() {
                round?;
            }
        }
        Ok(())
    }

    pub fn nodes(
        &self,
        wanted: impl Fn(&NodeCache) -> bool,
    ) -> Vec<(String, Arc<Mutex<NodeCache>>)> {
        let mut all: Vec<_> = lock(&self.nodes).clone().into_iter().collect();
        all.retain(|(_, cache)| wanted(&lock(cache)));
        all.sort_by_cached_key(|(_, cache)| lock(cache).failures);
        all
    }
}

#[derive(Default)]
pub(crate) struct NodeCache {
    /// What was last read, with every change since. None until the first reading.
    pub data: Option<NodeData>,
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

/// A baseline whose values are one blob, which takes a quarter of the memory.
struct Packed {
    rest: Baseline,
    values: Box<[u8]>,
}

impl Packed {
    fn new(mut rest: Baseline) -> Self {
        Self { values: values::encode(&std::mem::take(&mut rest.values)).into(), rest }
    }

    fn unpack(&self) -> Baseline {
        let values = values::decode(&self.values).expect("they were encoded here");
        Baseline { values, ..self.rest.clone() }
    }
}

#[derive(Default)]
pub(crate) struct NodeData {
    /// By pack and Check, oldest first.
    baselines: HashMap<(String, String), Vec<Packed>>,
    pub states: HashMap<String, String>,
}

impl NodeData {
    /// `wanted` sees each without its values.
    pub fn baselines(
        &self,
        pack: &str,
        check: &str,
        wanted: fn(&Baseline) -> bool,
    ) -> Vec<Baseline> {
        let all = self.baselines.get(&(pack.into(), check.into())).into_iter().flatten();
        all.filter(|one| wanted(&one.rest)).map(Packed::unpack).collect()
    }

    pub fn add(&mut self, baseline: Baseline) {
        let all = self.of(&baseline.key);
        all.reserve_exact(1);
        all.push(Packed::new(baseline));
    }

    fn of(&mut self, key: &BaselineKey) -> &mut Vec<Packed> {
        self.baselines.entry((key.pack.clone(), key.check.clone())).or_default()
    }

    fn find(&mut self, key: &BaselineKey) -> Option<&mut Packed> {
        self.of(key).iter_mut().find(|one| one.rest.key == *key)
    }

    /// Returns whether that changed anything.
    pub fn apply(&mut self, change: &Change) -> bool {
        let place = self.find(&change.key);
        let old = place.as_deref().map(Packed::unpack);
        match (change.apply(old.as_ref()).filter(|new| Some(new) != old.as_ref()), place) {
            (Some(new), Some(place)) => *place = Packed::new(new),
            (Some(new), None) => self.add(new),
            (None, _) => return false,
        }
        true
    }
}

impl NodeCache {
    /// Takes a new reading. A baseline in use that the database has forgotten, as a restored backup
    /// or a lagging replica does, is put back from memory.
    pub fn refill(&mut self, mut data: NodeData, asked: u64) {
        for change in &self.changes {
            data.apply(change);
        }
        let before = self.data.take().unwrap_or_default();
        let boot =
            self.states.get(CURRENT_BOOT).map_or(before.states.get(CURRENT_BOOT), Option::as_ref);
        let known = before.baselines.values().flatten().map(Packed::unpack);
        for one in known.filter(|one| !one.is_held_back()) {
            let in_use = one.key.boot.is_empty() || Some(&one.key.boot) == boot;
            if in_use && data.find(&one.key).is_none() {
                let event = if one.trusted().is_some() { "put back" } else { Baseline::LOST };
                let observed = one.observed.clone().map(|(values, _)| values);
                let change =
                    Change { was: None, event: Some(event), ..Change::observing(&one, observed) };
                data.apply(&change);
                self.changes.push(change);
            }
        }
        (self.data, self.answered) = (Some(data), asked);
    }

    pub fn has_writes(&self) -> bool {
        !self.changes.is_empty() || !self.states.is_empty()
    }
}
