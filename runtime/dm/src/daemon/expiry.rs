//! Ends the site file's entries when their time comes, without waiting for a reload.

use std::sync::Arc;
use std::time::Duration;

use rimm_error::Result;

use super::Shared;
use super::journal::Note;
use super::reload::reload;
use crate::text::plain;

const GAP: Duration = Duration::from_secs(1);

pub async fn watch(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(GAP).await;
        if shared.loaded().next_expiry.is_some_and(|moment| moment.has_come()) {
            shared.report("site file", expire(&shared).await);
        }
    }
}

async fn expire(shared: &Shared) -> Result<()> {
    let alone = shared.reloading.lock().await;
    let old = shared.loaded();
    let loaded = old.with_rules_renewed()?;
    for warning in loaded.warnings.iter().filter(|warning| !old.warnings.contains(warning)) {
        tracing::warn!("{}", plain(warning));
    }
    let needs_compiling = loaded.needs_compiling();
    shared.journal.note(Note::Config { actor: shared.id.clone(), summary: loaded.summary() });
    shared.loaded.send_replace(Arc::new(loaded));
    drop(alone);
    if needs_compiling {
        // A failure raises its own alert, and the Checks that had the parameter end as errors.
        let _ = reload(shared, &shared.id).await;
    }
    Ok(())
}
