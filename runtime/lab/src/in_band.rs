//! The parts of a boot that differ when the node is measured through an agent in the guest.

use rimm_error::{ErrorKind, Explain, Result};
use rimm_hcm::mailbox::{self, Pinned};
use rimm_hcm::{Hcm, Reply, Status};
use rimm_inband::{Attestation, Nonce};
use rimm_wire::Layout;

use crate::boot::{Agent, Boot};

impl Boot {
    /// Waits for the guest, and finds the memory map that drills and snapshots keep to.
    pub async fn meet(&self, agent: &Agent) -> Result<Pinned> {
        self.until(|progress| progress.up).await;
        let identity = agent.lock().await.identity().await?;
        let read = |offset| {
            let mut word = [0; 8];
            self.ram.read(identity.address.saturating_add(offset), &mut word).map(|()| word)
        };
        let memory_map = mailbox::memory_map(Layout::FULL, read).explain_as(
            ErrorKind::Unmeasured,
            "the agent names a mailbox that cannot be read",
            "",
        )?;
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
        let agent = self.agent.as_ref().ok_or_else(|| rimm_hcm::protocol::unknown("attest"))?;
        self.ready().await?;
        agent.lock().await.attest(nonce).await
    }
}
