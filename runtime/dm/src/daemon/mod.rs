//! `rimmd run`: starts the daemon's tasks, reloads its config, and stops it cleanly.

mod chores;
pub(crate) mod escalations;
mod journal;
mod overview;
mod responses;
mod roster;
mod shared;
mod spool;
mod vigil;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use journal::Note;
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
const COMMANDS_GRACE: Duration = Duration::from_secs(30);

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
    }
    let server = api::Server::bind(&site.config).await?;
    let shared = Arc::new(Shared::new(site, oracle));
    let spooled = spool::resume(&shared)?;
    shared.journal.note(Note::Config { actor: shared.id.clone(), facts: shared.site().facts() });
    shared.clear(Kind::Config, "", &shared.site().config.daemon_name());

    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    // We hold the folder's lock, so the daemon that last had it is dead.
    let predecessor = std::fs::read_to_string(folder.join("id")).ok();
    state::write(&folder.join("id"), &shared.id)?;
    state::write(&folder.join("url"), &format!("{}\n", server.url))?;
    tracing::info!(
        "{} has {} nodes; status at {}",
        shared.id,
        shared.site().nodes.len(),
        server.url
    );

    let stop_nodes = tokio::sync::watch::Sender::new(());
    let (mut roster, mut tasks) = (JoinSet::new(), JoinSet::new());
    roster.spawn(roster::run(shared.clone(), predecessor, stop_nodes.subscribe()));
    tasks.spawn(chores::alerts(shared.clone(), spooled));
    tasks.spawn(chores::overview(shared.clone()));
    tasks.spawn(chores::records(shared.clone()));
    tasks.spawn(vigil::run(shared.clone()));
    tasks.spawn(server.serve(shared.clone()));
    for name in outputs::NAMES {
        tasks.spawn(outputs::deliver(shared.clone(), name));
        tasks.spawn(outputs::heartbeat(shared.clone(), name));
    }
    // A daemon that has lost a part must not go on looking alive.
    let broken =
        Error::new("a part of the daemon has failed", "Start it again, and report the log.");
    let ended = loop {
        tokio::select! {
            _ = hangup.recv() => {
                let shared = shared.clone();
                tokio::spawn(async move { reload(&shared, "SIGHUP").await });
            }
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = tasks.join_next() => break Err(broken),
            _ = roster.join_next() => break Err(broken),
        }
    };
    stop_nodes.send_replace(());
    let _ = timeout(GRACE, roster.join_next()).await;
    tasks.shutdown().await;
    let kept = leave_nothing(&shared).await;
    ended.and(kept)
}

/// Records or keeps all that waits, and fails if any of it is lost.
async fn leave_nothing(shared: &Arc<Shared>) -> Result<()> {
    let recorded = timeout(GRACE, chores::write_alerts(shared, true)).await == Ok(Ok(()));
    let baselines = async {
        let flushed = timeout(GRACE, shared.oracle.flush()).await;
        let flushed = flushed.explain("the Oracle does not answer", "").flatten();
        flushed.explain("the latest changes to baselines are not stored", "")
    };
    let (baselines, commands) = tokio::join!(baselines, shared.commands.finish(COMMANDS_GRACE));
    if recorded {
        let _ = timeout(GRACE, shared.journal.write(&shared.oracle)).await;
    }
    let spooled = spool::keep(shared);
    let _ = timeout(GRACE / 5, shared.oracle.close()).await;
    let losses = [commands, baselines, spooled].into_iter().filter_map(Result::err);
    let losses: Vec<_> = losses.map(|error| error.cause).collect();
    if losses.is_empty() {
        return Ok(());
    }
    let cure =
        "The log names each alert and command. A change that lasts is found at the next start.";
    Err(Error::new(format!("the daemon has stopped, but {}", losses.join("; ")), cure))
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
        shared.journal.write(&shared.oracle).await?;
        let changes = site.facts().audit(&shared.oracle, actor).await?;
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
