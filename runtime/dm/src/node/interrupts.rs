//! What interrupts the watch on a node: a refresh, or a request to enrol it again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_oracle::Alert;
use rimm_scheduler::random_gap;
use tokio::sync::watch;
use tokio::time::sleep_until;

use super::Node;
use crate::config::{LoadedConfig, Refresh, TimeSpan};
use crate::daemon::Shared;
use crate::system::lock;

const COOLDOWN: TimeSpan = TimeSpan::seconds(600);

pub enum Interrupt {
    Enrol,
    /// With no alert, its random interval is over.
    Refresh(Option<Box<Alert>>),
}

pub struct Interrupts {
    node: Arc<Node>,
    reloads: watch::Receiver<Arc<LoadedConfig>>,
    policy: Refresh,
    random_at: Option<Instant>,
    refreshed_at: Option<Instant>,
}

impl Interrupts {
    pub fn new(shared: &Shared, node: &Arc<Node>) -> Self {
        let (node, reloads) = (node.clone(), shared.loaded.subscribe());
        Self { node, reloads, policy: Refresh::default(), random_at: None, refreshed_at: None }
    }

    /// It may be cancelled and called again.
    pub async fn next(&mut self) -> Interrupt {
        loop {
            let loaded = self.reloads.borrow_and_update().clone();
            let policy = loaded.nodes.get(&self.node.name).map(|spec| spec.group.refresh.clone());
            drop(loaded);
            let old = std::mem::replace(&mut self.policy, policy.unwrap_or_default());
            if old.every != self.policy.every {
                self.draw();
            }
            let random_at = self.random_at.unwrap_or(Instant::now() + Duration::from_secs(86_400));
            tokio::select! {
                () = self.node.requests.enrol.notified() => return Interrupt::Enrol,
                () = self.node.requests.refresh.notified() => {
                    // What was seen before the last refresh has been dealt with, and what comes
                    // back at once must not put the node in a loop of resets.
                    let Some((why, seen_at)) = lock(&self.node.requests.cause).take() else {
                        continue;
                    };
                    let cooldown = self.policy.cooldown.unwrap_or(COOLDOWN).0;
                    if self.refreshed_at.is_none_or(|at| seen_at >= at + cooldown) {
                        return Interrupt::Refresh(Some(why.into()));
                    }
                }
                () = sleep_until(random_at.into()), if self.random_at.is_some() => {
                    return Interrupt::Refresh(None);
                }
                _ = self.reloads.changed() => {}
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
