//! The daemon's work on the Oracle. Each part has its own task, and nothing waits for one.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_error::{Error, Result};
use rimm_oracle::{RaiseOutcome, now_ms};
use tokio::time::{sleep, timeout};

use super::responses::respond;
use super::{Shared, escalation_sync, spool};
use crate::alert_queue::Change;
use crate::config::TimeSpan;
use crate::system::lock;

const TICK: Duration = Duration::from_millis(500);
/// How often the open alerts are read, since another daemon may have opened one on our node.
const READ_EVERY: Duration = Duration::from_secs(10);
/// At each tick, the alerts of this many nodes are counted, or of as many as the daemon watches.
const COUNTED_NODES: usize = 1000;
const SLOW: Duration = Duration::from_secs(3);
const RETENTION: TimeSpan = TimeSpan::seconds(90 * 86_400);

/// Waits for the Oracle. If that is slow, it is `part`'s problem well before the call's deadline.
async fn report_if_slow<T>(shared: &Shared, part: &str, call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    if let Ok(answer) = timeout(SLOW, call.as_mut()).await {
        return answer;
    }
    shared
        .report::<()>(part, Err(Error::unreachable("the Oracle is locked or does not answer", "")));
    call.await
}

/// Moves alerts from the queue to the Oracle. With `everything`, also those that could wait.
pub async fn write_alerts(shared: &Arc<Shared>, everything: bool) -> Result<()> {
    loop {
        let loaded = shared.loaded();
        let (timing, sinks) = (loaded.config.alerts, loaded.config.outputs.names());
        let writes = lock(&shared.alert_queue).due(Instant::now(), &timing, everything);
        if writes.is_empty() {
            return Ok(());
        }
        for write in writes {
            let raised = match &write.change {
                Change::Raise(seen) => {
                    let raise = shared.oracle.raise(seen, write.pacing, &sinks);
                    let (alert, raised) = report_if_slow(shared, "alerts", raise).await?;
                    if raised == RaiseOutcome::Opened {
                        // Status must not look clean until the counts are next read.
                        let mut fleet = lock(&shared.fleet);
                        fleet.open_alerts.add(&seen.key.node, &seen.severity, 1);
                        fleet.opened_on.insert(seen.key.node.clone());
                    }
                    respond(shared, &alert, raised, write.at);
                    Some(raised)
                }
                Change::Resolve(key, matches) => {
                    report_if_slow(shared, "alerts", shared.oracle.resolve(key, matches, &sinks))
                        .await?;
                    None
                }
            };
            lock(&shared.alert_queue).done(write.change.key(), raised, &timing, Instant::now());
            shared.report("alerts", Ok(()));
            shared.new_message.send_replace(());
        }
    }
}

/// With `spooled`, the queue and the journal begin with what the last daemon could not record.
pub async fn alerts(shared: Arc<Shared>, mut spooled: bool) {
    let mut read_at = Instant::now();
    loop {
        let round = async {
            write_alerts(&shared, spooled).await?;
            if spooled {
                shared.journal.write(&shared.oracle).await?;
                spool::discard(&shared);
                spooled = false;
            }
            // The daemon's own alerts have no node.
            let mut own: BTreeSet<_> = lock(&shared.nodes).keys().cloned().collect();
            own.insert(String::new());
            let known = own.iter().all(|node| lock(&shared.alert_queue).has_loaded(node));
            if !known || Instant::now() >= read_at {
                let open = shared.oracle.lasting_alerts(&own).await?;
                own.retain(|node| node.is_empty() || shared.node(node).is_some());
                lock(&shared.alert_queue).adopt(own, open);
                read_at = Instant::now() + READ_EVERY;
            }
            Ok(())
        };
        match shared.report("alerts", round.await) {
            Some(()) => drop(timeout(TICK, shared.new_alert.notified()).await),
            None => sleep(TICK).await,
        }
    }
}

/// Reads the counts that status shows, and exchanges escalations with other daemons.
pub async fn overview(shared: Arc<Shared>) {
    let mut known = escalation_sync::Known::default();
    let (mut counted, mut next) = (Vec::new(), None::<String>);
    loop {
        let look = async {
            if next.is_none() {
                lock(&shared.fleet).opened_on.clear();
            }
            let outbox = shared.oracle.backlog().await?;
            let (from, nodes) = (next.as_deref().unwrap_or(""), lock(&shared.nodes).len());
            let slice;
            (slice, next) = shared.oracle.open_alert_counts(from, nodes.max(COUNTED_NODES)).await?;
            counted.extend(slice);
            {
                let mut fleet = lock(&shared.fleet);
                fleet.outbox = outbox.into_iter().collect();
                if next.is_none() {
                    let opened_on = std::mem::take(&mut fleet.opened_on);
                    fleet.open_alerts.renew(counted.drain(..).collect(), opened_on);
                    fleet.read = true;
                }
            }
            escalation_sync::exchange(&shared, &mut known).await
        };
        shared.report("oracle", report_if_slow(&shared, "oracle", look).await);
        sleep(TICK).await;
    }
}

/// Writes the journal, and applies the retention limit.
pub async fn records(shared: Arc<Shared>) {
    let (started, started_ms) = (Instant::now(), now_ms());
    let mut prune_at = started;
    loop {
        shared.report("history", shared.journal.write(&shared.oracle).await);
        if Instant::now() >= prune_at {
            let retention = shared.loaded().config.retention.unwrap_or(RETENTION);
            // A clock that is stepped forward must not age what is kept.
            let now_ms = now_ms().min(started_ms + started.elapsed().as_millis() as i64);
            let pruned = shared.oracle.prune(now_ms - retention.ms()).await;
            let pause = if shared.report("retention", pruned).is_some() { 3600 } else { 5 };
            prune_at = Instant::now() + retention.0.min(Duration::from_secs(pause));
        }
        sleep(TICK).await;
    }
}
