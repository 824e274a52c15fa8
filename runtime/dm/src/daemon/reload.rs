//! Replaces the config of a running daemon.

use std::sync::Arc;

use rimm_error::{Error, Result};

use super::Shared;
use crate::alert::Kind;
use crate::config::{Config, LoadedConfig};
use crate::text::plain;

/// Loads the config again, and runs on it only if all of it is good. Returns its warnings.
pub(crate) async fn reload(shared: &Shared, actor: &str) -> Result<Vec<String>> {
    let _alone = shared.reloading.lock().await;
    let old = shared.loaded();
    let load = async {
        let loaded = LoadedConfig::load(&old.config.path).await?;
        if let Some(name) = needs_restart(&old.config, &loaded.config) {
            return Err(Error::invalid(
                format!("`{name}` cannot change while running"),
                "Restart the daemon.",
            ));
        }
        shared.journal.write(&shared.oracle).await?;
        let changes = loaded.summary().audit(&shared.oracle, actor).await?;
        Ok((loaded, changes))
    };
    match load.await {
        Ok((loaded, changes)) => {
            let warnings = loaded.warnings.clone();
            warnings.iter().for_each(|warning| tracing::warn!("{}", plain(warning)));
            shared.loaded.send_replace(Arc::new(loaded));
            shared.clear(Kind::Config, "", &shared.loaded().config.daemon_name());
            tracing::info!("reloaded; changes: {changes}");
            Ok(warnings)
        }
        Err(error) => {
            let title = format!("a reload failed, so the last good config stays: {error}");
            shared.raise(Kind::Config.seen("", &old.config.daemon_name(), title));
            Err(error)
        }
    }
}

fn needs_restart(old: &Config, new: &Config) -> Option<&'static str> {
    let same = [
        ("name", old.name == new.name),
        ("state", old.state_folder() == new.state_folder()),
        ("oracle", old.oracle_location() == new.oracle_location()),
        ("api", old.api == new.api),
        ("fleet.lease", old.fleet.lease == new.fleet.lease),
    ];
    same.into_iter().find(|(_, same)| !same).map(|(name, _)| name)
}
