//! Which nodes this daemon watches: all of them, or with a shared Oracle those that it has leased.
//!
//! - A daemon that cannot reach the Oracle keeps the nodes that it has. Their HCMs admit one owner.
//! - A daemon that was itself held up may have lost its nodes. Its own deadline comes before
//!   the lease ends, so it raises no SMI until it has asked the Oracle again.
//! - A node's task has ended, and its connection is closed, before its lease is handed over.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rimm_error::{ErrorKind, Explain, Result};
use rimm_oracle::{Lease, LeaseView, Peer};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Shared;
use crate::balance::surplus;
use crate::config::LoadedConfig;
use crate::node::{Node, run_node};
use crate::system::{lock, thread_cpu_time};
use crate::text::plain;

const ROUNDS_A_LEASE: u32 = 5;
/// With the round that may have passed since the last renewal, this is less than the lease.
const DEADLINE_SHARE: f64 = 0.7;
/// The weight of one round in a node's cost. Checks come in bursts, so it is small.
const SMOOTHING: f64 = 0.05;
/// In each round a daemon reads as many leases again as it holds, and this many more.
const RECHECKED: usize = 100;

struct OwnedNode {
    node: Arc<Node>,
    task: JoinHandle<()>,
    since: Instant,
    /// Microseconds of CPU a second.
    cost: Option<f64>,
}

struct Ownership {
    shared: Arc<Shared>,
    owned: BTreeMap<String, OwnedNode>,
    view: LeaseView,
    costed_at: Instant,
    beat: i64,
    /// Each other daemon's beat, and since when it has stood still.
    beats: BTreeMap<String, (i64, Instant)>,
    /// A daemon that is known to be dead.
    predecessor: Option<String>,
}

/// Ends when `stop` changes, with every node stopped and every lease given up.
pub async fn run(shared: Arc<Shared>, predecessor: Option<String>, mut stop: watch::Receiver<()>) {
    let (owned, view, beats) = Default::default();
    let costed_at = Instant::now();
    let mut ownership =
        Ownership { shared: shared.clone(), owned, view, costed_at, beat: 0, beats, predecessor };
    let lease = shared.loaded().config.fleet.lease.0;
    let stay_awake = async {
        loop {
            tokio::time::sleep(lease / ROUNDS_A_LEASE).await;
            if shared.oracle.is_shared() && shared.lease_deadline.check().is_ok() {
                shared.lease_deadline.extend(Instant::now() + lease.mul_f64(DEADLINE_SHARE));
            }
        }
    };
    tokio::select! {
        () = ownership.serve(lease / ROUNDS_A_LEASE) => {}
        () = stay_awake => {}
        _ = stop.changed() => {}
    }
    ownership.keep_only(&shared.loaded(), &BTreeSet::new()).await;
    if shared.oracle.is_shared() {
        shared
            .report("leases", within(lease / 2, shared.oracle.retire(&shared.id, i64::MAX)).await);
    }
}

/// A call that hangs must end in time for the next renewal.
async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, call).await.explain_as(
        ErrorKind::Unreachable,
        "the Oracle does not answer",
        "",
    )?
}

impl Ownership {
    async fn serve(&mut self, round: Duration) {
        let shared = self.shared.clone();
        let mut reloads = shared.loaded.subscribe();
        loop {
            let loaded = reloads.borrow_and_update().clone();
            self.measure_costs(round);
            if !shared.oracle.is_shared() {
                let all = loaded.nodes.keys().cloned().collect();
                self.keep_only(&loaded, &all).await;
                self.start(&loaded, &all, &[]);
            } else if shared.report("leases", self.lease(&loaded).await).is_none() {
                // The others could not renew either, so each gets a whole lease once it is back.
                self.beats.clear();
                // What comes back may be a replica or a backup.
                self.view = LeaseView::default();
            }
            let _ = tokio::time::timeout(round, reloads.changed()).await;
        }
    }

