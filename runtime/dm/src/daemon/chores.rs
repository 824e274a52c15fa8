//! The daemon's periodic work. Each chore has its own task, so that a slow Oracle holds up only
//! those that need it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_oracle::now_ms;
use rimm_wire::Result;
use tokio::time::{sleep, timeout};

use super::responses::respond;
use super::{Shared, escalations};
use crate::alert::Kind;
use crate::config::Span;
use crate::desk::Write;
use crate::status::NodeState;
use crate::system::lock;

const TICK: Duration = Duration::from_millis(500);
const RETENTION: Span = Span::seconds(90 * 86_400);

/// Moves alerts from the desk to the Oracle. With `everything`, also those that could wait.
pub async fn write_alerts(shared: &Arc<Shared>, everything: bool) {
    let site = shared.site();
    let (timing, sinks) = (site.config.alerts, site.config.outputs.names());
    let writes = lock(&shared.desk).due(Instant::now(), &timing, everything);
    let mut working = true;
    for write in writes {
        if working {
            let written = match &write {
                Write::Raise(seen) => {
                    let alert = shared.oracle.raise(seen, timing.repeat.ms(), &sinks).await;
                    alert.map(|alert| {
                        let opened = alert.sighting.count == seen.count;
                        if opened {
                            // Status must not look clean until the counts are next read.
                            *lock(&shared.fleet)
                                .open_alerts
                                .entry(seen.key.node.clone())
                                .or_default() += 1;
                        }
                        respond(shared, &alert, opened);
                    })
                }
                Write::Resolve(key) => shared.oracle.resolve(key, &sinks).await.map(drop),
            };
            working = shared.report("alerts", written).is_some();
            shared.new_message.send_replace(());
        }
        lock(&shared.desk).done(write, working, Instant::now());
    }
}

/// Ends once `stop` is true and the desk has had a last turn.
pub async fn alerts(shared: Arc<Shared>, stop: tokio::sync::watch::Receiver<bool>) {
    loop {
        let last = *stop.borrow();
        write_alerts(&shared, last).await;
        if last {
            let written = write_history(&shared).await;
            shared.report("history", written);
            return;
        }
        let _ = timeout(TICK, shared.new_alert.notified()).await;
    }
}

async fn write_history(shared: &Shared) -> Result<()> {
    let entries = std::mem::take(&mut *lock(&shared.history));
    if entries.is_empty() {
        return Ok(());
    }
    let written = shared.oracle.record_history(&entries).await;
    if written.is_err() {
        lock(&shared.history).splice(..0, entries);
    }
    written
}

/// Exchanges history, escalations and counts with the Oracle, and applies the retention limit.
pub async fn records(shared: Arc<Shared>) {
    let mut prune_at = Instant::now();
    loop {
        let look = async {
            escalations::exchange(&shared).await?;
            let open = shared.oracle.open_alert_counts().await?;
            let outbox = shared.oracle.backlog().await?;
            let mut fleet = lock(&shared.fleet);
            (fleet.open_alerts, fleet.outbox) =
                (open.into_iter().collect(), outbox.into_iter().collect());
            Ok(())
        };
        shared.report("oracle", look.await);
        shared.report("history", write_history(&shared).await);
        if Instant::now() >= prune_at {
            let retention = shared.site().config.retention.unwrap_or(RETENTION);
            let pruned =
                shared.report("retention", shared.oracle.prune(now_ms() - retention.ms()).await);
            let pause = Duration::from_secs(if pruned.is_some() { 3600 } else { 5 });
            prune_at = Instant::now() + retention.0.min(pause);
        }
        sleep(TICK).await;
    }
}

/// Finds silent nodes. Their own tasks cannot: they may be the ones that wait for an answer.
pub async fn silence(shared: Arc<Shared>) {
    let mut excused = false;
    loop {
        let due = Instant::now() + TICK;
        sleep(TICK).await;
        // If this process was itself held up, the nodes have not had their turn to be heard.
        excused = !excused && due.elapsed() > TICK;
        if excused {
            continue;
        }
        let limit = shared.site().config.alerts.silence_after.0;
        let nodes: Vec<_> = lock(&shared.nodes).values().cloned().collect();
        for node in nodes {
            let quiet = Instant::now().saturating_duration_since(*lock(&node.quiet_since));
            let mut status = lock(&node.status);
            if quiet > limit {
                status.state = NodeState::Silent;
                let why =
                    if status.reason.is_empty() { "it does not answer" } else { &status.reason };
                let title = format!("no Result for {} s: {why}", quiet.as_secs());
                drop(status);
                shared.raise(Kind::Silence.seen(&node.name, "", title));
            } else if status.heard_at_ms.is_some_and(|at| now_ms() - at <= limit.as_millis() as i64)
            {
                if status.state == NodeState::Silent {
                    status.state = NodeState::Watching;
                }
                drop(status);
                shared.clear(Kind::Silence, &node.name, "");
            }
        }
    }
}
