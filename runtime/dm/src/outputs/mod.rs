//! Sends the outbox and the heartbeat to each output.

mod sink;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_wire::{Error, Result};
use serde_json::{Value, json};
pub use sink::Sink;
use sink::{Failure, PATIENCE};
use tokio::sync::{Mutex, oneshot};
use tokio::time::{sleep, timeout};
pub(crate) use webhook::{agent, http_url, is_private};

use crate::daemon::{Shared, View};
use crate::system::lock;

pub const NAMES: [&str; 3] = ["jsonl", "syslog", "webhook"];
const POLL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// A message that the receiver refuses waits up to this long, and holds up only its own alert.
const LAST_REFUSED_RETRY: Duration = Duration::from_secs(600);
const UNRECORDED_IN_A_HEARTBEAT: usize = 20;

fn find(shared: &Shared, name: &str) -> Option<Arc<Sink>> {
    shared.site().sinks.iter().find(|sink| sink.name() == name).cloned()
}

/// Sends with a deadline. A write to a hung disk or a full pipe cannot be cancelled, so it is left
/// to end in its thread, and no other starts until it has.
#[derive(Default)]
struct Line(Arc<Mutex<()>>);

impl Line {
    async fn send(&self, sink: Arc<Sink>, message: Value) -> Result<(), Failure> {
        let send = async {
            let (turn, (done, outcome)) = (self.0.clone().lock_owned().await, oneshot::channel());
            let work = move || drop((done.send(sink.send(message)), turn));
            std::thread::Builder::new().spawn(work).ok()?;
            outcome.await.ok()
        };
        let sent = timeout(PATIENCE + POLL, send).await.ok().flatten();
        sent.unwrap_or(Err(Failure::Unreachable("a write to it does not end".into())))
    }
}

struct Courier {
    shared: Arc<Shared>,
    name: &'static str,
    line: Line,
    /// For each refused message: when it is next tried, unless that is now, and the last pause.
    refused: BTreeMap<i64, (Option<Instant>, Duration)>,
}

/// Delivers one output's messages in order, each at least once.
pub(crate) async fn deliver(shared: Arc<Shared>, name: &'static str) {
    let (mut news, mut sites) = (shared.new_message.subscribe(), shared.site.subscribe());
    let mut courier = Courier { shared, name, line: Line::default(), refused: BTreeMap::new() };
    let mut retry = FIRST_RETRY;
    loop {
        let failure = match courier.deliver_one().await {
            Ok(sent) => {
                if !sent {
                    let _ = timeout(POLL, news.changed()).await;
                }
                retry = FIRST_RETRY;
                continue;
            }
            Err(failure) => failure,
        };
        let pause = match failure {
            Setback::Oracle(error) => {
                courier.shared.report::<()>(name, Err(error));
                POLL
            }
            Setback::Sink(why) => {
                courier.shared.report::<()>(name, Err(Error::new(why, "")));
                let next = (retry * 2).min(LAST_RETRY);
                std::mem::replace(&mut retry, next)
            }
        };
        let _ = timeout(pause, sites.changed()).await;
    }
}

enum Setback {
    Oracle(Error),
    Sink(String),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Oracle(error)
    }
}

impl Courier {
    /// False if there was nothing to send.
    async fn deliver_one(&mut self) -> Result<bool, Setback> {
        let Self { shared, name, line, refused } = self;
        let Some(sink) = find(shared, name) else {
            shared.report(name, Ok(()));
            return Ok(false);
        };
        if !sink.rest().is_zero() {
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
        match line.send(sink, serde_json::from_str(&message.body).unwrap_or_default()).await {
            Ok(()) => {
                shared.oracle.delivered(message.row).await?;
                refused.remove(&message.row);
                if refused.is_empty() {
                    shared.report(name, Ok(()));
                }
            }
            Err(Failure::Refused(why)) => {
                let (due, pause) = refused.entry(message.row).or_insert((None, FIRST_RETRY));
                *pause = (*pause * 2).min(LAST_REFUSED_RETRY);
                *due = Some(Instant::now() + *pause);
                shared.report::<()>(name, Err(Error::new(why, "")));
                shared.oracle.set_aside(message.row).await?;
            }
            Err(Failure::Unreachable(why)) => {
                // Another daemon may be able to reach it.
                shared.oracle.release(message.row, &shared.id).await?;
                return Err(Setback::Sink(why));
            }
        }
        Ok(true)
    }
}

/// Heartbeats pass by the Oracle: a late one would be a lie, and one must get out when it is down.
/// So one goes early when an alert has to wait for the Oracle.
pub(crate) async fn heartbeat(shared: Arc<Shared>, name: &'static str) {
    let (mut sites, line) = (shared.site.subscribe(), Line::default());
    let unrecorded = || {
        let desk = lock(&shared.desk);
        let keys = desk.unrecorded().map(|seen| seen.key.clone());
        keys.take(UNRECORDED_IN_A_HEARTBEAT).collect::<Vec<_>>()
    };
    // The first one would otherwise tell of a problem at every start.
    let patience = Instant::now() + PATIENCE / 2;
    while !lock(&shared.fleet).read && Instant::now() < patience {
        sleep(POLL / 20).await;
    }
    loop {
        let (every, named) = (sites.borrow_and_update().config.alerts.heartbeat, unrecorded());
        let sent = match find(&shared, name) {
            None => Ok(()),
            Some(sink) if !sink.rest().is_zero() => {
                let _ = timeout(sink.rest(), sites.changed()).await;
                continue;
            }
            Some(sink) => {
                let status = shared.status(&View { limit: Some(0), ..View::default() });
                let beat = json!({
                    "format": 1, "event": "heartbeat", "at_ms": status.now_ms, "next_in_ms": every.ms(),
                    "daemon": status.daemon, "nodes": status.states, "problems": status.problems,
                    "open_alerts": status.open_alerts, "unrecorded": named,
                });
                line.send(sink, beat).await
            }
        };
        let why = |(Failure::Refused(why) | Failure::Unreachable(why))| Error::new(why, "");
        shared.report(&format!("{name} heartbeat"), sent.map_err(why));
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
            _ = timeout(every.0, sites.changed()) => {}
            () = held_up => {}
        }
    }
}
