//! Sends one frame to the Inspector through the mailbox, raises the SMI from outside the guest, and
//! reads the answer.

use std::time::{Duration, Instant};

use rimm_error::{Error, Explain, Result};
use rimm_hcm::mailbox::SMI_COMMAND;
use rimm_hcm::{Reply, State};
use tokio::time::sleep;

use crate::boot::Boot;
use crate::qmp::CURE;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// How often to look for the cause while no answer comes.
const LOOK_EVERY: Duration = Duration::from_millis(400);

impl Boot {
    /// A healthy guest's own firmware call can overwrite the command port before SMM has read it.
    /// The order matters: an SMI that was taken is in SMM or has answered by the later looks.
    async fn smi_was_lost(&self) -> Result<bool> {
        Ok(self.qmp.smi_command().await? != SMI_COMMAND
            && !self.qmp.cpus().await?.iter().any(|cpu| cpu.in_smm)
            && self.mailbox.response().is_ok_and(|response| response.is_none()))
    }

    async fn check_bar(&self) -> Result<()> {
        const MOVED: &str = "the node has moved or switched off the mailbox's PCI BAR";
        let now = self.qmp.mailbox_address().await?;
        if self.progress.borrow().bar.is_none_or(|pinned| pinned == now) {
            return Ok(());
        }
        self.progress.send_modify(|progress| progress.alert(MOVED));
        Err(Error::untrusted(MOVED, "Treat the node as compromised, and reset it."))
    }

    pub async fn ready(&self) -> Result<()> {
        match self.state() {
            State::Ready { .. } => self.running().await,
            State::Booting => Err(Error::unreachable("the node is booting", "Try again shortly.")),
            State::Failed { reason, .. } => Err(Error::unmeasured(reason, CURE)),
        }
    }

    pub async fn exchange(&self, frame: &[u8]) -> Result<Reply> {
        if let Some(agent) = &self.agent {
            return self.exchange_through(agent, frame).await;
        }
        let mut raised = self.hold_smis().await?;
        self.ready().await?;
        self.mailbox.check_frame(frame)?;
        self.mailbox.post(frame).explain("cannot write the mailbox", CURE)?;
        *raised += 1;
        Ok(Reply { frame: self.interrupt().await?, smis_raised: *raised })
    }

    /// Raises one SMI, and waits for the response. The caller holds the gate.
    pub async fn interrupt(&self) -> Result<Vec<u8>> {
        self.qmp.raise_smi(SMI_COMMAND).await?;
        let (started, mut looked) = (Instant::now(), Instant::now());
        loop {
            let overdue = started.elapsed() > ANSWER_WITHIN;
            if let Some(frame) = self.mailbox.response().explain("cannot read the mailbox", CURE)? {
                return Ok(frame);
            }
            if looked.elapsed() > LOOK_EVERY {
                self.check_bar().await?;
                if self.smi_was_lost().await? {
                    // The Inspector did not count the lost one, so this is not counted either.
                    self.qmp.raise_smi(SMI_COMMAND).await?;
                }
                looked = Instant::now();
            }
            if overdue {
                return Err(Error::unreachable(
                    format!("the Inspector did not answer within {} s", ANSWER_WITHIN.as_secs()),
                    "Something on the node may be wiping the mailbox. Reset it.",
                ));
            }
            self.running().await?;
            sleep(Duration::from_micros(200)).await;
        }
    }
}
