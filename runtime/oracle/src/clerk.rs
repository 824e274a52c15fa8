//! The one task that fills every node's [`Records`] and stores their changes, retrying for ever.
//!
//! It reads and writes in turn, so a reading never misses a change that has left the queue.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rimm_wire::Result;
use tokio::sync::{Notify, watch};

use crate::pool::lock;
use crate::records::{Folio, Known};
use crate::sql::{Row, Transaction, sql};
use crate::store::Store;
use crate::{Change, Oracle, Records, rows, state};

/// How often it looks for an operator's changes, and how soon it tries again.
const PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Clerk {
    folios: Mutex<HashMap<String, Arc<Mutex<Folio>>>>,
    bell: Arc<Notify>,
    /// How the last round of each kind ended.
    pub reading: watch::Sender<Result<()>>,
    writing: watch::Sender<Result<()>>,
}

impl Default for Clerk {
    fn default() -> Self {
        let (reading, writing) = (watch::Sender::new(Ok(())), watch::Sender::new(Ok(())));
        Self { folios: Mutex::default(), bell: Arc::default(), reading, writing }
    }
}

impl Clerk {
    pub fn wake(&self) {
        self.bell.notify_one();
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

    fn folios(&self, wanted: impl Fn(&Folio) -> bool) -> Vec<(String, Arc<Mutex<Folio>>)> {
        let mut all: Vec<_> = lock(&self.folios).clone().into_iter().collect();
        all.retain(|(_, folio)| wanted(&lock(folio)));
        all.sort_by_cached_key(|(_, folio)| lock(folio).failures);
        all
    }
}

impl Oracle {
    /// A node's records. They are read in the background, and last as long as this Oracle.
    pub fn node(&self, name: &str) -> Records {
        let clerk = &self.0.clerk;
        let mut folios = lock(&clerk.folios);
        if folios.is_empty() {
            tokio::spawn(work(Arc::downgrade(&self.0), clerk.bell.clone()));
        }
        let folio = folios.entry(name.into()).or_insert_with(|| {
            clerk.wake();
            Arc::new(Mutex::new(Folio { asked: 1, ..Folio::default() }))
        });
        Records { oracle: self.clone(), folio: folio.clone() }
    }

    /// Fails while nodes' records cannot be stored or read.
    pub fn trouble(&self) -> Result<()> {
        let Clerk { reading, writing, .. } = &self.0.clerk;
        writing.borrow().clone().and_then(|()| reading.borrow().clone())
    }

    /// Waits until every change to a node's records is on disk, or an attempt at that fails.
    pub async fn flush(&self) -> Result<()> {
        let clerk = &self.0.clerk;
        clerk.until(&clerk.writing, || clerk.folios(Folio::has_writes).is_empty()).await
    }

    async fn read_round(&self, seen: &mut HashMap<String, i64>) -> Result<()> {
        let revision = |row: &Row| Ok((row.get("node")?, row.get("revision")?));
        let revisions = self.read(sql("SELECT * FROM baseline_revisions")).await?;
        let before =
            std::mem::replace(seen, revisions.iter().map(revision).collect::<Result<_>>()?);
        for (node, folio) in self.0.clerk.folios(|_| true) {
            let revised =
                [node.as_str(), ""].iter().any(|name| before.get(*name) != seen.get(*name));
            lock(&folio).asked += u64::from(revised);
        }
        for (node, folio) in self.0.clerk.folios(|folio| folio.answered < folio.asked) {
            let asked = lock(&folio).asked;
            let known = self.known(&node).await.inspect_err(|_| lock(&folio).failures += 1)?;
            lock(&folio).refill(known, asked);
        }
        Ok(())
    }

    async fn known(&self, node: &str) -> Result<Known> {
        let mut known = Known::default();
        for one in self.baselines(Some(node)).await? {
            known.of(&one.key).push(one.into());
        }
        for row in self.read(sql("SELECT * FROM node_state WHERE node = $1").bind(node)).await? {
            known.states.insert(row.get("name")?, row.get("value")?);
        }
        Ok(known)
    }

    async fn write_round(&self) -> Result<()> {
        for (node, folio) in self.0.clerk.folios(Folio::has_writes) {
            let written = self.write_folio(&node, &folio).await;
            let mut folio = lock(&folio);
            folio.failures = if written.is_ok() { 0 } else { folio.failures + 1 };
            folio.sending = 0;
            written?;
        }
        Ok(())
    }

    /// Stores all that one node has queued, in one transaction.
    async fn write_folio(&self, node: &str, folio: &Mutex<Folio>) -> Result<()> {
        let mut tx = self.begin().await?;
        let (changes, states) = {
            let mut folio = lock(folio);
            folio.sending = folio.changes.len();
            (folio.changes.clone(), folio.states.clone())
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
        let folio = &mut *lock(folio);
        folio.changes.drain(..changes.len());
        folio.sending = 0;
        folio.states.retain(|name, value| states.get(name) != Some(value));
        folio.asked += u64::from(void);
        if let Some(known) = &mut folio.known {
            known.states.retain(|name, _| !states.contains_key(name));
            known
                .states
                .extend(states.into_iter().filter_map(|(name, value)| Some((name, value?))));
        }
        Ok(())
    }

    /// Returns false if the change is void.
    async fn store(&self, tx: &mut Transaction, change: &Change) -> Result<bool> {
        let key = &change.key;
        let old = self.lock_baseline(tx, key).await?;
        let Some(new) = change.apply(old.as_ref()) else { return Ok(false) };
        rows::put(tx, &new).await?;
        let news = old.is_none_or(|old| match old.trusted() {
            Some(values) => *values != new.values,
            None => new.trusted().is_some() || old.observed.is_none(),
        });
        if news && key.node.is_empty() {
            rows::announce(tx, "").await?;
        }
        let routine = key.is_bounds() && new.trusted().is_some();
        if let Some(event) = change.event.filter(|_| news && !routine) {
            let action = format!("baseline {event}");
            self.audit_in(tx, ["rimmd", &action, &key.to_string(), &new.summary()]).await?;
        }
        Ok(true)
    }
}

/// Ends when the last handle on the Oracle has gone.
async fn work(store: Weak<Store>, bell: Arc<Notify>) {
    let mut revisions = HashMap::new();
    while let Some(oracle) = store.upgrade().map(Oracle) {
        oracle.0.clerk.reading.send_replace(oracle.read_round(&mut revisions).await).ok();
        oracle.0.clerk.writing.send_replace(oracle.write_round().await).ok();
        let failed = oracle.trouble().is_err();
        drop(oracle);
        tokio::select! {
            () = tokio::time::sleep(PAUSE) => {}
            () = bell.notified(), if !failed => {}
        }
    }
}
