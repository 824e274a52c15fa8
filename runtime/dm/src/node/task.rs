//! The task of one node: connect, watch, and start again whenever that ends.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rimm_error::{Error, ErrorKind, Result};
use rimm_hcm::{Hcm, State, Transport};
use rimm_oracle::Alert;
use rimm_scheduler::random_gap;
use tokio::time::{sleep, timeout};

use super::connection::NodeConnection;
use super::evidence::Keeper;
use super::handle::{EXPECTED_BOOT, Node};
use super::interrupts::{Interrupt, Interrupts};
use super::recognise::{KnownKernel, recognise};
use super::unknown_kernel::{self, Unrecognised};
use super::watch;
use crate::alert::Kind;
use crate::config::TimeSpan;
use crate::daemon::Shared;
use crate::schedule::Schedule;
use crate::status::NodeState;
use crate::system::lock;

const RETRY: Duration = Duration::from_secs(1);
const HANDSHAKE_GAP: Duration = Duration::from_secs(1);
/// How long a node may take over a reset before it counts as silent.
const BOOT_GRACE: Duration = Duration::from_secs(600);
const EVIDENCE_WITHIN: TimeSpan = TimeSpan::seconds(120);

struct NodeTask {
    shared: Arc<Shared>,
    node: Arc<Node>,
    connection: Option<NodeConnection>,
    schedule: Option<Schedule>,
    unrecognised: Option<Unrecognised>,
}

/// Runs until it is aborted.
pub(crate) async fn run_node(shared: Arc<Shared>, node: Arc<Node>) {
    // This starts to read what the Oracle has of the node.
    shared.oracle.node(&node.name);
    let mut interrupts = Interrupts::new(&shared, &node);
    let mut task = NodeTask { shared, node, connection: None, schedule: None, unrecognised: None };
    loop {
        let interrupt = tokio::select! {
            () = task.work() => continue,
            interrupt = interrupts.next() => interrupt,
        };
        if let Interrupt::Refresh(alert) = interrupt {
            Box::pin(task.refresh(alert.as_deref())).await;
            interrupts.refreshed();
        }
    }
}

impl NodeTask {
    /// Watches the node for as long as one session lasts.
    async fn work(&mut self) {
        let Err(error) = Box::pin(self.session()).await else { return };
        self.connection = None;
        self.node.set_state(NodeState::Connecting, &error.cause);
        lock(&self.node.contact).broke = Some((Instant::now(), error.cause));
        let quiet = lock(&self.node.contact).quiet(Duration::ZERO, Instant::now());
        let pause = random_gap((quiet / 10).clamp(RETRY, RETRY * 10), &mut rand::rng());
        sleep(pause).await;
    }

    async fn connection(&mut self) -> Result<NodeConnection> {
        if let Some(connection) = &self.connection {
            return Ok(connection.clone());
        }
        let (loaded, lease_deadline) = (self.shared.loaded(), self.shared.lease_deadline.clone());
        let connection =
            NodeConnection::connect(&self.node.address, &loaded.keys.root, lease_deadline).await?;
        Ok(self.connection.insert(connection).clone())
    }

