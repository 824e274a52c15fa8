//! What every HCM offers, whatever carries its frames.

use std::path::Path;

use async_trait::async_trait;
use rimm_error::{Error, Result};
use rimm_inband::{Attestation, Nonce};
use rimm_wire::MAX_FRAME;
use serde::{Deserialize, Serialize};

use crate::protocol::unknown;

/// The file in a node's folder that pins its attestation key.
pub const ATTESTATION_KEY: &str = "attestation-key.json";

/// One transport to one node. Whoever holds it owns the node's SMIs.
///
/// Every call ends in bounded time, and may be cancelled without harm to the next.
#[async_trait]
pub trait Hcm: Send {
    /// What the HCM knows of the current boot. It raises no SMI.
    async fn status(&mut self) -> Result<Status>;
    /// Puts `frame` in the mailbox, raises one SMI, and returns the answer.
    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply>;
    /// Restarts the node from its gold image, and returns when that boot is over.
    async fn reset(&mut self) -> Result<()>;
    /// A quote over `nonce` from the node's TPM, and its event log. Only in-band HCMs have this.
    async fn attest(&mut self, _nonce: &Nonce) -> Result<Attestation> {
        Err(unknown("attest"))
    }
    /// The file that pins the node's attestation key. Our side chooses it, and never the HCM.
    fn attestation_key(&self) -> Option<&Path> {
        None
    }
    /// The dump that is measured, if this process has it open.
    #[cfg(feature = "hosted")]
    fn dump(&self) -> Option<std::sync::Arc<rimm_capture::Dump>> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Differs between any two boots.
    pub boot_id: String,
    pub state: State,
    pub transport: Transport,
    /// Whether times on this node are an emulator's.
    pub emulated: bool,
    /// What the HCM itself saw go wrong during this boot, oldest first.
    pub alerts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum State {
    Booting,
    /// `key` is the Inspector's public key, as pinned before any OS code ran. In-band, it is only
    /// what the mailbox holds now.
    Ready {
        #[serde(with = "hex")]
        key: Vec<u8>,
    },
    /// Nothing can be measured until the next reset.
    Failed {
        reason: String,
        /// What to do, if a reset is not the answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cure: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    OutOfBand,
    InBand,
    Hosted,
    /// The hosted Inspector, over a dump that another tool has made.
    Dump,
    /// The hosted Inspector, over what a hypervisor shows of a running guest.
    Hypervisor,
}

impl State {
    pub fn failed(reason: impl Into<String>) -> Self {
        Self::Failed { reason: reason.into(), cure: None }
    }
}

impl Transport {
    /// What a result that came this way does not promise.
    pub fn caveats(self) -> &'static [&'static str] {
        match self {
            Self::InBand => &[
                "the monitored OS sees each Bin coming, and can undo a change before the SMI",
                "it can delay or drop any Bin, and the count of SMIs raised is its own word",
            ],
            Self::Hypervisor => &[
                "the hypervisor measured this, and not SMM, so the result is as good as its host",
                "the guest runs while it is read, and its MSRs are not seen",
            ],
            Self::OutOfBand | Self::Hosted | Self::Dump => &[],
        }
    }

    /// Whether some of the machine's state may not have been captured.
    pub fn is_partial(self) -> bool {
        matches!(self, Self::Dump | Self::Hypervisor)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    #[serde(with = "rimm_wire::hex_text")]
    pub frame: Vec<u8>,
    /// SMIs that this HCM raised since the boot, this one included.
    pub smis_raised: u64,
}

/// Refuses a frame that the mailbox cannot hold.
pub fn check_frame(frame: &[u8]) -> Result<()> {
    if frame.len() > MAX_FRAME {
        let cause = format!("a frame of {} bytes is over the limit of 64 KiB", frame.len());
        return Err(Error::limit(cause, "Put fewer Tasks in the Bin."));
    }
    Ok(())
}
