//! The Host Communications Manager: it carries sealed frames to a node and raises the SMI.
//!
//! An HCM holds no channel key. It is trusted for two facts only: which Inspector key belongs to
//! this boot, and how many SMIs it raised.

pub mod certificates;
mod client;
mod hosted;
pub mod mailbox;
pub mod protocol;
pub mod server;
pub mod snapshot;
pub mod socket;
pub mod tls;

pub use async_trait::async_trait;
pub use client::{Client, connect};
pub use hosted::{Hosted, HostedHandle};
use rimm_wire::Result;
use serde::{Deserialize, Serialize};

/// The largest frame in either direction.
pub const MAX_FRAME: usize = 65_536;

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
    /// `key` is the Inspector's public key, as pinned before any OS code ran.
    Ready {
        #[serde(with = "hex")]
        key: Vec<u8>,
    },
    /// Nothing can be measured until the next reset.
    Failed {
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    OutOfBand,
    InBand,
    Hosted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    #[serde(with = "hex")]
    pub frame: Vec<u8>,
    /// SMIs that this HCM raised since the boot, this one included.
    pub smis_raised: u64,
}

/// Refuses a frame that the mailbox cannot hold.
pub fn check_frame(frame: &[u8]) -> Result<()> {
    if frame.len() > MAX_FRAME {
        let cause = format!("a frame of {} bytes is over the limit of 64 KiB", frame.len());
        return Err(rimm_wire::Error::new(cause, "Put fewer Tasks in the Bin."));
    }
    Ok(())
}
