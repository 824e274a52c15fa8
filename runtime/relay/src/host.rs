//! The host across its boots, as the lines and the mailbox show it.
//!
//! A BMC cannot hold the CPUs, so the wipe may come a moment after the reset. That is safe, because
//! a key is pinned only if all of this is so after it was read:
//!
//! - the relay saw the reset, and wiped the mailbox after it;
//! - there has been no other reset;
//! - POST-complete has not been asserted since, so only the firmware has run.
//!
//! A wipe that comes too late erases the Inspector's key, and the boot then fails.

use std::time::{Duration, Instant};

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::mailbox::{Mailbox, Watch};
use rimm_hcm::{Reply, State, Status, Transport};

use crate::config::Config;
use crate::kept_boot::KeptBoot;
use crate::lines::{Levels, Lines};

const UNSEEN: &str = "the relay was not running when the host was last reset, so it has no key";
const NO_KEY: &str = "the firmware had no key pinned by POST-complete";
const NO_KEY_CURE: &str = "Check that the firmware has the Inspector, that both use the same \
                           mailbox, and that POST-complete is not asserted early. Then reset the host.";
const RESET: &str = "Reset the host.";
/// Longer than a power cycle holds the reset.
const OFF_AFTER: Duration = Duration::from_secs(120);
/// A little less than a client waits for a reset.
pub const POST_WITHIN: Duration = Duration::from_secs(780);

enum Key {
    Awaited(Watch),
    Pinned(Vec<u8>),
    Missed(Error),
}

struct Boot {
    id: String,
    key: Key,
    began: Instant,
    /// Known from POST-complete on.
    ready_at: Option<Instant>,
    smis_raised: u64,
    alerts: Vec<String>,
}

impl Boot {
    fn new(key: Key) -> Result<Self> {
        let mut id = [0; 16];
        openssl::rand::rand_bytes(&mut id).explain_as(ErrorKind::Tool, "OpenSSL failed", "")?;
        let (id, began) = (hex::encode(id), Instant::now());
        Ok(Self { id, key, began, ready_at: None, smis_raised: 0, alerts: Vec::new() })
    }
}

pub struct Host {
    mailbox: Mailbox,
    lines: Box<dyn Lines>,
    levels: Levels,
    boot: Boot,
    settle: Duration,
    emulated: bool,
}

fn wiped(mailbox: &Mailbox) -> Result<Boot> {
    Boot::new(Key::Awaited(mailbox.wipe().explain("cannot wipe the mailbox", "")?))
}

fn failed(reason: &str, cure: &str) -> State {
    State::Failed { reason: reason.into(), cure: Some(cure.into()) }
}

impl Host {
    pub async fn new(mailbox: Mailbox, mut lines: Box<dyn Lines>, config: &Config) -> Result<Self> {
        let levels = lines.sense().await?;
        // The OS can lower POST-complete, so only a reset shows that it does not run.
        let boot = match levels.in_reset {
            true => wiped(&mailbox)?,
            false => Boot::new(Key::Missed(Error::unmeasured(UNSEEN, RESET)))?,
        };
        let (settle, emulated) = (Duration::from_secs(config.settle_s), config.emulated);
        Ok(Self { mailbox, lines, levels, boot, settle, emulated })
    }

    /// Goes on with a kept boot, if the host still seems to be in it.
    pub fn resume(&mut self, kept: KeptBoot) {
        let is_running = self.levels.post_complete && !self.levels.in_reset;
        let is_same = is_running && self.mailbox.audit(&kept.key).is_none();
        if is_same && self.mailbox.take_size(kept.mailbox_size).is_ok() {
            let KeptBoot { boot_id: id, key, smis_raised, alerts, .. } = kept;
            let (key, began) = (Key::Pinned(key), Instant::now());
            self.boot = Boot { id, key, began, ready_at: Some(began), smis_raised, alerts };
        }
    }

    /// Raises no more SMIs, and gives what a later start needs.
    pub fn stop(&mut self) -> Option<KeptBoot> {
        let stopped =
            Key::Missed(Error::unreachable("the relay is stopping", "Try again shortly."));
        let Key::Pinned(key) = std::mem::replace(&mut self.boot.key, stopped) else { return None };
        let Boot { id, smis_raised, alerts, .. } = &self.boot;
        let (boot_id, mailbox_size) = (id.clone(), self.mailbox.layout().size as u32);
        Some(KeptBoot {
            boot_id,
            key,
            mailbox_size,
            smis_raised: *smis_raised,
            alerts: alerts.clone(),
        })
    }

