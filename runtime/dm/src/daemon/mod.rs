//! `rimmd run`: starts the daemon's tasks, reloads its config, and stops it cleanly.

mod alert_counts;
mod commands;
pub(crate) mod escalation_sync;
mod escalations;
mod expiry;
mod folders;
mod journal;
mod load;
mod oracle_tasks;
mod overview;
mod ownership;
mod reload;
mod responses;
mod shared;
mod spool;
mod watchdog;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use journal::Note;
pub(crate) use overview::View;
pub(crate) use reload::reload;
use rimm_error::{Error, ErrorKind, Explain, Result};
pub(crate) use shared::Shared;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::alert::Kind;
use crate::config::{LoadedConfig, Outputs};
use crate::text::plain;
use crate::{api, outputs, state, system};

/// How long each step of a clean stop may take.
const GRACE: Duration = Duration::from_secs(10);
const COMMANDS_GRACE: Duration = Duration::from_secs(30);

/// Watches the config's nodes until SIGTERM or SIGINT. SIGHUP reloads.
pub async fn run(path: &Path) -> Result<()> {
    let listen = |kind| signal(kind).explain("cannot listen for signals", "");
    let mut hangup = listen(SignalKind::hangup())?;
    let loaded = LoadedConfig::load(path).await?;
    loaded.warnings.iter().for_each(|warning| tracing::warn!("{}", plain(warning)));
    system::raise_file_limit();

    let folder = loaded.config.state_folder();
    state::create(&folder)?;
    let mut locks = vec![state::claim(&folder.join("lock")).await?];
    let _ = std::fs::remove_file(folder.join("url"));
    let oracle = loaded.config.open_oracle().await?;
    if !oracle.is_shared() {
        locks.push(state::claim(&PathBuf::from(loaded.config.oracle_location() + ".lock")).await?);
    }
    let server = api::Server::bind(&loaded.config).await?;
    let shared = Arc::new(Shared::new(loaded, oracle));
    let spooled = spool::resume(&shared)?;
    shared
        .journal
        .note(Note::Config { actor: shared.id.clone(), summary: shared.loaded().summary() });
    shared.clear(Kind::Config, "", &shared.loaded().config.daemon_name());

    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    // We hold the folder's lock, so the daemon that last had it is dead.
    let predecessor = std::fs::read_to_string(folder.join("id")).ok();
    state::write(&folder.join("id"), &shared.id)?;
    state::write(&folder.join("url"), &format!("{}\n", server.url))?;
    tracing::info!(
        "{} has {} nodes; status at {}",
        shared.id,
        shared.loaded().nodes.len(),
        server.url
    );

    let stop_nodes = tokio::sync::watch::Sender::new(());
    let (mut ownership, mut tasks) = (JoinSet::new(), JoinSet::new());
    ownership.spawn(ownership::run(shared.clone(), predecessor, stop_nodes.subscribe()));
    tasks.spawn(oracle_tasks::alerts(shared.clone(), spooled));
    tasks.spawn(oracle_tasks::overview(shared.clone()));
    tasks.spawn(oracle_tasks::records(shared.clone()));
    tasks.spawn(watchdog::run(shared.clone()));
    tasks.spawn(expiry::watch(shared.clone()));
    tasks.spawn(folders::watch(shared.clone()));
    tasks.spawn(server.serve(shared.clone()));
    for name in Outputs::NAMES {
        tasks.spawn(outputs::deliver(shared.clone(), name));
        tasks.spawn(outputs::heartbeat(shared.clone(), name));
    }
    // A daemon that has lost a part must not go on looking alive.
    let broken =
        Error::internal("a part of the daemon has failed", "Start it again, and report the log.");
    let ended = loop {
        tokio::select! {
            _ = hangup.recv() => {
                let shared = shared.clone();
                tokio::spawn(async move { reload(&shared, "SIGHUP").await });
            }
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = tasks.join_next() => break Err(broken),
            _ = ownership.join_next() => break Err(broken),
        }
    };
    stop_nodes.send_replace(());
    let _ = timeout(GRACE, ownership.join_next()).await;
    tasks.shutdown().await;
    let kept = save_what_waits(&shared).await;
    ended.and(kept)
}

/// Records or keeps all that waits, and fails if any of it is lost.
async fn save_what_waits(shared: &Arc<Shared>) -> Result<()> {
    let recorded = timeout(GRACE, oracle_tasks::write_alerts(shared, true)).await == Ok(Ok(()));
    let baselines = async {
        let flushed = timeout(GRACE, shared.oracle.flush()).await;
        let flushed =
            flushed.explain_as(ErrorKind::Unreachable, "the Oracle does not answer", "").flatten();
        flushed.explain("the latest changes to baselines are not stored", "")
    };
    let (baselines, commands) = tokio::join!(baselines, shared.commands.finish(COMMANDS_GRACE));
    if recorded {
        let _ = timeout(GRACE, shared.journal.write(&shared.oracle)).await;
    }
    let spooled = spool::keep(shared);
    let _ = timeout(GRACE / 5, shared.oracle.close()).await;
    let losses = [commands, baselines, spooled].into_iter().filter_map(Result::err);
    let (kinds, losses): (Vec<_>, Vec<_>) = losses.map(|error| (error.kind, error.cause)).unzip();
    let Some(&kind) = kinds.first() else { return Ok(()) };
    let cure =
        "The log names each alert and command. A change that lasts is found at the next start.";
    Err(Error::new(kind, format!("the daemon has stopped, but {}", losses.join("; ")), cure))
}
