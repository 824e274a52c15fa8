//! The mailbox, and the rule for trusting a key found in it.
//!
//! The monitored OS can write every byte here. A key is the Inspector's only if it was there
//! before any OS code ran. The HCM knows that because it wiped the mailbox while the CPUs were
//! held, and because the platform, asked after the key was read, says that only firmware has run.
//! That holds whether or not the Inspector has started. As the Inspector holds the boot for 10 s
//! once it has published, the HCM must also never look away for that long.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rimm_error::{Error, Result};
use rimm_wire::{Layout, VERSION, other_version};

pub const SMI_COMMAND: u8 = 0x5a;

const PIN: u64 = Layout::PIN;
const KEY_SIZE: usize = 65;
const FRAME_HEADER: usize = 24;
const MAX_RANGES: u64 = 1024;

/// Half of the Inspector's wait.
const LONGEST_GAP: Duration = Duration::from_secs(5);
const MISSED: &str = "the HCM missed the window for pinning the Inspector's key";
const TOO_LATE: &str = "a key was offered after the firmware had handed over, so it is not the \
                        Inspector's: the Inspector did not start";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub version: u16,
    pub state: u16,
    pub key: Vec<u8>,
}

/// A piece of a node's physical memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub physical: u64,
    pub length: u64,
    pub file_offset: u64,
    pub kind: u64,
}

impl Range {
    pub const RAM: u64 = 1;
    pub const SMRAM: u64 = 2;
}

/// The Inspector's memory map, from a mailbox whose bytes `read` gives by their offset.
pub fn memory_map(
    layout: Layout,
    read: impl Fn(u64) -> io::Result<[u8; 8]>,
) -> io::Result<Vec<Range>> {
    let word = |n: u64| read(layout.map + 8 * n).map(u64::from_le_bytes);
    let most = MAX_RANGES.min((layout.size as u64 - layout.map - 8) / 24);
    (0..word(0)?.min(most))
        .map(|n| {
            let [physical, length, kind] = [word(3 * n + 1)?, word(3 * n + 2)?, word(3 * n + 3)?];
            Ok(Range { physical, length, file_offset: 0, kind })
        })
        .collect()
}

fn unreadable(error: io::Error) -> Error {
    Error::io(format!("the mailbox cannot be used: {error}"), "")
}

/// A mailbox in a file that the node has mapped, or in memory that it shares.
pub struct Mailbox {
    bytes: Box<dyn FileExt + Send + Sync>,
    /// All that the node can reach.
    whole: Layout,
    /// How much of that the Inspector uses. It is taken with the key, as the OS can rewrite it.
    used: AtomicUsize,
}

