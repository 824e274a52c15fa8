//! One node's baselines and state, in memory, for whatever must not wait for the database.
//!
//! A change counts at once, and waits in a queue until a background task has stored it.

use std::sync::{Arc, Mutex};

use rimm_error::{Error, Result};

use crate::cache::{NodeCache, NodeData};
use crate::pool::lock;
use crate::{Baseline, Change, Oracle};

#[derive(Clone)]
pub struct Records {
    pub(crate) oracle: Oracle,
    pub(crate) cache: Arc<Mutex<NodeCache>>,
}

impl Records {
    /// Reads them again. That goes on even if this call is dropped.
    pub async fn reload(&self) -> Result<()> {
        let asked = {
            let mut cache = lock(&self.cache);
            cache.asked += 1;
            cache.asked
        };
        let caches = &self.oracle.0.caches;
        caches.until(&caches.reading, || lock(&self.cache).answered >= asked).await
    }

    pub fn is_read(&self) -> bool {
        lock(&self.cache).data.is_some()
    }

    /// Every record of one Check, whatever its kernel, boot and fingerprint, oldest first.
    pub fn baselines(&self, pack: &str, check: &str) -> Result<Vec<Baseline>> {
        let cache = lock(&self.cache);
        Ok(cache.data.as_ref().ok_or_else(|| self.unread())?.baselines(pack, check, |_| true))
    }

    /// Those of them that hold something which was measured instead.
    pub fn contradicted(&self, pack: &str, check: &str) -> Vec<Baseline> {
        let of = |data: &NodeData| data.baselines(pack, check, |one| one.observed.is_some());
        lock(&self.cache).data.as_ref().map(of).unwrap_or_default()
    }

    /// Returns whether there is anything to store.
    pub fn revise(&self, change: Change) -> bool {
        let cache = &mut *lock(&self.cache);
        // Another node may have replaced what this one observed of a baseline that they share.
        let shared = change.key.node.is_empty() && change.observed.is_some();
        if !cache.data.as_mut().is_some_and(|data| data.apply(&change) || shared) {
            return false;
        }
        let last = cache.changes[cache.sending..].iter_mut().rfind(|one| one.key == change.key);
        match last.filter(|last| last.values == change.was) {
            Some(last) => last.absorb(change),
            None => cache.changes.push(change),
        }
        self.oracle.0.caches.wake();
        true
    }

    pub fn state(&self, name: &str) -> Result<Option<String>> {
        let cache = lock(&self.cache);
        match (cache.states.get(name), &cache.data) {
            (Some(queued), _) => Ok(queued.clone()),
            (None, Some(data)) => Ok(data.states.get(name).cloned()),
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
            lock(&self.cache).states.insert(name.into(), value);
            self.oracle.0.caches.wake();
        }
    }

    fn unread(&self) -> Error {
        let failure = self.oracle.0.caches.reading.borrow().clone().err();
        failure.unwrap_or_else(|| Error::unreachable("the Oracle has not answered yet", ""))
    }
}
