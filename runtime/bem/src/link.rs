//! The link to an Inspector through an HCM. It sends Bins, retries them, and returns only authentic
//! Results.

use std::time::{Duration, Instant};

use rimm_error::{Error, Result};
use rimm_hcm::{Hcm, State, Status, Transport};
use rimm_measure::Tags;
use rimm_wire::{Bin, BinResult, Header, Info, Kind, MAX_FRAME, Platform, Refusal};

use crate::attestation::{attest, inspector_key};
use crate::channel::{Channel, Handshake};
use crate::evidence::Evidence;
use crate::monitor::Counts;
use crate::parts::{self, Answer, Detour};
use crate::{Event, EventKind, Keys};

const ATTEMPTS: u32 = 3;
/// A rate limit is waited out, a little longer each time: 14 s in all.
const THROTTLED_ATTEMPTS: u32 = 16;
const THROTTLED_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, Default)]
pub struct LinkOptions {
    /// Sign every Bin, and require a signature on every Result.
    pub sign: bool,
    /// Keep the signed messages. It implies `sign`.
    pub evidence: bool,
}

pub struct Link {
    pub info: Info,
    /// The HCM's word on the boot that this link belongs to.
    pub status: Status,
    /// The name of the TPM key that vouched for an in-band Inspector.
    pub attested_by: Option<String>,
    pub(crate) events: Vec<Event>,
    /// As the latest Result gave them.
    pub(crate) counts: Option<Counts>,
    pub(crate) evidence: Option<Evidence>,
    /// What the Parts of the latest Bin and its Result took.
    pub(crate) detour: Detour,
    hcm: Box<dyn Hcm>,
    channel: Channel,
    /// When the next Bin is due if we are to stay under the firmware's cap on Bins a minute.
    due: Instant,
}

/// Why one try gave no usable answer.
enum FailedTry {
    Throttled,
    Failed(EventKind, Error),
    /// We could not sign, as when a token is away. That says nothing about the node.
    Unsent(Error),
}

/// Counts the tries at one exchange.
#[derive(Default)]
struct Tries {
    failed: u32,
    throttled: u32,
}

impl Tries {
    /// Returns when the next try may start, or with the error that ends the exchange.
    async fn after(&mut self, failure: FailedTry, events: &mut Vec<Event>) -> Result<()> {
        match failure {
            FailedTry::Unsent(error) => Err(error),
            FailedTry::Throttled if self.throttled == THROTTLED_ATTEMPTS => Err(Error::busy(
                "the Inspector keeps refusing us for its rate limit",
                "Look for something on the node that floods it with SMIs, or hides its ACPI timer.",
            )),
            FailedTry::Throttled => {
                self.throttled += 1;
                tokio::time::sleep(THROTTLED_PAUSE * self.throttled).await;
                Ok(())
            }
            FailedTry::Failed(kind, error) => {
                self.failed += 1;
                let event = Event::new(kind, &error.cause);
                if !events.contains(&event) {
                    events.push(event);
                }
                // The HCM has already waited as long as is reasonable for an answer.
                if kind == EventKind::Silence || self.failed == ATTEMPTS {
                    Err(error)
                } else {
                    Ok(())
                }
            }
        }
    }
}

fn bad_answer(error: Error) -> FailedTry {
    FailedTry::Failed(EventKind::BadResult, error)
}

fn refused(refusal: Refusal) -> Error {
    let cure = match refusal {
        Refusal::REVOKED => {
            "Use the bem.key and bem.cert of the latest `rimm keys rotate`. If these are \
             those, someone else has a newer key, or something alters the mailbox."
        }
        _ => {
            "Use the keys that the firmware was built for (RIMM_KEYS), or build it again with \
             `rimm firmware build`. If they are right, something alters the mailbox."
        }
    };
    Error::untrusted(format!("the Inspector refused our message: {}", refusal.describe()), cure)
}

/// Sends `frame`, and gives the answer if it is what was `due`, with how it came.
async fn ask(
    hcm: &mut dyn Hcm,
    frame: &[u8],
    due: Kind,
    window: usize,
) -> Result<(Header, Vec<u8>, Answer), FailedTry> {
    let answer = parts::exchange(hcm, frame, window).await;
    let answer = answer.map_err(|error| FailedTry::Failed(EventKind::Silence, error))?;
    let (header, body) = Header::parse(&answer.reply.frame).map_err(bad_answer)?;
    match (due, header.kind) {
        (Kind::Result, Kind::Result | Kind::Throttled)
        | (Kind::Challenge, Kind::Challenge)
        | (Kind::Welcome, Kind::Welcome) => Ok((header, body.to_vec(), answer)),
        // No key can vouch for this one yet. The Welcome will say whether it was the Inspector's.
        (Kind::Welcome, Kind::Refused) if Refusal::parse(body) == Refusal::RATE_LIMIT => {
            Err(FailedTry::Throttled)
        }
        (_, Kind::Refused) => Err(bad_answer(refused(Refusal::parse(body)))),
        (_, found) => Err(bad_answer(Error::untrusted(
            format!("the answer is a {found:?}, where a {due:?} was due"),
            "Something alters the mailbox: inspect the node.",
        ))),
    }
}