impl Mailbox {
    pub fn open(path: &Path, size: usize) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false).mode(0o600);
        let file = options.open(path)?;
        file.set_len(size as u64)?;
        Self::over(file, size)
    }

    pub fn over(bytes: impl FileExt + Send + Sync + 'static, size: usize) -> io::Result<Self> {
        let small = || io::Error::other(format!("a mailbox of {size} bytes is under 4 KiB"));
        let whole = Layout::of(size).ok_or_else(small)?;
        Ok(Self { bytes: Box::new(bytes), whole, used: whole.size.into() })
    }

    pub fn layout(&self) -> Layout {
        Layout::of(self.used.load(Ordering::Relaxed)).expect("only a layout's size is stored")
    }

    /// Takes the size that the Inspector has published, in which 0 stands for the full one.
    pub fn take_size(&self, said: u32) -> Result<()> {
        let size = if said == 0 { Layout::FULL.size } else { said as usize };
        if !(Layout::SMALLEST.size..=self.whole.size).contains(&size) {
            let cause = format!(
                "the firmware uses a mailbox of {size} bytes, and the HCM reaches {}",
                self.whole.size
            );
            return Err(Error::unsupported(cause, "Set PcdRimmMailboxSize to what both reach."));
        }
        self.used.store(size, Ordering::Relaxed);
        Ok(())
    }

    fn read<const N: usize>(&self, offset: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.bytes.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Wipes the mailbox and opens the boot window. The platform must just have been reset.
    pub fn wipe(&self) -> io::Result<Watch> {
        self.bytes.write_all_at(&vec![0; self.whole.size], 0)?;
        Ok(Watch { last_look: Instant::now(), offered: None })
    }

    pub fn identity(&self) -> io::Result<Option<Identity>> {
        // The magic is written last, so it is read first.
        if &self.read(0)? != b"RIMI" {
            return Ok(None);
        }
        let bytes = self.read::<{ 4 + KEY_SIZE }>(4)?;
        Ok(Some(Identity {
            version: u16::from_le_bytes([bytes[0], bytes[1]]),
            state: u16::from_le_bytes([bytes[2], bytes[3]]),
            key: bytes[4..].to_vec(),
        }))
    }

    fn memory_map(&self) -> io::Result<Vec<Range>> {
        memory_map(self.layout(), |offset| self.read(offset))
    }

    /// What the mailbox says, for one who does not pin it and so must not trust the key.
    pub fn published(&self) -> Result<Option<Pinned>> {
        let Some(Identity { key, .. }) = self.identity().map_err(unreadable)? else {
            return Ok(None);
        };
        self.take_size(u32::from_le_bytes(self.read(Layout::SIZE).map_err(unreadable)?))?;
        Ok(Some(Pinned { key, memory_map: self.memory_map().map_err(unreadable)? }))
    }

    /// Refuses a frame that this mailbox cannot hold.
    pub fn check_frame(&self, frame: &[u8]) -> Result<()> {
        let (length, window) = (frame.len(), self.layout().window);
        let cause =
            || format!("a frame of {length} bytes is over this mailbox's limit of {window}");
        if length > window { Err(Error::limit(cause(), "Send it in Parts.")) } else { Ok(()) }
    }

    /// Leaves `frame` as the request, and withdraws the last response.
    pub fn post(&self, frame: &[u8]) -> io::Result<()> {
        self.check_frame(frame).map_err(|error| io::Error::other(error.cause))?;
        let Layout { request, response, .. } = self.layout();
        self.bytes.write_all_at(&[0; FRAME_HEADER], response)?;
        // A frame shorter than a header must not borrow the end of the previous one's.
        self.bytes.write_all_at(&[0; FRAME_HEADER], request)?;
        self.bytes.write_all_at(frame, request)
    }

    /// The response, once there is one. Only the BEM can tell who wrote it.
    pub fn response(&self) -> io::Result<Option<Vec<u8>>> {
        let Layout { response, window, .. } = self.layout();
        if &self.read(response)? != b"RIMM" {
            return Ok(None);
        }
        let length = u32::from_le_bytes(self.read(response + 8)?) as usize;
        let mut frame = vec![0; length.saturating_add(FRAME_HEADER).min(window)];
        self.bytes.read_exact_at(&mut frame, response).map(|()| Some(frame))
    }

    /// An alert, if the identity is no longer the `pinned` key.
    pub fn audit(&self, pinned: &[u8]) -> Option<&'static str> {
        match self.identity() {
            Ok(Some(identity)) if identity.key == pinned => None,
            Ok(Some(_)) => Some("a key appeared in the mailbox outside the boot window"),
            _ => Some("the Inspector's identity in the mailbox was overwritten"),
        }
    }
}

/// What the Inspector published before any OS code ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pinned {
    pub key: Vec<u8>,
    /// The RAM that it may read, and its SMRAM.
    pub memory_map: Vec<Range>,
}

/// The time in one boot during which a key can be pinned.
pub struct Watch {
    last_look: Instant,
    offered: Option<Pinned>,
}