    /// `Ok` means that the connection is good for another session.
    async fn session(&mut self) -> Result<()> {
        let mut connection = self.connection().await?;
        let boot = loop {
            let status = connection.status().await?;
            lock(&self.node.status).in_band = status.transport == Transport::InBand;
            lock(&self.node.status).by_hypervisor = status.transport == Transport::Hypervisor;
            if status.state != State::Booting {
                break status.boot_id;
            }
            self.node.set_state(NodeState::Connecting, "the node is booting");
            sleep(RETRY / 2).await;
        };
        let (shared, node) = (self.shared.clone(), self.node.clone());
        let folder_readings = shared.folder_readings.load(Ordering::SeqCst);
        let mut reloads = shared.loaded.subscribe();
        let loaded = reloads.borrow().clone();
        let gone = || Error::not_found(format!("the config has no node {}", node.name), "");
        let group = loaded.nodes.get(&node.name).ok_or_else(gone)?.group.clone();
        let opening = connection.open(&loaded.keys).await.inspect_err(|error| {
            if error.kind == ErrorKind::Unattested {
                shared.raise(Kind::Hcm.seen(&node.name, "", &error.cause));
            }
        })?;
        let (likely, timing) = (lock(&node.status).kernel.clone(), loaded.config.alerts);
        drop(loaded);
        let unknown = match recognise(opening, &group, &likely).await? {
            Ok(kernel) => {
                drop(group);
                return self.watch(kernel, timing.error_after.0).await;
            }
            Err(unknown) => unknown,
        };

        let now = Instant::now();
        let waiting = self.unrecognised.get_or_insert(Unrecognised { since: now, folder_readings });
        let readings = group.has_folder().then_some(folder_readings);
        let is_due = waiting.is_due(&unknown, readings, &timing, now);
        let alert = unknown_kernel::alert(&node.name, &unknown, &group);
        node.set_state(NodeState::NoBundle, &alert.title);
        lock(&node.status).kernel.clear();
        node.heard();
        if is_due {
            shared.raise(alert);
        }
        // The firmware counts a handshake over its rate limit as a reject, which would be a false alarm.
        sleep(HANDSHAKE_GAP).await;
        let again = now + unknown_kernel::pause(&timing, is_due);
        while Instant::now() < again && connection.status().await?.boot_id == boot {
            node.heard();
            if timeout(RETRY / 4, reloads.changed()).await.is_ok() {
                break;
            }
        }
        Ok(())
    }

    /// A kernel that says that it is starting is believed only for `patience`, and counts as silent.
    async fn watch(&mut self, mut kernel: KnownKernel, patience: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < patience && kernel.is_starting().await? {
            self.node.set_state(NodeState::Connecting, "its kernel says that it is still starting");
            sleep(RETRY).await;
        }
        self.unrecognised = None;
        let (session, configured) = kernel.open(&self.shared.oracle, &self.node.name).await?;
        watch::watch(&self.shared, &self.node, session, configured, &mut self.schedule).await
    }

    /// Keeps the evidence, and resets the node to its gold image. The next session enrols it again.
    async fn refresh(&mut self, alert: Option<&Alert>) {
        let (shared, node) = (self.shared.clone(), self.node.clone());
        let why = &alert.map_or("its random interval is over".into(), |alert| {
            let key = &alert.occurrence.key;
            format!("alert {}: {} {}", alert.id, key.kind, key.subject)
        });
        let policy = shared.loaded().nodes.get(&node.name).map(|spec| spec.group.refresh.clone());
        let within = policy.and_then(|policy| policy.evidence_within).unwrap_or(EVIDENCE_WITHIN);
        let deadline = Instant::now() + within.0;
        node.set_state(NodeState::Refreshing, why);
        shared.audit("refresh", &node.name, why);
        let quiet_since =
            std::mem::replace(&mut lock(&node.contact).quiet_since, deadline + BOOT_GRACE);
        let reset = async {
            let keeper = Keeper { shared: &shared, node: &node, alert, deadline: deadline.into() };
            keeper.keep(self.connection().await).await?;
            let mut connection = self.connection().await?;
            connection.reset().await?;
            Ok::<_, Error>(connection.status().await?.boot_id)
        };
        match reset.await {
            Ok(boot) => {
                shared.oracle.node(&node.name).set_state(EXPECTED_BOOT, &boot);
                shared.clear(Kind::RefreshFailed, &node.name, "");
                lock(&node.contact).quiet_since = Instant::now();
            }
            Err(error) => {
                let title = format!("the node could not be reset: {error}");
                shared.raise(Kind::RefreshFailed.seen(&node.name, "", title));
                (self.connection, lock(&node.contact).quiet_since) = (None, quiet_since);
            }
        }
        node.set_state(NodeState::Connecting, "");
    }
}
