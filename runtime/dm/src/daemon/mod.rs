//! `rimmd run`: starts the daemon's tasks, reloads its config, and stops it cleanly.

mod chores;
mod escalations;
mod overview;
mod responses;
mod roster;
mod shared;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use overview::View;
use rimm_wire::{Error, Explain, Result};
pub(crate) use shared::Shared;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::alert::Kind;
use crate::config::{Config, Site};
use crate::text::plain;
use crate::{api, outputs, state, system};

/// How long each step of a clean stop may take.
const GRACE: Duration = Duration::from_secs(10);

/// Watches the config's nodes until SIGTERM or SIGINT. SIGHUP reloads.
pub async fn run(path: &Path) -> Result<()> {
    let listen = |kind| signal(kind).explain("cannot listen for signals", "");
    let mut hangup = listen(SignalKind::hangup())?;
    let site = Site::load(path).await?;
    site.warnings.iter().for_each(|warning| tracing::warn!("{}", plain(warning)));
    system::raise_file_limit();

    let folder = site.config.state_folder();
    state::create(&folder)?;
    let mut locks = vec![state::claim(&folder.join("lock")).await?];
    let _ = std::fs::remove_file(folder.join("url"));
    let oracle = site.config.open_oracle().await?;
    if !oracle.is_shared() {
        locks.push(state::claim(&PathBuf::from(site.config.oracle_location() + ".lock")).await?);
        oracle.release_messages().await?;
    }
    let server = api::Server::bind(&site.config).await?;
    let shared = Arc::new(Shared::new(site, oracle));
    shared.site().audit_changes(&shared.oracle, &shared.id).await?;
    shared.adopt_alerts("").await;
    shared.clear(Kind::Config, "", &shared.site().config.daemon_name());

    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    state::write(&folder.join("url"), &format!("{}\n", server.url))?;
    tracing::info!(
        "{} has {} nodes; status at {}",
        shared.id,
        shared.site().nodes.len(),
        server.url
    );

    let (stop_nodes, stop_alerts) =
        (tokio::sync::watch::Sender::new(false), tokio::sync::watch::Sender::new(false));
    let mut roster = tokio::spawn(roster::run(shared.clone(), stop_nodes.subscribe()));
    let mut alerts = tokio::spawn(chores::alerts(shared.clone(), stop_alerts.subscribe()));
    let mut tasks = JoinSet::new();
    tasks.spawn(chores::records(shared.clone()));
    tasks.spawn(chores::silence(shared.clone()));
    tasks.spawn(server.serve(shared.clone()));
    for name in outputs::NAMES {
        tasks.spawn(outputs::deliver(shared.clone(), name));
        tasks.spawn(outputs::heartbeat(shared.clone(), name));
    }
    // A daemon that has lost a part must not go on looking alive.
    let broken = || {
        Err(Error::new("a part of the daemon has failed", "Start it again, and report the log."))
    };
    loop {
        tokio::select! {
            _ = hangup.recv() => {
                let shared = shared.clone();
                tokio::spawn(async move { reload(&shared, "SIGHUP").await });
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = tasks.join_next() => return broken(),
            _ = &mut roster => return broken(),
            _ = &mut alerts => return broken(),
        }
    }
    stop_nodes.send_replace(true);
    let _ = timeout(GRACE, roster).await;
    stop_alerts.send_replace(true);
    shared.new_alert.notify_one();
    let _ = timeout(GRACE, alerts).await;
    tasks.shutdown().await;
    let _ = timeout(GRACE, shared.oracle.close()).await;
    Ok(())
}

/// Loads the config again, and runs on it only if all of it is good. Returns its warnings.
pub(crate) async fn reload(shared: &Shared, actor: &str) -> Result<Vec<String>> {
    let _alone = shared.reloading.lock().await;
    let old = shared.site();
    let load = async {
        let site = Site::load(&old.config.path).await?;
        if let Some(name) = needs_restart(&old.config, &site.config) {
            return Err(Error::new(
                format!("`{name}` cannot change while running"),
                "Restart the daemon.",
            ));
        }
        let changes = site.audit_changes(&shared.oracle, actor).await?;
        Ok((site, changes))
    };
    match load.await {
        Ok((site, changes)) => {
            let warnings = site.warnings.clone();
            warnings.iter().for_each(|warning| tracing::warn!("{}", plain(warning)));
            shared.site.send_replace(Arc::new(site));
            shared.clear(Kind::Config, "", &shared.site().config.daemon_name());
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
