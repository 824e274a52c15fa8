//! Watches the groups' folders of kernels and Bundles, and takes on what comes and goes there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rimm_error::{ErrorKind, Explain, Result};

use super::Shared;
use super::journal::Note;
use crate::text::plain;

const LONGEST_GAP: Duration = Duration::from_secs(10);

pub async fn watch(shared: Arc<Shared>) {
    let mut before = BTreeMap::new();
    loop {
        let gap = shared.loaded().config.alerts.recheck.0.min(LONGEST_GAP);
        tokio::time::sleep(gap).await;
        let loaded = shared.loaded();
        let changed = blocking(move || Ok(loaded.changed_folders())).await.unwrap_or_default();
        // A folder is read once it has stopped changing, so that no half of a copy is compiled.
        let at_rest = changed.iter().filter(|(group, stamp)| before.get(*group) == Some(*stamp));
        let mut outcome = Ok(());
        for (group, _) in at_rest {
            outcome = outcome.and(read_again(&shared, group.clone()).await);
        }
        shared.report("folders", outcome);
        if changed.is_empty() || changed == before {
            shared.folder_readings.fetch_add(1, Ordering::SeqCst);
        }
        before = changed;
    }
}

/// The config file is not read, since an operator may be halfway through an edit.
async fn read_again(shared: &Shared, group: String) -> Result<()> {
    let _alone = shared.reloading.lock().await;
    let old = shared.loaded();
    let known = old.warnings.clone();
    let loaded = blocking(move || old.with_folder_read(&group)).await?;
    for warning in loaded.warnings.iter().filter(|warning| !known.contains(warning)) {
        tracing::warn!("{}", plain(warning));
    }
    shared.journal.note(Note::Config { actor: shared.id.clone(), summary: loaded.summary() });
    shared.loaded.send_replace(Arc::new(loaded));
    Ok(())
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.explain_as(
        ErrorKind::Internal,
        "reading a folder",
        "",
    )?
}
