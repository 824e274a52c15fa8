//! Raises alerts for silent nodes, for Checks with no fresh verdict, and for the daemon's own load.
//!
//! A node's own task cannot do this, as it may be the one that waits. Nothing here waits for
//! anything but the monotonic clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_bundle::Severity;
use rimm_error::Error;
use serde_json::json;

use super::Shared;
use super::load::{STALL, TICK};
use crate::alert::Kind;
use crate::config::Alerts;
use crate::node::{Node, digest};
use crate::status::NodeState;
use crate::system::lock;
use crate::text::word;

const SUBJECTS_IN_AN_ALERT: usize = 100;

pub async fn run(shared: Arc<Shared>) {
    lock(&shared.load).ticked_at = Instant::now();
    loop {
        tokio::time::sleep(TICK).await;
        let (loaded, now) = (shared.loaded(), Instant::now());
        let timing = &loaded.config.alerts;
        let limit = (timing.shortest_stale_age() / 2).max(2 * STALL);
        let lag = lock(&shared.load).tick(limit, now);
        let overloaded = lock(&shared.load).overloaded;
        if overloaded {
            let why =
                "the daemon was paused or is short of CPU time, so its nodes are measured late";
            shared.raise(Kind::Overload.seen("", &loaded.config.daemon_name(), why));
            shared.report::<()>("load", Err(Error::busy(why, "")));
        } else {
            shared.clear(Kind::Overload, "", &loaded.config.daemon_name());
            shared.report("load", Ok(()));
        }
        shared.escalations.send_if_modified(|all| all.expire(now));
        shared.report("baselines", shared.oracle.trouble());
        let nodes: Vec<_> = lock(&shared.nodes).values().cloned().collect();
        for node in nodes {
            let quiet = lock(&node.contact).quiet(lag, now);
            check_silence(&shared, &node, quiet, timing, now);
            // Each of these has an alert of its own, and the Checks get time to catch up after it.
            let state = lock(&node.status).state;
            use NodeState::{NoBundle, Refreshing, Silent};
            let mut contact = lock(&node.contact);
            if overloaded || matches!(state, Silent | NoBundle | Refreshing) {
                contact.excused_until = now + timing.shortest_stale_age();
            }
            let excused = now < contact.excused_until || quiet > timing.silence_after.0 / 2;
            drop(contact);
            check_freshness(&shared, &node, excused, timing, now);
        }
    }
}

fn check_silence(shared: &Shared, node: &Node, quiet: Duration, timing: &Alerts, now: Instant) {
    let limit = timing.silence_after.0;
    let heard = lock(&node.contact).heard_at.is_some_and(|at| now <= at + limit);
    let mut status = lock(&node.status);
    if quiet > limit {
        status.state = NodeState::Silent;
        let why = if status.reason.is_empty() { "it does not answer" } else { &status.reason };
        let title = format!("no Result for {} s: {why}", quiet.as_secs());
        drop(status);
        shared.raise(Kind::Silence.seen(&node.name, "", title));
    } else if heard {
        if status.state == NodeState::Silent {
            status.state = NodeState::Watching;
        }
        drop(status);
        shared.clear(Kind::Silence, &node.name, "");
    }
}

fn check_freshness(shared: &Shared, node: &Node, excused: bool, timing: &Alerts, now: Instant) {
    let record = lock(&node.record);
    let stale = record.checks.iter().filter_map(|one| Some((one.staleness(timing, now)?, one)));
    let stale: Vec<_> = stale.collect();
    let Some((age, oldest)) = stale.iter().max_by_key(|(age, _)| *age) else {
        // A Check that is only waiting for its turn has not shown that it works again.
        let fresh = !record.checks.is_empty() && !record.checks.iter().any(|one| one.is_pending());
        drop(record);
        if fresh {
            shared.clear(Kind::Stale, &node.name, "");
        }
        return;
    };
    if excused {
        return;
    }
    let broke = lock(&node.contact).broke.clone().filter(|(at, _)| *at > oldest.fresh_at);
    let why = match broke {
        _ if oldest.failing_since.is_some() => format!("it fails: {}", oldest.item.reason),
        Some((_, why)) => format!("the channel broke: {why}"),
        None => "it does not finish within the node's budget".into(),
    };
    let (subject, seconds, count) = (&oldest.item.subject, age.as_secs(), stale.len());
    let title = format!("no verdict on {subject} for {seconds} s ({count} stale in all), as {why}");
    let subjects = stale.iter().map(|(_, one)| &one.item.subject);
    let mut seen = Kind::Stale.seen(&node.name, "", title);
    seen.finding_ids = subjects.clone().map(|subject| digest(json!(subject))).collect();
    seen.detail = json!({"subjects": subjects.take(SUBJECTS_IN_AN_ALERT).collect::<Vec<_>>()});
    if stale.iter().all(|(_, one)| one.failing_since.is_some()) {
        seen.severity = word(Severity::Medium);
    }
    drop(record);
    shared.raise(seen);
}
