//! The signals between the BMC and its host.

use rimm_error::Result;
use rimm_hcm::async_trait;
use serde::Deserialize;

/// What the host's lines show.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Levels {
    /// Changes with every reset, however short. The host's OS cannot change it without one.
    pub resets: u64,
    pub in_reset: bool,
    /// Whether the line has been asserted at any time since the reset ended.
    pub post_complete: bool,
    /// The OS is known not to be ready for SMIs.
    #[serde(default)]
    pub booting: bool,
}

/// Every call may be cancelled, and leaves no line asserted.
#[async_trait]
pub trait Lines: Send {
    /// The levels as they are now, and not as they were when they last changed.
    async fn sense(&mut self) -> Result<Levels>;
    async fn raise_smi(&mut self) -> Result<()>;
    /// It may return before the reset begins.
    async fn press_reset(&mut self) -> Result<()>;
}
