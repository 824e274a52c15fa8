//! One task for each node: connect, watch, and start again whenever that ends.

mod enrol;
mod marks;
mod orders;
mod port;
mod record;
mod results;
mod watch;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use enrol::{Enrolment, enrol};
pub(crate) use marks::digest;
use orders::Orders;
pub(crate) use orders::{Order, Requests};
use port::Port;
pub(crate) use port::Tenure;
use record::Record;
pub(crate) use record::Track;
use rimm_bem::is_other_kernel;
use rimm_hcm::{Hcm, State, Transport};
use rimm_oracle::now_ms;
use rimm_scheduler::random_gap;
use rimm_wire::{Error, Result};
use tokio::time::sleep;

use crate::agenda::Agenda;
use crate::alert::Kind;
use crate::config::Address;
use crate::daemon::Shared;
use crate::status::{NodeState, NodeStatus};
use crate::system::lock;

const RETRY: Duration = Duration::from_secs(1);
/// How long a node may take over a reset before it counts as silent.
const BOOT_GRACE: Duration = Duration::from_secs(600);
/// The name under which the Oracle keeps the boot that a refresh began.
const EXPECTED_BOOT: &str = "expected boot";

/// What the rest of the daemon sees of a node that it owns.
pub(crate) struct Node {
    pub name: String,
    pub address: Address,
    pub status: Mutex<NodeStatus>,
    pub record: Mutex<Record>,
    pub hearing: Mutex<Hearing>,
    pub cpu_ns: AtomicU64,
    pub requests: Requests,
}

/// When a node was last heard, and what excuses it.
pub(crate) struct Hearing {
    pub heard_at: Option<Instant>,
    /// Silence is counted from here.
    quiet_since: Instant,
    /// Until then, its stale Checks are put down to something that has an alert of its own.
    pub excused_until: Instant,
    /// When its channel last broke, and why.
    pub broke: Option<(Instant, String)>,
}

impl Hearing {
    /// How long it has been quiet while the daemon could listen, which it just could not for `lag`.
    pub fn quiet(&mut self, lag: Duration, now: Instant) -> Duration {
        if self.quiet_since < now {
            self.quiet_since = now.min(self.quiet_since + lag);
        }
        now.saturating_duration_since(self.quiet_since)
    }
}

impl Node {
    pub fn new(name: &str, address: Address) -> Self {
        let now = Instant::now();
        let hearing = Hearing { heard_at: None, quiet_since: now, excused_until: now, broke: None };
        Self {
            name: name.into(),
            address,
            status: Mutex::default(),
            record: Mutex::default(),
            hearing: Mutex::new(hearing),
            cpu_ns: AtomicU64::new(0),
            requests: Requests::default(),
        }
    }

    fn set_state(&self, state: NodeState, reason: &str) {
        let mut status = lock(&self.status);
        (status.state, status.reason) = (state, reason.into());
    }

    fn heard(&self) {
        let (mut hearing, now) = (lock(&self.hearing), Instant::now());
        (hearing.heard_at, hearing.quiet_since) = (Some(now), now);
        drop(hearing);
        lock(&self.status).heard_at_ms = Some(now_ms());
    }
}

struct Keeper {
    shared: Arc<Shared>,
    node: Arc<Node>,
    port: Option<Port>,
    agenda: Option<Agenda>,
}

/// Runs until it is aborted.
pub(crate) async fn keep(shared: Arc<Shared>, node: Arc<Node>) {
    // This starts to read what the Oracle has of the node.
    shared.oracle.node(&node.name);
    let mut orders = Orders::new(&shared, &node);
    let mut keeper = Keeper { shared, node, port: None, agenda: None };
    loop {
        let order = tokio::select! {
            () = keeper.work() => continue,
            order = orders.next() => order,
        };
        if let Order::Refresh { why } = order {
            keeper.refresh(&why).await;
            orders.refreshed();
        }
    }
}