impl Watch {
    /// Looks once. Call it often, until it gives a key or the reason why this boot has none.
    ///
    /// `firmware_is_alone` is awaited once a key has been read. It must tell, from something that
    /// the OS cannot undo, whether only the platform's firmware has run since the wipe.
    pub async fn look(
        &mut self,
        mailbox: &Mailbox,
        firmware_is_alone: impl Future<Output = Result<bool>>,
    ) -> Result<Option<Pinned>> {
        let started = Instant::now();
        let identity = mailbox.identity().map_err(unreadable)?;
        if let Some(offered) = &self.offered {
            // The pin was written in time, so this key is the Inspector's whatever came since.
            return match identity.map(|now| now.state) {
                Some(1) => Ok(None),
                Some(3) => Err(Error::unmeasured(
                    "the Inspector stopped waiting before it saw the pin",
                    "",
                )),
                _ => Ok(Some(offered.clone())),
            };
        }
        self.unbroken()?;
        match identity {
            None => {}
            Some(Identity { version: VERSION, state: 1, key }) => {
                mailbox.take_size(u32::from_le_bytes(
                    mailbox.read(Layout::SIZE).map_err(unreadable)?,
                ))?;
                let memory_map = mailbox.memory_map().map_err(unreadable)?;
                if !firmware_is_alone.await? {
                    return Err(Error::untrusted(TOO_LATE, ""));
                }
                mailbox.bytes.write_all_at(&key, PIN).map_err(unreadable)?;
                self.unbroken()?;
                self.offered = Some(Pinned { key, memory_map });
            }
            Some(Identity { version: VERSION, state: 4, .. }) => {
                let cause = "the CPU has no RDSEED or RDRAND, so the Inspector will not work";
                return Err(Error::unsupported(cause, ""));
            }
            Some(Identity { version: VERSION, .. }) => {
                return Err(Error::unmeasured(MISSED, ""));
            }
            Some(Identity { version, .. }) => {
                // A node's state shows the cause alone.
                let Error { kind, cause, cure } = other_version(version);
                return Err(Error::new(kind, format!("{cause}. {cure}"), ""));
            }
        }
        self.last_look = started;
        Ok(None)
    }

