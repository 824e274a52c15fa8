//! The audit entries and history that wait for the Oracle, so that nothing else has to.

use std::collections::VecDeque;
use std::sync::Mutex;

use rimm_error::Result;
use rimm_oracle::{HistoryEntry, Oracle};
use serde::{Deserialize, Serialize};

use crate::config::ConfigSummary;
use crate::system::lock;

/// Of each kind, so many entries can wait.
const MAX_WAITING: usize = 100_000;
const HISTORY_AT_ONCE: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// Actor, action, subject and detail.
    Audit { at_ms: i64, entry: [String; 4] },
    /// The config that a daemon started on.
    Config {
        actor: String,
        #[serde(rename = "facts")]
        summary: ConfigSummary,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Waiting {
    pub notes: VecDeque<Note>,
    pub history: VecDeque<HistoryEntry>,
}

#[derive(Default)]
pub struct Journal {
    pub waiting: Mutex<Waiting>,
    writing: tokio::sync::Mutex<()>,
}

impl Journal {
    pub fn note(&self, note: Note) {
        let notes = &mut lock(&self.waiting).notes;
        match notes.len() < MAX_WAITING {
            true => notes.push_back(note),
            false => tracing::error!("not audited, as too much waits for the Oracle: {note:?}"),
        }
    }

    pub fn remember(&self, entry: HistoryEntry) {
        let history = &mut lock(&self.waiting).history;
        if history.len() < MAX_WAITING {
            history.push_back(entry);
        }
    }

    /// Writes all that waits. An entry leaves only once the Oracle has it, so this may be cancelled.
    pub async fn write(&self, oracle: &Oracle) -> Result<()> {
        let _alone = self.writing.lock().await;
        let next = || lock(&self.waiting).notes.front().cloned();
        while let Some(note) = next() {
            match &note {
                Note::Audit { at_ms, entry } => {
                    oracle.audit_past(*at_ms, entry.each_ref().map(String::as_str)).await?
                }
                Note::Config { actor, summary } => drop(summary.audit(oracle, actor).await?),
            }
            lock(&self.waiting).notes.pop_front();
        }
        loop {
            let batch: Vec<_> =
                lock(&self.waiting).history.iter().take(HISTORY_AT_ONCE).cloned().collect();
            if !batch.is_empty() {
                oracle.record_history(&batch).await?;
                lock(&self.waiting).history.drain(..batch.len());
            }
            if batch.len() < HISTORY_AT_ONCE {
                return Ok(());
            }
        }
    }
}
