//! Sends the outbox and the heartbeat to each output.

pub mod ocsf;
mod sink;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_error::{Error, ErrorKind, Result};
use serde_json::{Value, json};
pub use sink::Sink;
use tokio::sync::{Mutex, oneshot};
use tokio::time::{sleep, timeout};
use webhook::SEND_TIMEOUT;
pub(crate) use webhook::{agent, http_url, is_private};

use crate::daemon::{Shared, View};
use crate::system::lock;

const POLL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// A message that the receiver refuses waits up to this long, and holds up only its own alert.
const LAST_REFUSED_RETRY: Duration = Duration::from_secs(600);
const UNRECORDED_IN_A_HEARTBEAT: usize = 20;

fn find(shared: &Shared, name: &str) -> Option<Arc<Sink>> {
    shared.loaded().sinks.iter().find(|sink| sink.name() == name).cloned()
}

/// Sends with a deadline. A write to a hung disk or a full pipe cannot be cancelled, so it is left
/// to end in its thread, and no other starts until it has.
#[derive(Default)]
struct Writer(Arc<Mutex<()>>);

impl Writer {
    async fn send(&self, shared: &Shared, sink: Arc<Sink>, message: Value) -> Result<()> {
        let format = shared.loaded().config.outputs.format;
        let send = async {
            let (turn, (done, outcome)) = (self.0.clone().lock_owned().await, oneshot::channel());
            let work = move || drop((done.send(sink.send(message, format)), turn));
            std::thread::Builder::new().spawn(work).ok()?;
            outcome.await.ok()
        };
        let sent = timeout(SEND_TIMEOUT + POLL, send).await.ok().flatten();
        sent.unwrap_or(Err(Error::unreachable("a write to it does not end", "")))
    }
}

struct Delivery {
    shared: Arc<Shared>,
    name: &'static str,
    writer: Writer,
    /// For each refused message: when it is next tried, unless that is now, and the last pause.
    refused: BTreeMap<i64, (Option<Instant>, Duration)>,
}

/// Delivers one output's messages in order, each at least once.
pub(crate) async fn deliver(shared: Arc<Shared>, name: &'static str) {
    let (mut new_messages, mut reloads) =
        (shared.new_message.subscribe(), shared.loaded.subscribe());
    let mut delivery =
        Delivery { shared, name, writer: Writer::default(), refused: BTreeMap::new() };
    let mut retry = FIRST_RETRY;
    loop {
        let failure = match delivery.deliver_one().await {
            Ok(sent) => {
                if !sent {
                    let _ = timeout(POLL, new_messages.changed()).await;
                }
                retry = FIRST_RETRY;
                continue;
            }
            Err(failure) => failure,
        };
        let pause = match failure {
            DeliveryError::Oracle(error) => {
                delivery.shared.report::<()>(name, Err(error));
                POLL
            }
            DeliveryError::Sink(error) => {
                delivery.shared.report::<()>(name, Err(error));
                let next = (retry * 2).min(LAST_RETRY);
                std::mem::replace(&mut retry, next)
            }
        };
        let _ = timeout(pause, reloads.changed()).await;
    }
}

enum DeliveryError {
    Oracle(Error),
    Sink(Error),
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        Self::Oracle(error)
    }
}

impl Delivery {
    /// False if there was nothing to send.
    async fn deliver_one(&mut self) -> Result<bool, DeliveryError> {
        let Self { shared, name, writer, refused } = self;
        let Some(sink) = find(shared, name) else {
            shared.report(name, Ok(()));
            return Ok(false);
        };
        if !sink.pause_left().is_zero() {
            return Ok(false);
        }
        for (row, (due, _)) in refused.iter_mut() {
            if due.is_some_and(|due| due <= Instant::now()) {
                shared.oracle.release(*row, &shared.id).await?;
                *due = None;
            }
        }
        let Some(message) = shared.oracle.next_message(name, &shared.id).await? else {
            refused.retain(|_, (due, _)| due.is_some());
            if refused.is_empty() {
                shared.report(name, Ok(()));
            }
            return Ok(false);
        };
        match writer
            .send(shared, sink, serde_json::from_str(&message.body).unwrap_or_default())
            .await
        {
            Ok(()) => {
                shared.oracle.delivered(message.row).await?;
                refused.remove(&message.row);
                if refused.is_empty() {
                    shared.report(name, Ok(()));
                }
            }
            Err(error) if error.kind == ErrorKind::Invalid => {
                let (due, pause) = refused.entry(message.row).or_insert((None, FIRST_RETRY));
                *pause = (*pause * 2).min(LAST_REFUSED_RETRY);
                *due = Some(Instant::now() + *pause);
                shared.report::<()>(name, Err(error));
                shared.oracle.set_aside(message.row).await?;
            }
            Err(error) => {
                // Another daemon may be able to reach it.
                shared.oracle.release(message.row, &shared.id).await?;
                return Err(DeliveryError::Sink(error));
            }
        }
        Ok(true)
    }
}

/// Heartbeats pass by the Oracle: a late one would be a lie, and one must get out when it is down.
/// So one goes early when an alert has to wait for the Oracle.
pub(crate) async fn heartbeat(shared: Arc<Shared>, name: &'static str) {
    let (mut reloads, writer) = (shared.loaded.subscribe(), Writer::default());
    let unrecorded = || {
        let alert_queue = lock(&shared.alert_queue);
        let keys = alert_queue.unrecorded().map(|seen| seen.key.clone());
        keys.take(UNRECORDED_IN_A_HEARTBEAT).collect::<Vec<_>>()
    };
    // The first one would otherwise tell of a problem at every start.
    let give_up_at = Instant::now() + SEND_TIMEOUT / 2;
    while !lock(&shared.fleet).read && Instant::now() < give_up_at {
        sleep(POLL / 20).await;
    }
    loop {
        let (every, named) = (reloads.borrow_and_update().config.alerts.heartbeat, unrecorded());
        let sent = match find(&shared, name) {
            None => Ok(()),
            Some(sink) if !sink.pause_left().is_zero() => {
                let _ = timeout(sink.pause_left(), reloads.changed()).await;
                continue;
            }
            Some(sink) => {
                let status = shared.status(&View { limit: Some(0), ..View::default() });
                let beat = json!({
                    "format": 1, "event": "heartbeat", "at_ms": status.now_ms, "next_in_ms": every.ms(),
                    "daemon": status.daemon, "nodes": status.states, "problems": status.problems,
                    "open_alerts": status.open_alerts, "unrecorded": named,
                });
                writer.send(&shared, sink, beat).await
            }
        };

        shared.report(&format!("{name} heartbeat"), sent);
        let held_up = async {
            loop {
                let waiting = unrecorded();
                sleep(POLL).await;
                if unrecorded().iter().any(|key| waiting.contains(key) && !named.contains(key)) {
                    break;
                }
            }
        };
        tokio::select! {
            _ = timeout(every.0, reloads.changed()) => {}
            () = held_up => {}
        }
    }
}
