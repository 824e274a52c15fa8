//! A boot that is measured through an agent in the guest. The lab then vouches for nothing.

use rimm_hcm::in_band::InBand;
use rimm_hcm::mailbox::{self, Pinned};
use rimm_hcm::{Hcm, Reply, Status};
use rimm_inband::{Attestation, Nonce};
use rimm_wire::Result;
use tokio::sync::Mutex;

use crate::boot::Boot;

pub type Agent = Mutex<InBand>;

impl Boot {
    /// Waits for the guest, and finds the memory map that drills and snapshots keep to.
    pub async fn meet(&self, agent: &Agent) -> Result<Pinned, String> {
        self.until(|facts| facts.up).await;
        let identity = agent.lock().await.identity().await.map_err(|error| error.cause)?;
        let read = |offset| {
            let mut word = [0; 8];
            self.ram.read(identity.address.saturating_add(offset), &mut word).map(|()| word)
        };
        let memory_map = mailbox::memory_map(read)
            .map_err(|error| format!("the agent names a mailbox that cannot be read: {error}"))?;
        Ok(Pinned { key: identity.key, memory_map })
    }

    /// The agent's word, with what the lab itself has seen of the guest.
    pub async fn status_through(&self, agent: &Agent) -> Result<Status> {
        let told = agent.lock().await.status().await?;
        let own = self.own_status();
        Ok(if self.is_live() { Status { alerts: own.alerts, ..told } } else { own })
    }

    pub async fn exchange_through(&self, agent: &Agent, frame: &[u8]) -> Result<Reply> {
        let _gate = self.hold_smis().await?;
        self.ready().await?;
        agent.lock().await.exchange(frame).await
    }

    pub async fn attest(&self, nonce: &Nonce) -> Result<Attestation> {
        let agent = self.agent.as_ref().ok_or_else(|| rimm_hcm::server::unknown("attest"))?;
        self.ready().await?;
        agent.lock().await.attest(nonce).await
    }
}
