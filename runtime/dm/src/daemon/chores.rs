//! The daemon's work on the Oracle. Each chore has its own task, and nothing waits for one.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_oracle::{News, now_ms};
use rimm_wire::{Error, Result};
use tokio::time::{sleep, timeout};

use super::responses::respond;
use super::{Shared, escalations, spool};
use crate::config::Span;
use crate::desk::Change;
use crate::system::lock;

const TICK: Duration = Duration::from_millis(500);
/// How often the open alerts are read, since another daemon may have opened one on our node.
const SURVEY_EVERY: Duration = Duration::from_secs(10);
const SLOW: Duration = Duration::from_secs(3);
const RETENTION: Span = Span::seconds(90 * 86_400);

/// Waits for the Oracle. If that is slow, it is `part`'s problem well before the call's deadline.
async fn attend<T>(shared: &Shared, part: &str, call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    if let Ok(answer) = timeout(SLOW, call.as_mut()).await {
        return answer;
    }
    shared.report::<()>(part, Err(Error::new("the Oracle is locked or does not answer", "")));
    call.await
}

/// Moves alerts from the desk to the Oracle. With `everything`, also those that could wait.
pub async fn write_alerts(shared: &Arc<Shared>, everything: bool) -> Result<()> {
    loop {
        let site = shared.site();
        let (timing, sinks) = (site.config.alerts, site.config.outputs.names());
        let writes = lock(&shared.desk).due(Instant::now(), &timing, everything);
        if writes.is_empty() {
            return Ok(());
        }
        for write in writes {
            let news = match &write.change {
                Change::Raise(seen) => {
                    let raise = shared.oracle.raise(seen, write.pace, &sinks);
                    let (alert, news) = attend(shared, "alerts", raise).await?;
                    if news == News::Opened {
                        // Status must not look clean until the counts are next read.
                        let mut fleet = lock(&shared.fleet);
                        *fleet.open_alerts.entry(seen.key.node.clone()).or_default() += 1;
                        fleet.openings += 1;
                    }
                    respond(shared, &alert, news, write.at);
                    Some(news)
                }
                Change::Resolve(key, matches) => {
                    attend(shared, "alerts", shared.oracle.resolve(key, matches, &sinks)).await?;
                    None
                }
            };
            lock(&shared.desk).done(write.change.key(), news, &timing, Instant::now());
            shared.report("alerts", Ok(()));
            shared.new_message.send_replace(());
        }
    }
}

/// With `spooled`, the desk and the journal begin with what the last daemon could not record.
pub async fn alerts(shared: Arc<Shared>, mut spooled: bool) {
    let mut survey_at = Instant::now();
    loop {
        let turn = async {
            write_alerts(&shared, spooled).await?;
            if spooled {
                shared.journal.write(&shared.oracle).await?;
                spool::discard(&shared);
                spooled = false;
            }
            // The daemon's own alerts have no node.
            let mut own: BTreeSet<_> = lock(&shared.nodes).keys().cloned().collect();
            own.insert(String::new());
            let known = own.iter().all(|node| lock(&shared.desk).has_surveyed(node));
            if !known || Instant::now() >= survey_at {
                let open = shared.oracle.lasting_alerts().await?;
                own.retain(|node| node.is_empty() || shared.node(node).is_some());
                lock(&shared.desk).adopt(own, open);
                survey_at = Instant::now() + SURVEY_EVERY;
            }
            Ok(())
        };
        match shared.report("alerts", turn.await) {
            Some(()) => drop(timeout(TICK, shared.new_alert.notified()).await),
            None => sleep(TICK).await,
        }
    }
}

/// Reads the counts that status shows, and exchanges escalations with other daemons.
pub async fn overview(shared: Arc<Shared>) {
    let mut known = escalations::Known::default();
    loop {
        let look = async {
            let openings = lock(&shared.fleet).openings;
            let open = shared.oracle.open_alert_counts().await?;
            let outbox = shared.oracle.backlog().await?;
            {
                let mut fleet = lock(&shared.fleet);
                fleet.outbox = outbox.into_iter().collect();
                if fleet.openings == openings {
                    (fleet.open_alerts, fleet.read) = (open.into_iter().collect(), true);
                }
            }
            escalations::exchange(&shared, &mut known).await
        };
        shared.report("oracle", attend(&shared, "oracle", look).await);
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
            let retention = shared.site().config.retention.unwrap_or(RETENTION);
            // A clock that is stepped forward must not age what is kept.
            let now_ms = now_ms().min(started_ms + started.elapsed().as_millis() as i64);
            let pruned = shared.oracle.prune(now_ms - retention.ms()).await;
            let pause = if shared.report("retention", pruned).is_some() { 3600 } else { 5 };
            prune_at = Instant::now() + retention.0.min(Duration::from_secs(pause));
        }
        sleep(TICK).await;
    }
}
