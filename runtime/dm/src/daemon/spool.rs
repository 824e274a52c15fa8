//! Saves what the Oracle had not taken when a daemon stopped, for the next daemon to record.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Shared;
use super::journal::Waiting;
use crate::alert_queue::Change;
use crate::state;
use crate::system::lock;
use crate::text::json_line;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Spool {
    format: u32,
    alerts: Vec<Change>,
    journal: Waiting,
}

fn path(shared: &Shared) -> PathBuf {
    shared.loaded().config.state_folder().join("unrecorded.json")
}

/// Queues what the last daemon left, and returns whether it left anything.
pub fn resume(shared: &Shared) -> Result<bool> {
    let path = path(shared);
    let doing = format!("cannot read {}", path.display());
    let cure = "It holds alerts that the Oracle has not taken. Read it, and move it away.";
    let text = match rimm_files::read_text(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        other => other.explain(&doing, cure)?,
    };
    let spool: Spool = serde_json::from_str(&text).explain_as(ErrorKind::Damaged, &doing, cure)?;
    if spool.format != FORMAT {
        let cause = format!("{doing}: it has format {}", spool.format);
        return Err(Error::unsupported(cause, "Upgrade rimmkit."));
    }
    for change in spool.alerts {
        lock(&shared.alert_queue).resume(change, Instant::now());
    }
    *lock(&shared.journal.waiting) = spool.journal;
    Ok(true)
}

pub fn discard(shared: &Shared) {
    let _ = std::fs::remove_file(path(shared));
}

/// Keeps all that still waits. Failing that, the log is the last place for it.
pub fn keep(shared: &Shared) -> Result<()> {
    let alerts = lock(&shared.alert_queue).unwritten();
    let journal = lock(&shared.journal.waiting).clone();
    let (changes, entries) = (alerts.len(), journal.notes.len() + journal.history.len());
    if changes + entries == 0 {
        discard(shared);
        return Ok(());
    }
    let what = format!("{changes} changes of alerts and {entries} entries of audit and history");
    let (spool, path) = (Spool { format: FORMAT, alerts, journal }, path(shared));
    if let Err(error) = state::write(&path, &json!(spool).to_string()) {
        let alerts = spool.alerts.iter().map(|change| json!(change));
        for lost in alerts.chain(spool.journal.notes.iter().map(|note| json!(note))) {
            tracing::error!("not recorded: {}", json_line(&lost));
        }
        return Err(error.context(format!("{what} are lost")).with_cure(""));
    }
    tracing::warn!("the Oracle did not take {what}: the next start records them from {path:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_of_format_1_opens_whole() {
        let text = include_str!("../../../../tests/formats/spool-1.json");
        let spool: Spool = serde_json::from_str(text).unwrap();
        assert_eq!(json!(spool), serde_json::from_str::<serde_json::Value>(text).unwrap());
    }
}