    async fn lease(&mut self, loaded: &LoadedConfig) -> Result<()> {
        let shared = self.shared.clone();
        let (oracle, lease) = (&shared.oracle, loaded.config.fleet.lease);
        let limit = lease.0 / 2;
        let names = loaded.nodes.keys().cloned().collect::<Vec<_>>().join(" ");
        self.beat += 1;
        let me = Peer {
            id: shared.id.clone(),
            node_set: hex::encode(openssl::sha::sha256(names.as_bytes())),
            beat: self.beat,
            lease_ms: lease.ms(),
        };

        let began = Instant::now();
        let held = within(limit, oracle.renew(&me)).await;
        let (term, timely) = (lease.0.mul_f64(DEADLINE_SHARE), began.elapsed() < limit * 3 / 2);
        if held.is_err() && timely {
            shared.lease_deadline.extend(Instant::now() + term);
        }
        let (mut mine, strays): (BTreeSet<_>, BTreeSet<_>) =
            held?.into_iter().partition(|node| loaded.nodes.contains_key(node));
        self.keep_only(loaded, &mine).await;
        shared.lease_deadline.extend(began + term);
        for node in &strays {
            within(limit, oracle.hand_over(node, &me.id, None)).await?;
        }

        within(limit, self.view.recheck(oracle, mine.len() + RECHECKED)).await?;
        let mut leases = self.leases(limit).await?;
        let peers = within(limit, oracle.peers()).await?;
        for (dead, beat) in self.dead(&me, &peers, &leases) {
            within(limit, oracle.retire(&dead, beat)).await?;
            leases = self.leases(limit).await?;
        }
        self.predecessor = None;
        let taken: BTreeSet<_> = leases.iter().map(|lease| &lease.node).collect();
        // In batches that fit in a round: the rest are taken in the next ones.
        let free: Vec<_> =
            loaded.nodes.keys().filter(|n| !taken.contains(n)).take(500).cloned().collect();
        if !free.is_empty() {
            mine.extend(within(limit, oracle.acquire(&me.id, &free)).await?);
            leases = self.leases(limit).await?;
        }
        self.start(loaded, &mine, &leases);
        lock(&shared.fleet).owners =
            leases.iter().map(|l| (l.node.clone(), l.owner.clone())).collect();
        if self.beat % i64::from(ROUNDS_A_LEASE) != 1 {
            return Ok(());
        }

        let costs = self.owned.iter().filter_map(|(node, owned_node)| {
            Some(Lease {
                node: node.clone(),
                owner: me.id.clone(),
                cost: owned_node.cost?.ceil() as i64,
            })
        });
        within(limit, oracle.set_costs(&costs.collect::<Vec<_>>())).await?;
        // Only one whose beat has risen lately is given nodes.
        let lively = |id: &String| self.beats.get(id).is_some_and(|(_, at)| at.elapsed() < limit);
        let alike =
            peers.iter().filter(|p| p.node_set == me.node_set && (p.id == me.id || lively(&p.id)));
        let alike: Vec<_> = alike.map(|peer| peer.id.as_str()).collect();
        for (node, to) in surplus(&me.id, &alike, &leases, loaded.config.fleet.hysteresis) {
            if began.elapsed() > limit {
                break;
            }
            self.stop(node).await;
            within(limit, oracle.hand_over(node, &me.id, Some(to))).await?;
            tracing::info!("handed {node} over to {}", plain(to));
        }
        Ok(())
    }

    async fn leases(&mut self, limit: Duration) -> Result<Vec<Lease>> {
        within(limit, self.view.follow(&self.shared.oracle)).await?;
        Ok(self.view.held())
    }

