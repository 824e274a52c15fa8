//! The connection to a node.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rimm_bem::{Keys, LinkOptions, Opening, Session, Tuning};
use rimm_error::{Error, Result};
use rimm_hcm::capture::Dump;
use rimm_hcm::{Client, Hcm, Hosted, Reply, Status, async_trait};
use rimm_inband::{Attestation, Nonce};

use crate::config::Address;
use crate::system::lock;

/// A node can reboot in a pause as long as this.
const PAUSE: Duration = Duration::from_millis(500);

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
    dump: Option<Arc<Dump>>,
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
            Address::Guest { program, guest } => {
                Box::new(Hosted::of_guest(program, guest.clone(), root_key).await?)
            }
        };
        let attestation_key = hcm.attestation_key().map(Path::to_path_buf);
        let dump = hcm.dump();
        Ok(Self { hcm: Arc::new(hcm.into()), lease_deadline, attestation_key, dump, met: None })
    }

    /// Shakes hands with the Inspector of the node's current boot.
    pub async fn open(&self, keys: &Keys) -> Result<Opening> {
        self.open_with(keys, LinkOptions::default()).await
    }

    /// The same for a channel whose Bins and Results are signed and kept.
    pub async fn open_for_evidence(&self, keys: &Keys) -> Result<Opening> {
        self.open_with(keys, LinkOptions { sign: true, evidence: true }).await
    }

    async fn open_with(&self, keys: &Keys, options: LinkOptions) -> Result<Opening> {
        Opening::connect(Box::new(Self { met: None, ..self.clone() }), keys, options, None).await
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

    fn dump(&self) -> Option<Arc<Dump>> {
        self.dump.clone()
    }
}