impl Keeper {
    /// Watches the node for as long as one session lasts.
    async fn work(&mut self) {
        let Err(error) = Box::pin(self.session()).await else { return };
        self.port = None;
        self.node.set_state(NodeState::Connecting, &error.cause);
        lock(&self.node.hearing).broke = Some((Instant::now(), error.cause));
        let quiet = lock(&self.node.hearing).quiet(Duration::ZERO, Instant::now());
        let pause = random_gap((quiet / 10).clamp(RETRY, RETRY * 10), &mut rand::rng());
        sleep(pause).await;
    }

    async fn port(&mut self) -> Result<Port> {
        if let Some(port) = &self.port {
            return Ok(port.clone());
        }
        let (site, tenure) = (self.shared.site(), self.shared.tenure.clone());
        let port = Port::connect(&self.node.address, &site.keys.root, tenure).await?;
        Ok(self.port.insert(port).clone())
    }

    /// `Ok` means that the connection is good for another session.
    async fn session(&mut self) -> Result<()> {
        let mut port = self.port().await?;
        let boot = loop {
            let status = port.status().await?;
            lock(&self.node.status).in_band = status.transport == Transport::InBand;
            if status.state != State::Booting {
                break status.boot_id;
            }
            self.node.set_state(NodeState::Connecting, "the node is booting");
            sleep(RETRY / 2).await;
        };
        let (shared, name) = (&self.shared, &self.node.name);
        let mut sites = shared.site.subscribe();
        let likely = lock(&self.node.status).kernel.clone();
        let found = port.identify(&shared.site(), &shared.oracle, name, &likely).await;
        match found {
            Ok((session, programme)) => {
                shared.clear(Kind::NoBundle, name, "");
                watch::watch(shared, &self.node, session, programme, &mut self.agenda).await
            }
            Err(error) if is_other_kernel(&error) => {
                let title = "the node runs a kernel that none of its group's Bundles is for";
                let mut seen = Kind::NoBundle.seen(name, "", title);
                seen.detail = serde_json::json!(error);
                shared.raise(seen);
                self.node.set_state(NodeState::NoBundle, title);
                lock(&self.node.status).kernel.clear();
                // A reload or a reboot may cure it, and so may time, if the kernel is still loading.
                let again = Instant::now() + shared.site().config.alerts.recheck.0;
                while Instant::now() < again && port.status().await?.boot_id == boot {
                    self.node.heard();
                    if tokio::time::timeout(RETRY / 4, sites.changed()).await.is_ok() {
                        break;
                    }
                }
                Ok(())
            }
            Err(error) => {
                if rimm_inband::is_refusal(&error) {
                    shared.raise(Kind::Hcm.seen(name, "", &error.cause));
                }
                Err(error)
            }
        }
    }

    /// Resets the node to its gold image. The next session enrols it again.
    async fn refresh(&mut self, why: &str) {
        let (shared, node) = (self.shared.clone(), self.node.clone());
        node.set_state(NodeState::Refreshing, why);
        shared.audit("refresh", &node.name, why);
        let quiet_since =
            std::mem::replace(&mut lock(&node.hearing).quiet_since, Instant::now() + BOOT_GRACE);
        let reset = async {
            let mut port = self.port().await?;
            port.reset().await?;
            Ok::<_, Error>(port.status().await?.boot_id)
        };
        match reset.await {
            Ok(boot) => {
                shared.oracle.node(&node.name).set_state(EXPECTED_BOOT, &boot);
                shared.clear(Kind::RefreshFailed, &node.name, "");
                lock(&node.hearing).quiet_since = Instant::now();
            }
            Err(error) => {
                let title = format!("the node could not be reset: {error}");
                shared.raise(Kind::RefreshFailed.seen(&node.name, "", title));
                (self.port, lock(&node.hearing).quiet_since) = (None, quiet_since);
            }
        }
        node.set_state(NodeState::Connecting, "");
    }
}