    /// The daemons whose beat has stood still for a lease, each with that beat.
    fn dead(&mut self, me: &Peer, peers: &[Peer], leases: &[Lease]) -> Vec<(String, i64)> {
        // A node may have been handed to a daemon just as that one retired.
        let mut all: BTreeMap<_, _> = leases.iter().map(|l| (&l.owner, (0, me.lease_ms))).collect();
        all.extend(peers.iter().map(|peer| (&peer.id, (peer.beat, peer.lease_ms))));
        all.remove(&me.id);
        self.beats.retain(|id, (beat, _)| all.get(id).is_some_and(|(now, _)| now == beat));
        all.retain(|id, (beat, lease_ms)| {
            let (_, since) = self.beats.entry((*id).clone()).or_insert((*beat, Instant::now()));
            since.elapsed().as_millis() as i64 > *lease_ms || self.predecessor.as_ref() == Some(id)
        });
        all.into_iter().map(|(id, (beat, _))| (id.clone(), beat)).collect()
    }

    /// Stops the nodes that are not `wanted`, or whose address has changed.
    async fn keep_only(&mut self, loaded: &LoadedConfig, wanted: &BTreeSet<String>) {
        let stays = |name: &String, owned_node: &OwnedNode| {
            wanted.contains(name)
                && loaded.nodes.get(name).is_some_and(|s| s.address == owned_node.node.address)
        };
        let going = self.owned.iter().filter(|(name, owned_node)| !stays(name, owned_node));
        for name in going.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.stop(&name).await;
        }
    }

    async fn stop(&mut self, name: &str) {
        let Some(owned_node) = self.owned.get_mut(name) else { return };
        owned_node.task.abort();
        let _ = (&mut owned_node.task).await;
        self.owned.remove(name);
        lock(&self.shared.nodes).remove(name);
        lock(&self.shared.alert_queue).forget(name);
    }

    fn start(&mut self, loaded: &LoadedConfig, wanted: &BTreeSet<String>, leases: &[Lease]) {
        let costs: BTreeMap<_, _> = leases.iter().map(|lease| (&lease.node, lease.cost)).collect();
        for name in wanted {
            let owned_node = self.owned.entry(name.clone()).or_insert_with(|| {
                let node = Arc::new(Node::new(name, loaded.nodes[name].address.clone()));
                lock(&self.shared.nodes).insert(name.clone(), node.clone());
                let cost = costs.get(name).filter(|cost| **cost > 0).map(|cost| *cost as f64);
                OwnedNode { task: spawn(&self.shared, &node), node, since: Instant::now(), cost }
            });
            // Only a panic ends a node's task.
            if owned_node.task.is_finished() {
                owned_node.task = spawn(&self.shared, &owned_node.node);
            }
        }
    }

    fn measure_costs(&mut self, round: Duration) {
        if self.costed_at.elapsed() < round {
            return;
        }
        let seconds =
            std::mem::replace(&mut self.costed_at, Instant::now()).elapsed().as_secs_f64();
        for owned_node in self.owned.values_mut() {
            let sample = owned_node.node.cpu_ns.swap(0, Relaxed) as f64 / 1e3 / seconds;
            // A node that has just come pays for its handshake and first sweep, which says little.
            if owned_node.since.elapsed() > round * ROUNDS_A_LEASE {
                let cost =
                    owned_node.cost.map_or(sample, |cost| cost + (sample - cost) * SMOOTHING);
                owned_node.cost = Some(cost);
            }
            lock(&owned_node.node.status).cost = owned_node.cost.unwrap_or(0.0).ceil() as i64;
        }
    }
}

/// Starts a node's task, and counts the CPU time that it uses.
fn spawn(shared: &Arc<Shared>, node: &Arc<Node>) -> JoinHandle<()> {
    let (shared, node) = (shared.clone(), node.clone());
    tokio::spawn(async move {
        let mut work = pin!(run_node(shared, node.clone()));
        poll_fn(|context| {
            let before = thread_cpu_time();
            let polled = work.as_mut().poll(context);
            node.cpu_ns.fetch_add((thread_cpu_time() - before).as_nanos() as u64, Relaxed);
            polled
        })
        .await;
    })
}
