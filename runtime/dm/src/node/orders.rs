//! What interrupts the watch on a node: a refresh, or a request to enrol it again.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rimm_scheduler::random_gap;
use tokio::sync::{Notify, watch};
use tokio::time::sleep_until;

use super::Node;
use crate::config::{Refresh, Site, Span};
use crate::daemon::Shared;
use crate::system::lock;

const COOLDOWN: Span = Span::seconds(600);

pub enum Order {
    Enrol,
    Refresh { why: String },
}

/// Requests from the rest of the daemon. Repeats merge.
#[derive(Default)]
pub struct Requests {
    enrol: Notify,
    refresh: Notify,
    /// Why, and when the cause was seen.
    cause: Mutex<Option<(String, Instant)>>,
}

impl Requests {
    pub fn enrol(&self) {
        self.enrol.notify_one();
    }

    pub fn refresh(&self, why: String, seen_at: Instant) {
        *lock(&self.cause) = Some((why, seen_at));
        self.refresh.notify_one();
    }
}

pub struct Orders {
    node: Arc<Node>,
    sites: watch::Receiver<Arc<Site>>,
    policy: Refresh,
    random_at: Option<Instant>,
    refreshed_at: Option<Instant>,
}

impl Orders {
    pub fn new(shared: &Shared, node: &Arc<Node>) -> Self {
        let (node, sites) = (node.clone(), shared.site.subscribe());
        Self { node, sites, policy: Refresh::default(), random_at: None, refreshed_at: None }
    }

    /// It may be cancelled and called again.
    pub async fn next(&mut self) -> Order {
        loop {
            let site = self.sites.borrow_and_update().clone();
            let policy = site.nodes.get(&self.node.name).map(|spec| spec.profile.refresh.clone());
            drop(site);
            let old = std::mem::replace(&mut self.policy, policy.unwrap_or_default());
            if old.every != self.policy.every {
                self.draw();
            }
            let random_at = self.random_at.unwrap_or(Instant::now() + Duration::from_secs(86_400));
            tokio::select! {
                () = self.node.requests.enrol.notified() => return Order::Enrol,
                () = self.node.requests.refresh.notified() => {
                    // What was seen before the last refresh has been dealt with, and what comes
                    // back at once must not put the node in a loop of resets.
                    let Some((why, seen_at)) = lock(&self.node.requests.cause).take() else {
                        continue;
                    };
                    let cooldown = self.policy.cooldown.unwrap_or(COOLDOWN).0;
                    if self.refreshed_at.is_none_or(|at| seen_at >= at + cooldown) {
                        return Order::Refresh { why };
                    }
                }
                () = sleep_until(random_at.into()), if self.random_at.is_some() => {
                    return Order::Refresh { why: "its random interval is over".into() };
                }
                _ = self.sites.changed() => {}
            }
        }
    }

    pub fn refreshed(&mut self) {
        self.refreshed_at = Some(Instant::now());
        self.draw();
    }

    fn draw(&mut self) {
        let gap = self.policy.every.map(|every| random_gap(every.0, &mut rand::rng()));
        self.random_at = gap.map(|gap| Instant::now() + gap);
    }
}
