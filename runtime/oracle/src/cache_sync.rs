//! The one task that fills every node's [`Records`] and stores their changes, retrying for ever.
//!
//! It reads and writes in turn, so a reading never misses a change that has left the queue.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rimm_error::Result;
use tokio::sync::Notify;

use crate::cache::{Caches, NodeCache, NodeData};
use crate::pool::lock;
use crate::sql::{Row, sql};
use crate::store::Store;
use crate::transaction::Transaction;
use crate::{Change, Oracle, Records, rows, state};

/// How often it looks for an operator's changes, and how soon it tries again.
const PAUSE: Duration = Duration::from_millis(250);

impl Oracle {
    /// A node's records. They are read in the background, and last as long as this Oracle.
    pub fn node(&self, name: &str) -> Records {
        let caches = &self.0.caches;
        let mut nodes = lock(&caches.nodes);
        if nodes.is_empty() {
            tokio::spawn(work(Arc::downgrade(&self.0), caches.wakeup.clone()));
        }
        let cache = nodes.entry(name.into()).or_insert_with(|| {
            caches.wake();
            Arc::new(Mutex::new(NodeCache { asked: 1, ..NodeCache::default() }))
        });
        Records { oracle: self.clone(), cache: cache.clone() }
    }

    /// Fails while nodes' records cannot be stored or read.
    pub fn trouble(&self) -> Result<()> {
        let Caches { reading, writing, .. } = &self.0.caches;
        writing.borrow().clone().and_then(|()| reading.borrow().clone())
    }

    /// Waits until every change to a node's records is on disk, or an attempt at that fails.
    pub async fn flush(&self) -> Result<()> {
        let caches = &self.0.caches;
        caches.until(&caches.writing, || caches.nodes(NodeCache::has_writes).is_empty()).await
    }

    async fn read_round(&self, seen: &mut HashMap<String, i64>) -> Result<()> {
        let revision = |row: &Row| Ok((row.get("node")?, row.get("revision")?));
        let revisions = self.read(sql("SELECT * FROM baseline_revisions")).await?;
        let before =
            std::mem::replace(seen, revisions.iter().map(revision).collect::<Result<_>>()?);
        for (node, cache) in self.0.caches.nodes(|_| true) {
            let revised =
                [node.as_str(), ""].iter().any(|name| before.get(*name) != seen.get(*name));
            lock(&cache).asked += u64::from(revised);
        }
        for (node, cache) in self.0.caches.nodes(|cache| cache.answered < cache.asked) {
            let asked = lock(&cache).asked;
            let data = self.read_node(&node).await.inspect_err(|_| lock(&cache).failures += 1)?;
            lock(&cache).refill(data, asked);
        }
        Ok(())
    }

    async fn read_node(&self, node: &str) -> Result<NodeData> {
        let mut data = NodeData::default();
        for one in self.baselines(Some(node)).await? {
            data.add(one);
        }
        for row in self.read(sql("SELECT * FROM node_state WHERE node = $1").bind(node)).await? {
            data.states.insert(row.get("name")?, row.get("value")?);
        }
        Ok(data)
    }

    async fn write_round(&self) -> Result<()> {
        for (node, cache) in self.0.caches.nodes(NodeCache::has_writes) {
            let written = self.write_node(&node, &cache).await;
            let mut cache = lock(&cache);
            cache.failures = if written.is_ok() { 0 } else { cache.failures + 1 };
            cache.sending = 0;
            written?;
        }
        Ok(())
    }

    /// Stores all that one node has queued, in one transaction.
    async fn write_node(&self, node: &str, cache: &Mutex<NodeCache>) -> Result<()> {
        let mut tx = self.begin().await?;
        let (changes, states) = {
            let mut cache = lock(cache);
            cache.sending = cache.changes.len();
            (cache.changes.clone(), cache.states.clone())
        };
        let mut void = false;
        for change in &changes {
            void |= !self.store(&mut tx, change).await?;
        }
        for (name, value) in &states {
            tx.write(state::set(node, name, value.as_deref())).await?;
        }
        tx.commit().await?;
        if changes.iter().any(|change| change.event.is_some()) {
            self.secure_baselines().await;
        }
        let cache = &mut *lock(cache);
        cache.changes.drain(..changes.len());
        cache.sending = 0;
        cache.states.retain(|name, value| states.get(name) != Some(value));
        cache.asked += u64::from(void);
        if let Some(data) = &mut cache.data {
            data.states.retain(|name, _| !states.contains_key(name));
            data.states.extend(states.into_iter().filter_map(|(name, value)| Some((name, value?))));
        }
        Ok(())
    }

    /// Returns false if the change is void.
    async fn store(&self, tx: &mut Transaction, change: &Change) -> Result<bool> {
        let key = &change.key;
        let old = self.lock_baseline(tx, key).await?;
        let Some(new) = change.apply(old.as_ref()) else { return Ok(false) };
        rows::put(tx, &new).await?;
        let changed = old.is_none_or(|old| match old.trusted() {
            Some(values) => *values != new.values,
            None => new.trusted().is_some() || old.observed.is_none(),
        });
        if changed && key.node.is_empty() {
            rows::announce(tx, "").await?;
        }
        let routine = key.is_bounds() && new.trusted().is_some();
        if let Some(event) = change.event.filter(|_| changed && !routine) {
            let action = format!("baseline {event}");
            self.audit_in(tx, ["rimmd", &action, &key.to_string(), &new.summary()]).await?;
        }
        Ok(true)
    }
}

/// Ends when the last handle on the Oracle has gone.
async fn work(store: Weak<Store>, wakeup: Arc<Notify>) {
    let mut revisions = HashMap::new();
    while let Some(oracle) = store.upgrade().map(Oracle) {
        oracle.0.caches.reading.send_replace(oracle.read_round(&mut revisions).await).ok();
        oracle.0.caches.writing.send_replace(oracle.write_round().await).ok();
        let failed = oracle.trouble().is_err();
        drop(oracle);
        tokio::select! {
            () = tokio::time::sleep(PAUSE) => {}
            () = wakeup.notified(), if !failed => {}
        }
    }
}
