//! Sends the outbox and the heartbeat to each output.

mod sink;

use std::sync::Arc;
use std::time::Duration;

use rimm_wire::{Error, Result};
use serde_json::json;
pub use sink::Sink;
pub(crate) use sink::agent;
use sink::{Failure, PATIENCE};
use tokio::time::{sleep, timeout};

use crate::daemon::{Shared, View};
use crate::system::lock;

pub const NAMES: [&str; 3] = ["jsonl", "syslog", "webhook"];
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// A message that the receiver refuses waits this long, and does not hold up the others.
const REFUSED_MS: i64 = 600_000;

fn find(shared: &Shared, name: &str) -> Option<Arc<Sink>> {
    shared.site().sinks.iter().find(|sink| sink.name() == name).cloned()
}

async fn send(sink: Arc<Sink>, body: String) -> Result<(), Failure> {
    let sent = tokio::task::spawn_blocking(move || sink.send(&body)).await;
    sent.unwrap_or_else(|error| Err(Failure::Unreachable(error.to_string())))
}

/// Delivers one output's messages in order, each at least once.
pub(crate) async fn deliver(shared: Arc<Shared>, name: &'static str) {
    let (mut news, mut retry) = (shared.new_message.subscribe(), FIRST_RETRY);
    loop {
        match deliver_one(&shared, name).await {
            Ok(true) => retry = FIRST_RETRY,
            Ok(false) => drop(timeout(Duration::from_secs(1), news.changed()).await),
            Err(error) => {
                shared.report::<()>(name, Err(error));
                sleep(retry).await;
                retry = (retry * 2).min(LAST_RETRY);
            }
        }
    }
}

/// False if there was nothing to send.
async fn deliver_one(shared: &Shared, name: &str) -> Result<bool> {
    let Some(sink) = find(shared, name) else {
        shared.report(name, Ok(()));
        return Ok(false);
    };
    let Some(message) = shared.oracle.next_message(name, 2 * PATIENCE.as_millis() as i64).await?
    else {
        if !lock(&shared.fleet).outbox.contains_key(name) {
            shared.report(name, Ok(()));
        }
        return Ok(false);
    };
    // The id lets a receiver drop a message that comes twice.
    let mut body: serde_json::Value = serde_json::from_str(&message.body).unwrap_or_default();
    body["id"] = message.id.into();
    let (pause_ms, why) = match send(sink, body.to_string()).await {
        Ok(()) => {
            shared.oracle.delivered(message.id).await?;
            shared.report(name, Ok(()));
            return Ok(true);
        }
        Err(Failure::Refused(why)) => (REFUSED_MS, why),
        Err(Failure::Unreachable(why)) => (0, why),
    };
    shared.oracle.postpone(message.id, pause_ms).await?;
    Err(Error::new(why, ""))
}

/// Heartbeats pass by the Oracle: a late one would be a lie, and one must get out when it is down.
pub(crate) async fn heartbeat(shared: Arc<Shared>, name: &'static str) {
    let mut sites = shared.site.subscribe();
    loop {
        let every = sites.borrow_and_update().config.alerts.heartbeat;
        let sent = match find(&shared, name) {
            None => Ok(()),
            Some(sink) => {
                let status = shared.status(&View { limit: Some(0), ..View::default() });
                let unrecorded = |seen: &rimm_oracle::Sighting| json!(seen.key);
                let unrecorded: Vec<_> =
                    lock(&shared.desk).unrecorded().take(20).map(unrecorded).collect();
                let beat = json!({
                    "format": 1, "event": "heartbeat", "at_ms": status.now_ms, "next_in_ms": every.ms(),
                    "daemon": status.daemon, "nodes": status.states, "problems": status.problems,
                    "open_alerts": status.open_alerts, "unrecorded": unrecorded,
                });
                send(sink, beat.to_string()).await
            }
        };
        let why = |(Failure::Refused(why) | Failure::Unreachable(why))| Error::new(why, "");
        shared.report(&format!("{name} heartbeat"), sent.map_err(why));
        let _ = timeout(every.0, sites.changed()).await;
    }
}