async fn shake_hands(
    hcm: &mut dyn Hcm,
    keys: &Keys,
    inspector: &[u8],
    options: LinkOptions,
) -> Result<(Channel, Info, Option<Evidence>), FailedTry> {
    // The Welcome tells the mailbox's size. A Knock and a Hello fit in any.
    let knock = Header::frame(Kind::Knock, &[]);
    let (_, challenge, _) = ask(hcm, &knock, Kind::Challenge, MAX_FRAME).await?;
    // Anyone can write a Challenge, and we sign it: its length must not be theirs to choose.
    if challenge.len() != 32 {
        let cure = "Something alters the mailbox: inspect the node.";
        return Err(bad_answer(Error::untrusted("the Challenge is malformed", cure)));
    }
    let handshake = Handshake::begin(keys, inspector, &challenge).map_err(FailedTry::Unsent)?;
    let hello = Header::frame(Kind::Hello, &handshake.hello);
    let (_, welcome, _) = ask(hcm, &hello, Kind::Welcome, MAX_FRAME).await?;
    let evidence = options
        .evidence
        .then(|| Evidence::begin(&keys.root, inspector, &handshake.hello, &welcome));
    let signer = (options.sign || options.evidence).then(|| keys.bem.clone());
    let (channel, info) = handshake.finish(&welcome, signer).map_err(bad_answer)?;
    Ok((channel, info, evidence))
}

impl Link {
    /// Shakes hands with the Inspector whose key the HCM pinned, or in-band the TPM recorded.
    /// The first Bin confirms the keys.
    pub async fn connect(mut hcm: Box<dyn Hcm>, keys: &Keys, options: LinkOptions) -> Result<Self> {
        let status = hcm.status().await?;
        let inspector = inspector_key(&status)?;
        let attested_by = match status.transport {
            Transport::InBand => Some(attest(hcm.as_mut(), inspector).await?.name()),
            _ => None,
        };
        let (mut tries, mut events) = (Tries::default(), Vec::new());
        let (channel, info, evidence) = loop {
            match shake_hands(hcm.as_mut(), keys, inspector, options).await {
                Ok(opened) => break opened,
                Err(failure) => tries.after(failure, &mut events).await?,
            }
        };
        if tries.throttled > info.throttled_hellos {
            let message = "a handshake was refused for a rate limit, and not by the Inspector";
            events.push(Event::new(EventKind::BadResult, message));
        }
        let (counts, detour, due) = (None, Detour::default(), Instant::now());
        Ok(Self { info, status, attested_by, events, counts, evidence, detour, hcm, channel, due })
    }

    /// Runs one Bin. A lost or forged answer is an event, and the Bin goes again under a new counter.
    pub async fn run(&mut self, bin: &Bin) -> Result<BinResult> {
        let mut tries = Tries::default();
        self.pace().await;
        loop {
            let failure = match self.exchange(bin).await {
                Ok(result) => return Ok(result),
                Err(failure) => failure,
            };
            self.refresh_status().await?;
            tries.after(failure, &mut self.events).await?;
        }
    }

    /// Asks the HCM for its alerts, and fails if this link's boot is over.
    pub async fn refresh_status(&mut self) -> Result<()> {
        let status = self.hcm.status().await?;
        if status.boot_id != self.status.boot_id || status.state == State::Booting {
            return Err(Error::unreachable(
                "the node rebooted while it was measured",
                "Scan it again.",
            ));
        }
        self.status = status;
        Ok(())
    }

    pub fn dump(&self) -> Option<std::sync::Arc<rimm_hcm::capture::Dump>> {
        self.hcm.dump()
    }

    /// An empty store of tags, which is switched off if this node is better measured without.
    pub(crate) fn new_tags(&self) -> Tags {
        if self.info.offers_tags() { self.channel.new_tags() } else { Tags::default() }
    }

    pub fn into_hcm(self) -> Box<dyn Hcm> {
        self.hcm
    }

    async fn exchange(&mut self, bin: &Bin) -> Result<BinResult, FailedTry> {
        let (frame, sealed) = self.channel.seal(bin.encode()).map_err(FailedTry::Unsent)?;
        let (header, body, answer) =
            ask(self.hcm.as_mut(), &frame, Kind::Result, self.info.window()).await?;
        let (took, smis_raised) = (answer.slowest, answer.reply.smis_raised);
        // Each Part stops the node too, so it counts against the cap as a Bin does.
        self.due += self.interval() * answer.detour.smis;
        self.detour = answer.detour;
        if header.kind == Kind::Throttled {
            self.channel.unseal(Kind::Throttled, &header, &body).map_err(bad_answer)?;
            return Err(FailedTry::Throttled);
        }
        let (plaintext, signature) = self.channel.open(&header, &body).map_err(bad_answer)?;
        let result = BinResult::parse(&plaintext).map_err(bad_answer)?;
        if result.counter != self.channel.counter() || result.tasks.len() != bin.tasks.len() {
            let cure = "Check that the firmware and the runtime come from the same release.";
            return Err(bad_answer(Error::untrusted("a Result does not match its Bin", cure)));
        }
        if took > self.late_after() {
            let message = format!("a Result came {:.1} s after its Bin", took.as_secs_f64());
            self.events.push(Event::new(EventKind::LateResult, message));
        }
        self.counts = Some(Counts { smis: result.smis, smis_raised, rejects: result.rejects });
        if let Some(evidence) = &mut self.evidence {
            evidence.add(result.counter, sealed, [plaintext, signature].concat());
        }
        Ok(result)
    }

    /// An emulator or a hosted Inspector shares its CPU with other work, so it gets longer. So does
    /// an in-band agent, whose line may be a serial one.
    fn late_after(&self) -> Duration {
        let shares_cpu = self.status.emulated || self.info.platform == Platform::Hosted;
        Duration::from_secs(match self.status.transport {
            Transport::InBand => 15,
            _ if shares_cpu => 10,
            _ => 2,
        })
    }

    async fn pace(&mut self) {
        let now = Instant::now();
        // A shorter sleep would be rounded up by the timer, and the firmware allows small bursts.
        if self.due > now + Duration::from_millis(2) {
            tokio::time::sleep_until(self.due.into()).await;
        }
        self.due = self.due.max(now) + self.interval();
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(60).checked_div(self.info.max_bins_per_minute).unwrap_or_default()
    }
}
