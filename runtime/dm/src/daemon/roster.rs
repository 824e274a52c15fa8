//! Which nodes this daemon watches: all of them, or with a shared Oracle those that it has leased.
//!
//! - The tenure is counted from before the renewal was sent, and is shorter than the lease. So a
//!   daemon stops raising SMIs before the database would give its nodes to another.
//! - A node's task has ended, and its connection is closed, before its lease is handed over.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rimm_oracle::{Lease, Peer};
use rimm_wire::{Explain, Result};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Shared;
use crate::balance::surplus;
use crate::config::Site;
use crate::node::{Node, keep};
use crate::system::{lock, thread_cpu_time};

const TURNS_A_LEASE: u32 = 5;
const TENURE_SHARE: f64 = 0.8;
/// The weight of one turn in a node's cost. Checks come in bursts, so it is small.
const SMOOTHING: f64 = 0.05;

struct Post {
    node: Arc<Node>,
    task: JoinHandle<()>,
    since: Instant,
    /// Microseconds of CPU a second.
    cost: Option<f64>,
}

struct Roster {
    shared: Arc<Shared>,
    posts: BTreeMap<String, Post>,
    costed_at: Instant,
}

/// Ends when `stop` changes, with every node stopped and every lease given up.
pub async fn run(shared: Arc<Shared>, mut stop: watch::Receiver<bool>) {
    let mut sites = shared.site.subscribe();
    let mut roster =
        Roster { shared: shared.clone(), posts: BTreeMap::new(), costed_at: Instant::now() };
    let turn = shared.site().config.fleet.lease.0 / TURNS_A_LEASE;
    for count in 0u64.. {
        let site = sites.borrow_and_update().clone();
        roster.measure_costs(turn);
        if shared.oracle.is_shared() {
            let done = roster.lease(&site, count.is_multiple_of(TURNS_A_LEASE.into())).await;
            if shared.report("leases", done).is_none() && shared.tenure.check().is_err() {
                roster.keep_only(&site, &BTreeSet::new()).await;
                lock(&shared.fleet).owners.clear();
            }
        } else {
            let all = site.nodes.keys().cloned().collect();
            roster.keep_only(&site, &all).await;
            roster.start(&site, &all, &[]);
        }
        tokio::select! {
            () = tokio::time::sleep(turn) => {}
            _ = sites.changed() => {}
            _ = stop.changed() => break,
        }
    }
    roster.keep_only(&shared.site(), &BTreeSet::new()).await;
    if shared.oracle.is_shared() {
        shared.report("leases", shared.oracle.retire(&shared.id).await);
    }
}

/// A call to an Oracle that hangs must not keep the daemon on nodes that are no longer its own.
async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, call).await.explain("the Oracle does not answer", "")?
}

impl Roster {
    async fn lease(&mut self, site: &Site, balance: bool) -> Result<()> {
        let shared = self.shared.clone();
        let (oracle, lease) = (&shared.oracle, site.config.fleet.lease);
        let limit = lease.0 / 2;
        let names = site.nodes.keys().cloned().collect::<Vec<_>>().join(" ");
        let me = Peer {
            id: shared.id.clone(),
            roster: hex::encode(openssl::sha::sha256(names.as_bytes())),
        };

        let began = Instant::now();
        let held = within(limit, oracle.renew(&me, lease.ms())).await?;
        let (mut mine, strays): (BTreeSet<_>, BTreeSet<_>) =
            held.into_iter().partition(|node| site.nodes.contains_key(node));
        self.keep_only(site, &mine).await;
        shared.tenure.extend(began + lease.0.mul_f64(TENURE_SHARE));
        for node in &strays {
            within(limit, oracle.hand_over(node, &me.id, None)).await?;
        }

        let mut leases = within(limit, oracle.leases()).await?;
        let taken: BTreeSet<_> = leases.iter().map(|lease| &lease.node).collect();
        // In batches that fit in a turn: the rest are taken in the next ones.
        let free: Vec<_> =
            site.nodes.keys().filter(|n| !taken.contains(n)).take(500).cloned().collect();
        if !free.is_empty() {
            mine.extend(within(limit, oracle.acquire(&me.id, &free, lease.ms())).await?);
            leases = within(limit, oracle.leases()).await?;
        }
        self.start(site, &mine, &leases);
        lock(&shared.fleet).owners =
            leases.iter().map(|l| (l.node.clone(), l.owner.clone())).collect();
        if !balance {
            return Ok(());
        }

        let costs = self.posts.iter().filter_map(|(node, post)| {
            Some(Lease { node: node.clone(), owner: me.id.clone(), cost: post.cost?.ceil() as i64 })
        });
        within(limit, oracle.set_costs(&costs.collect::<Vec<_>>())).await?;
        let peers = within(limit, oracle.peers()).await?;
        let alike: Vec<_> =
            peers.iter().filter(|p| p.roster == me.roster).map(|p| p.id.as_str()).collect();
        for (node, to) in surplus(&me.id, &alike, &leases, site.config.fleet.hysteresis) {
            if began.elapsed() > limit {
                break;
            }
            self.stop(node).await;
            within(limit, oracle.hand_over(node, &me.id, Some(to))).await?;
            tracing::info!("handed {node} over to {to}");
        }
        Ok(())
    }

