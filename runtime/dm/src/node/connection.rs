//! The connection to a node, and the choice of its Bundle.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rimm_bem::{Options, Session, Tuning};
use rimm_error::{Error, ErrorKind, Result};
use rimm_hcm::{Client, Hcm, Hosted, Reply, Status, async_trait};
use rimm_inband::{Attestation, Nonce};
use rimm_oracle::Oracle;

use crate::config::{Address, ConfiguredBundle, LoadedConfig};
use crate::system::lock;

/// A node can reboot in a pause as long as this.
const PAUSE: Duration = Duration::from_millis(500);
/// The firmware counts a handshake over its rate limit as a reject, which would be a false alarm.
const HANDSHAKE_GAP: Duration = Duration::from_secs(1);

/// Until when this daemon may touch its nodes. With no lease it has no end.
#[derive(Clone, Default)]
pub struct LeaseDeadline(Arc<Mutex<Option<Instant>>>);

impl LeaseDeadline {
    pub fn extend(&self, until: Instant) {
        let mut end = lock(&self.0);
        *end = Some(until).max(*end);
    }

    pub fn check(&self) -> Result<()> {
        if lock(&self.0).is_some_and(|until| Instant::now() >= until) {
            return Err(Error::busy("the daemon was held up, and may have lost its leases", ""));
        }
        Ok(())
    }
}

/// One connection that owns a node. It outlives a session, and acts only until the lease deadline.
#[derive(Clone)]
pub struct NodeConnection {
    hcm: Arc<tokio::sync::Mutex<Box<dyn Hcm>>>,
    lease_deadline: LeaseDeadline,
    attestation_key: Option<PathBuf>,
    /// The boot that this handle has been talking to, and when it last did.
    met: Option<(String, Instant)>,
}

impl NodeConnection {
    pub async fn connect(
        address: &Address,
        root_key: &[u8],
        lease_deadline: LeaseDeadline,
    ) -> Result<Self> {
        lease_deadline.check()?;
        let hcm: Box<dyn Hcm> = match address {
            Address::Remote { address, credentials, attestation_key } => {
                rimm_hcm::tls::connect(address, credentials, attestation_key.clone()).await?
            }
            Address::Lab(folder) => {
                let mut client = Client::open(folder).await?;
                client.claim(Duration::from_secs(2)).await?;
                Box::new(client)
            }
            Address::Hosted { program, snapshot } => {
                Box::new(Hosted::start(program, snapshot, root_key).await?)
            }
        };
        let attestation_key = hcm.attestation_key().map(Path::to_path_buf);
        Ok(Self { hcm: Arc::new(hcm.into()), lease_deadline, attestation_key, met: None })
    }

    /// Opens a session with whichever of its group's Bundles is for the node's kernel, trying
    /// the one for the kernel `likely` first.
    pub async fn identify(
        &self,
        loaded: &LoadedConfig,
        oracle: &Oracle,
        node: &str,
        likely: &str,
    ) -> Result<(Session, Arc<ConfiguredBundle>)> {
        let gone = || Error::not_found(format!("the config has no node {node}"), "");
        let mut bundles = loaded.nodes.get(node).ok_or_else(gone)?.group.bundles.clone();
        bundles.sort_by_key(|configured| configured.bundle.plan.target.name != likely);
        let mut failure: Option<Error> = None;
        for configured in bundles {
            let options = Options { node: node.into(), ..Options::default() };
            let (hcm, bundle) =
                (Box::new(Self { met: None, ..self.clone() }), configured.bundle.clone());
            match Session::open(hcm, &loaded.keys, bundle, oracle.clone(), options).await {
                Ok(session) => return Ok((session, configured)),
                Err(error) if error.kind == ErrorKind::Unattested => return Err(error),
                // Another Bundle may need fewer primitives, so each is tried; but "not this
                // kernel" is the answer only if every one of them says so.
                Err(error) => {
                    failure = failure.filter(|f| f.kind != ErrorKind::OtherKernel).or(Some(error));
                }
            }
            tokio::time::sleep(HANDSHAKE_GAP).await;
        }
        Err(failure.unwrap_or_else(gone))
    }
}

/// How many of a new session's microseconds stand for one of hardware's.
pub fn time_scale(session: &Session) -> f64 {
    match session.node().emulated {
        true => session.tuning().max_bin_ns as f64 / Tuning::DEFAULT_BUDGET_NS as f64,
        false => 1.0,
    }
}

#[async_trait]
impl Hcm for NodeConnection {
    async fn status(&mut self) -> Result<Status> {
        let status = self.hcm.lock().await.status().await?;
        self.met.get_or_insert_with(|| (status.boot_id.clone(), Instant::now()));
        Ok(status)
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        let mut hcm = self.hcm.lock().await;
        if let Some((boot, at)) = &mut self.met {
            // A new Inspector would count a Bin of the old channel as a forgery.
            if at.elapsed() > PAUSE && hcm.status().await?.boot_id != *boot {
                return Err(Error::unreachable("the node has rebooted", ""));
            }
            *at = Instant::now();
        }
        self.lease_deadline.check()?;
        hcm.exchange(frame).await
    }

    async fn reset(&mut self) -> Result<()> {
        self.lease_deadline.check()?;
        self.hcm.lock().await.reset().await
    }

    async fn attest(&mut self, nonce: &Nonce) -> Result<Attestation> {
        self.hcm.lock().await.attest(nonce).await
    }

    fn attestation_key(&self) -> Option<&Path> {
        self.attestation_key.as_deref()
    }
}
