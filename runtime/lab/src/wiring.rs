//! The node's lines, for a BMC relay that takes the place of the lab's own HCM.

use std::time::Duration;

use rimm_error::{Error, Result};
use rimm_hcm::mailbox::Pinned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::boot::Boot;
use crate::enrolment::firmware_is_alone;

/// A relay wipes the mailbox after its first look at a reset, and so before its second.
const LOOKS_IN_RESET: u32 = 2;
const RELAY_WITHIN: Duration = Duration::from_secs(60);

impl Boot {
    /// Holds the reset until the relay, if there is one, has seen it.
    pub async fn show_reset(&self) {
        let seen = self.until(|progress| progress.relay_looks.is_none_or(|n| n >= LOOKS_IN_RESET));
        let _ = timeout(RELAY_WITHIN, seen).await;
    }

    /// Leaves the pin to the relay, and notes the memory map that drills and snapshots keep to.
    pub async fn stand_by(&self) -> Result<Pinned> {
        loop {
            let os_has_run = self.progress.borrow().up;
            match self.mailbox.published()? {
                Some(published) => return Ok(published),
                None if os_has_run => {
                    return Err(Error::unmeasured("the firmware published no key", ""));
                }
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    }

    pub async fn sense(&self) -> Result<Value> {
        self.progress.send_modify(|progress| {
            progress.relay_looks = progress.relay_looks.map(|n| n.saturating_add(1));
        });
        let progress = self.progress.borrow().clone();
        let is_held = progress.relay_looks.is_some_and(|n| n < LOOKS_IN_RESET);
        // QEMU has no POST-complete. For a key that waits, the lab's own rule stands in for it.
        let post_complete = match self.mailbox.identity().ok().flatten() {
            _ if progress.up || progress.relay_looks.is_none() => true,
            Some(identity) if identity.state == 1 => firmware_is_alone(&self.qmp).await != Ok(true),
            identity => identity.is_some(),
        };
        let in_reset = is_held || self.progress.borrow().end.is_some();
        let [a, b, c, d, e, f, ..] = self.id;
        Ok(json!({
            "resets": u64::from_le_bytes([a, b, c, d, e, f, 0, 0]),
            "in_reset": in_reset,
            "post_complete": post_complete && !in_reset,
            "booting": !self.is_live(),
        }))
    }

    /// Returns when the SMI is over, so that no drill or snapshot meets it.
    pub async fn raise_smi_for_relay(&self) -> Result<()> {
        let _gate = self.hold_smis().await?;
        if self.progress.borrow().relay_looks.is_none() || !self.is_live() {
            let cause = "no relay serves this boot of the node, or it is still booting";
            return Err(Error::unreachable(cause, "Reset it while the relay runs."));
        }
        self.running().await?;
        self.interrupt().await.map(drop)
    }
}