    /// Stops the nodes that are not `wanted`, or whose address has changed.
    async fn keep_only(&mut self, site: &Site, wanted: &BTreeSet<String>) {
        let stays = |name: &String, post: &Post| {
            wanted.contains(name)
                && site.nodes.get(name).is_some_and(|s| s.address == post.node.address)
        };
        let going = self.posts.iter().filter(|(name, post)| !stays(name, post));
        for name in going.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.stop(&name).await;
        }
    }

    async fn stop(&mut self, name: &str) {
        let Some(post) = self.posts.remove(name) else { return };
        post.task.abort();
        let _ = post.task.await;
        lock(&self.shared.nodes).remove(name);
        lock(&self.shared.desk).forget(name);
    }

    fn start(&mut self, site: &Site, wanted: &BTreeSet<String>, leases: &[Lease]) {
        let costs: BTreeMap<_, _> = leases.iter().map(|lease| (&lease.node, lease.cost)).collect();
        for name in wanted {
            let post = self.posts.entry(name.clone()).or_insert_with(|| {
                let node = Arc::new(Node::new(name, site.nodes[name].address.clone()));
                lock(&self.shared.nodes).insert(name.clone(), node.clone());
                let cost = costs.get(name).filter(|cost| **cost > 0).map(|cost| *cost as f64);
                Post { task: spawn(&self.shared, &node), node, since: Instant::now(), cost }
            });
            // Only a panic ends a node's task.
            if post.task.is_finished() {
                post.task = spawn(&self.shared, &post.node);
            }
        }
    }

    fn measure_costs(&mut self, turn: Duration) {
        if self.costed_at.elapsed() < turn {
            return;
        }
        let seconds =
            std::mem::replace(&mut self.costed_at, Instant::now()).elapsed().as_secs_f64();
        for post in self.posts.values_mut() {
            let sample = post.node.cpu_ns.swap(0, Relaxed) as f64 / 1e3 / seconds;
            // A node that has just come pays for its handshake and first sweep, which says little.
            if post.since.elapsed() > turn * TURNS_A_LEASE {
                let cost = post.cost.map_or(sample, |cost| cost + (sample - cost) * SMOOTHING);
                post.cost = Some(cost);
            }
            lock(&post.node.status).cost = post.cost.unwrap_or(0.0).ceil() as i64;
        }
    }
}

/// Starts a node's task, and counts the CPU time that it uses.
fn spawn(shared: &Arc<Shared>, node: &Arc<Node>) -> JoinHandle<()> {
    let (shared, node) = (shared.clone(), node.clone());
    tokio::spawn(async move {
        let mut work = pin!(keep(shared, node.clone()));
        poll_fn(|context| {
            let before = thread_cpu_time();
            let polled = work.as_mut().poll(context);
            node.cpu_ns.fetch_add((thread_cpu_time() - before).as_nanos() as u64, Relaxed);
            polled
        })
        .await;
    })
}
