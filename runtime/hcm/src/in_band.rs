//! The trusted half of an in-band HCM. It runs on the monitoring host and talks to the agent, which
//! is the monitored OS's to replace: every answer is bounded in size and time, and none is believed.

use std::time::Duration;

use async_trait::async_trait;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_inband::message::{self, Identity, Operation};
use rimm_inband::{Attestation, Nonce, event_log, tpm};
use tokio::time::timeout;

use crate::protocol::{Link, Stream};
use crate::{Hcm, Reply, State, Status, Transport, check_frame};

pub const CURE: &str = "Check that rimm-agent runs as root on the node, at the end of this line.";

/// Enough for two full frames at 115,200 baud.
const ANSWER_WITHIN: Duration = Duration::from_secs(20);
/// A discrete TPM takes seconds to derive a key. Two of these fit in what a client waits.
const ATTEST_WITHIN: Duration = Duration::from_secs(40);
/// Noise, and answers to abandoned requests, that may come before the one that is due.
const MAX_STRAYS: usize = 256;

/// A way to the agent that can be opened again after it has broken.
pub trait Connector: Send {
    fn connect(&mut self) -> Result<Box<dyn Stream>>;
}

pub struct InBand {
    connector: Option<Box<dyn Connector>>,
    link: Option<Link>,
    emulated: bool,
    boot_id: String,
}

impl InBand {
    /// Over a line that lasts as long as the node does.
    pub fn over(stream: impl Stream + 'static, emulated: bool) -> Self {
        Self { connector: None, link: Some(Link::new(stream)), emulated, boot_id: String::new() }
    }

    pub fn reconnecting(mut connector: impl Connector + 'static, emulated: bool) -> Result<Self> {
        let stream = connector.connect()?;
        Ok(Self { connector: Some(Box::new(connector)), ..Self::over(stream, emulated) })
    }

    /// What the mailbox holds, on the agent's word.
    pub async fn identity(&mut self) -> Result<Identity> {
        Identity::parse(&self.ask(Operation::Identity, &[], ANSWER_WITHIN).await?)
    }

    async fn ask(
        &mut self,
        operation: Operation,
        body: &[u8],
        within: Duration,
    ) -> Result<Vec<u8>> {
        let link = match (&mut self.link, &mut self.connector) {
            (Some(link), _) => link,
            (none, Some(connector)) => none.insert(Link::new(connector.connect()?)),
            (None, None) => unreachable!("only a line that can be opened again is closed"),
        };
        // Not a counter: a serial line may still hold an answer to an earlier process.
        let mut id = [0; 4];
        openssl::rand::rand_bytes(&mut id).explain_as(
            ErrorKind::Tool,
            "OpenSSL gives no random numbers",
            "",
        )?;
        let id = u32::from_le_bytes(id);
        let round_trip = async {
            link.discard();
            link.send(&message::request(operation, id, body)).await?;
            for _ in 0..MAX_STRAYS {
                let line = link.until(message::END, message::MAX_ESCAPED).await?;
                if let Some(answer) = message::answer(operation, id, &line) {
                    return Ok(answer);
                }
            }
            Err(std::io::Error::other("it sends only noise"))
        };
        let cause = match timeout(within, round_trip).await {
            Ok(Ok(answer)) => return answer,
            Ok(Err(error)) => format!("the line to the agent failed: {error}"),
            Err(_) => format!("the agent did not answer within {} s", within.as_secs()),
        };
        self.link.take_if(|_| self.connector.is_some());
        Err(Error::unreachable(cause, CURE))
    }
}

#[async_trait]
impl Hcm for InBand {
    async fn status(&mut self) -> Result<Status> {
        let state = match self.identity().await {
            Ok(Identity { key, .. }) => {
                // A new boot renews baselines, so only a key that is attested may announce one.
                self.boot_id = hex::encode(&openssl::sha::sha256(&key)[..16]);
                State::Ready { key }
            }
            Err(Error { cause, cure, .. }) => State::Failed { reason: cause, cure: Some(cure) },
        };
        let (boot_id, emulated) = (self.boot_id.clone(), self.emulated);
        Ok(Status { boot_id, state, transport: Transport::InBand, emulated, alerts: Vec::new() })
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        check_frame(frame)?;
        let body = self.ask(Operation::Exchange, frame, ANSWER_WITHIN).await?;
        let (smis_raised, frame) = message::exchanged(&body)?;
        Ok(Reply { frame: frame.to_vec(), smis_raised })
    }

    async fn reset(&mut self) -> Result<()> {
        let cause = "an in-band HCM cannot reset its node";
        Err(Error::unsupported(
            cause,
            "Power-cycle it by other means: its OS may only feign a reboot.",
        ))
    }

    async fn attest(&mut self, nonce: &Nonce) -> Result<Attestation> {
        let responses = self.ask(Operation::Quote, nonce, ATTEST_WITHIN).await?;
        let [public, quote, signature] = tpm::split_responses(&responses)?.map(<[u8]>::to_vec);
        let log = self.ask(Operation::Log, &[], ATTEST_WITHIN).await?;
        event_log::check_size(&log)?;
        Ok(Attestation { public, quote, signature, log })
    }
}