    fn unbroken(&self) -> Result<()> {
        match self.last_look.elapsed() {
            gap if gap < LONGEST_GAP => Ok(()),
            gap => {
                let cause = format!("{MISSED}: it was held up for {} s", gap.as_secs());
                Err(Error::unmeasured(cause, ""))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wiped() -> (Mailbox, Watch) {
        wiped_of(Layout::FULL.size)
    }

    fn wiped_of(size: usize) -> (Mailbox, Watch) {
        let mailbox = Mailbox::over(tempfile::tempfile().unwrap(), size).unwrap();
        let window = mailbox.wipe().unwrap();
        (mailbox, window)
    }

    fn look_while(
        firmware_is_alone: bool,
        window: &mut Watch,
        mailbox: &Mailbox,
    ) -> Result<Option<Pinned>> {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(window.look(mailbox, async { Ok(firmware_is_alone) }))
    }

    fn look(window: &mut Watch, mailbox: &Mailbox) -> Result<Option<Pinned>> {
        look_while(true, window, mailbox)
    }

    fn publish(mailbox: &Mailbox, state: u8, key: u8) {
        let identity =
            [&b"RIMI"[..], &VERSION.to_le_bytes(), &[state, 0], &[key; KEY_SIZE]].concat();
        mailbox.bytes.write_all_at(&identity, 0).unwrap();
    }

    #[test]
    fn the_first_key_is_pinned_and_a_later_one_is_an_alert() {
        let (mailbox, mut window) = wiped();
        assert_eq!(look(&mut window, &mailbox), Ok(None));
        publish(&mailbox, 1, 7);
        assert_eq!(look(&mut window, &mailbox), Ok(None));
        assert_eq!(mailbox.read(PIN).unwrap(), [7; KEY_SIZE]);
        assert_eq!(mailbox.audit(&[7; KEY_SIZE]), None);
        publish(&mailbox, 2, 9);
        assert_eq!(look(&mut window, &mailbox).unwrap().unwrap().key, [7; KEY_SIZE]);
        assert!(mailbox.audit(&[7; KEY_SIZE]).unwrap().contains("outside the boot window"));
    }

    #[test]
    fn a_key_from_before_the_reset_is_gone() {
        let (mailbox, _) = wiped();
        publish(&mailbox, 1, 9);
        assert_eq!(look(&mut mailbox.wipe().unwrap(), &mailbox), Ok(None));
        assert_eq!(mailbox.read(PIN).unwrap(), [0; KEY_SIZE]);
    }

    #[test]
    fn a_key_found_after_looking_away_is_not_pinned() {
        let (mailbox, mut window) = wiped();
        window.last_look -= LONGEST_GAP;
        publish(&mailbox, 1, 9);
        assert!(look(&mut window, &mailbox).unwrap_err().cause.contains("missed the window"));
        assert_eq!(mailbox.read(PIN).unwrap(), [0; KEY_SIZE]);
    }

    #[test]
    fn a_key_that_comes_after_the_firmware_has_handed_over_is_not_pinned() {
        let (mailbox, mut window) = wiped();
        assert_eq!(look(&mut window, &mailbox), Ok(None));
        publish(&mailbox, 1, 9);
        assert_eq!(look_while(false, &mut window, &mailbox), Err(Error::untrusted(TOO_LATE, "")));
        assert_eq!(mailbox.read(PIN).unwrap(), [0; KEY_SIZE]);
    }

    #[test]
    fn only_a_waiting_inspector_is_pinned() {
        for (state, reason) in [(2, "missed"), (3, "missed"), (4, "RDRAND")] {
            let (mailbox, mut window) = wiped();
            publish(&mailbox, state, 9);
            assert!(look(&mut window, &mailbox).unwrap_err().cause.contains(reason));
        }
    }

    #[test]
    fn a_firmware_of_another_wire_version_is_to_be_rebuilt() {
        let (mailbox, mut window) = wiped();
        mailbox.bytes.write_all_at(b"RIMI\x01\0\x01\0", 0).unwrap();
        assert!(look(&mut window, &mailbox).unwrap_err().cause.contains("rimm firmware build"));
    }

    #[test]
    fn the_size_is_taken_with_the_key_and_bounds_every_frame() {
        let say = |mailbox: &Mailbox, size: u32| {
            mailbox.bytes.write_all_at(&size.to_le_bytes(), Layout::SIZE).unwrap();
        };
        let (mailbox, mut window) = wiped_of(16 << 10);
        say(&mailbox, 4096);
        publish(&mailbox, 1, 7);
        assert_eq!(look(&mut window, &mailbox), Ok(None));
        say(&mailbox, 8192);
        publish(&mailbox, 2, 7);
        assert!(look(&mut window, &mailbox).unwrap().is_some());
        assert_eq!(mailbox.layout(), Layout::SMALLEST);
        assert!(mailbox.post(&[1; 1792]).is_ok() && mailbox.post(&[1; 1793]).is_err());
        assert_eq!(mailbox.response().unwrap(), None);

        for size in [0, 100, 32 << 10] {
            let mut window = mailbox.wipe().unwrap();
            say(&mailbox, size);
            publish(&mailbox, 1, 7);
            assert!(look(&mut window, &mailbox).unwrap_err().cause.contains("reaches 16384"));
        }
    }

    #[test]
    fn a_response_cannot_claim_more_than_a_frame() {
        let (mailbox, _) = wiped();
        mailbox
            .bytes
            .write_all_at(b"RIMM\x01\0\x06\0\xff\xff\xff\xff", Layout::FULL.response)
            .unwrap();
        assert_eq!(mailbox.response().unwrap().unwrap().len(), crate::MAX_FRAME);
        mailbox.post(b"next").unwrap();
        assert_eq!(mailbox.response().unwrap(), None);
    }
}