    /// Looks once at the lines and the mailbox. Call it often.
    pub async fn look(&mut self) -> Result<()> {
        let now = self.lines.sense().await?;
        if now.resets != self.levels.resets || (now.in_reset && !self.levels.in_reset) {
            if !matches!(self.boot.key, Key::Awaited(_)) {
                tracing::info!("the host was reset");
            }
            self.boot = wiped(&self.mailbox)?;
        }
        self.levels = now;
        if now.post_complete && !now.in_reset {
            self.boot.ready_at.get_or_insert(Instant::now() + self.settle);
        }
        let has_handed_over = self.boot.ready_at.is_some();
        match &mut self.boot.key {
            Key::Awaited(watch) => {
                let lines = &mut self.lines;
                let firmware_is_alone = async {
                    let after = lines.sense().await?;
                    let is_same_boot = after.resets == now.resets && !after.in_reset;
                    Ok(is_same_boot && !has_handed_over && !after.post_complete)
                };
                let outcome = match watch.look(&self.mailbox, firmware_is_alone).await {
                    Ok(None) if has_handed_over => Err(Error::unmeasured(NO_KEY, NO_KEY_CURE)),
                    Ok(None) => return Ok(()),
                    Ok(Some(pinned)) => Ok(pinned.key),
                    Err(error) => Err(error),
                };
                match &outcome {
                    Ok(_) => tracing::info!("the Inspector's key is pinned"),
                    Err(error) => tracing::warn!("{error}"),
                }
                self.boot.key = outcome.map_or_else(Key::Missed, Key::Pinned);
            }
            Key::Pinned(key) => {
                let Some(alert) = self.mailbox.audit(key) else { return Ok(()) };
                // Only now is it sure that a reset is not the reason.
                let after = self.lines.sense().await?;
                let is_new = !self.boot.alerts.iter().any(|known| known == alert);
                if is_new && after.resets == now.resets && !after.in_reset {
                    tracing::warn!("{alert}");
                    self.boot.alerts.push(alert.into());
                }
            }
            Key::Missed(_) => {}
        }
        Ok(())
    }

    fn state(&self) -> State {
        let Boot { key, began, ready_at, .. } = &self.boot;
        match (key, ready_at) {
            (Key::Missed(Error { cause, cure, .. }), _) => {
                failed(cause, if cure.is_empty() { RESET } else { cure })
            }
            _ if self.levels.in_reset && began.elapsed() > OFF_AFTER => {
                failed("the host is off, or held in reset", "Switch it on.")
            }
            (_, None) if began.elapsed() > POST_WITHIN => failed(
                "the host has not signalled POST-complete",
                "Check its console, and that line.",
            ),
            (Key::Pinned(key), Some(time)) if *time <= Instant::now() && !self.levels.booting => {
                State::Ready { key: key.clone() }
            }
            _ => State::Booting,
        }
    }

    pub fn status(&self) -> Status {
        Status {
            boot_id: self.boot.id.clone(),
            state: self.state(),
            transport: Transport::OutOfBand,
            emulated: self.emulated,
            alerts: self.boot.alerts.clone(),
        }
    }

    pub fn boot_id(&self) -> &str {
        &self.boot.id
    }

    /// Leaves `frame` in the mailbox, and raises one SMI.
    pub async fn send(&mut self, frame: &[u8]) -> Result<()> {
        self.look().await?;
        match self.state() {
            State::Ready { .. } => {}
            State::Booting => {
                return Err(Error::unreachable("the node is booting", "Try again shortly."));
            }
            State::Failed { reason, cure } => {
                return Err(Error::unmeasured(reason, cure.unwrap_or_default()));
            }
        }
        self.mailbox.check_frame(frame)?;
        self.mailbox.post(frame).explain("cannot write the mailbox", "")?;
        // Counted first, in case this call is cancelled after the line has moved.
        self.boot.smis_raised += 1;
        self.lines.raise_smi().await
    }

    pub fn reply(&self) -> Result<Option<Reply>> {
        let frame = self.mailbox.response().explain("cannot read the mailbox", "")?;
        Ok(frame.map(|frame| Reply { frame, smis_raised: self.boot.smis_raised }))
    }

    pub async fn press_reset(&mut self) -> Result<()> {
        self.lines.press_reset().await
    }
}
