//! The operations of the HCM's protocol, on a host that all connections share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::server::{OwnerGuard, Ownership, Service};
use rimm_hcm::{Hcm, Reply, State, Status, async_trait};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::host::{Host, POST_WITHIN};
use crate::kept_boot::KeptBoot;
use crate::redfish::Redfish;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const POLL_EVERY: Duration = Duration::from_micros(200);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const RESET_WITHIN: Duration = Duration::from_secs(60);

pub struct Relay {
    host: Mutex<Host>,
    redfish: Option<Arc<Redfish>>,
    ownership: Ownership,
}

pub struct Connection {
    relay: Arc<Relay>,
    owner: Option<OwnerGuard>,
}

impl Relay {
    pub fn new(host: Host, redfish: Option<Redfish>) -> Arc<Self> {
        let (host, redfish) = (Mutex::new(host), redfish.map(Arc::new));
        Arc::new(Self { host, redfish, ownership: Ownership::default() })
    }

    pub fn connection(self: &Arc<Self>) -> Connection {
        Connection { relay: self.clone(), owner: None }
    }

    /// Watches the host. It returns only if it cannot, and a reset might then go unseen.
    pub async fn watch(&self) -> Error {
        loop {
            if let Err(error) = self.host.lock().await.look().await {
                return error;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    pub async fn stop(&self) -> Option<KeptBoot> {
        self.host.lock().await.stop()
    }

    /// The first status for which `holds`, if it comes in time.
    async fn until(&self, within: Duration, holds: impl Fn(&Status) -> bool) -> Option<Status> {
        let began = Instant::now();
        while began.elapsed() < within {
            let status = self.host.lock().await.status();
            if holds(&status) {
                return Some(status);
            }
            sleep(LOOK_EVERY).await;
        }
        None
    }
}

#[async_trait]
impl Hcm for Connection {
    async fn status(&mut self) -> Result<Status> {
        let mut host = self.relay.host.lock().await;
        host.look().await.map(|()| host.status())
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        let boot = {
            let mut host = self.relay.host.lock().await;
            host.send(frame).await.map(|()| host.boot_id().to_owned())?
        };
        let began = Instant::now();
        loop {
            let is_overdue = began.elapsed() > ANSWER_WITHIN;
            let host = self.relay.host.lock().await;
            if host.boot_id() != boot {
                return Err(Error::unreachable("the node is rebooting", "Try again shortly."));
            }
            if let Some(reply) = host.reply()? {
                return Ok(reply);
            }
            drop(host);
            if is_overdue {
                return Err(Error::unreachable(
                    format!("the Inspector did not answer within {} s", ANSWER_WITHIN.as_secs()),
                    "If it has never answered, check the SMI's line. Otherwise something on the \
                     node may be masking the SMI or wiping the mailbox: reset it.",
                ));
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn reset(&mut self) -> Result<()> {
        let old = self.status().await?.boot_id;
        match self.relay.redfish.clone() {
            Some(redfish) => tokio::task::spawn_blocking(move || redfish.reset())
                .await
                .explain_as(ErrorKind::Internal, "the Redfish client failed", "")??,
            None => self.relay.host.lock().await.press_reset().await?,
        }
        self.relay.until(RESET_WITHIN, |now| now.boot_id != old).await.ok_or_else(|| {
            let cause = format!("the host showed no reset within {} s", RESET_WITHIN.as_secs());
            Error::unreachable(cause, "Check the line platform_reset, and what resets the host.")
        })?;
        let booted = self.relay.until(POST_WITHIN, |now| now.state != State::Booting).await;
        booted.map(drop).ok_or_else(|| {
            Error::unreachable("the host was reset, and is still booting", "Check its console.")
        })
    }
}

#[async_trait]
impl Service for Connection {
    async fn claim(&mut self, wait: Duration) -> Result<()> {
        self.owner = Some(self.relay.ownership.take(wait).await?);
        Ok(())
    }
}
