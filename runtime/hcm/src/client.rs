//! The BEM's end of the socket protocol.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use rimm_error::{Error, ErrorKind, Explain, RemoteError, Result};
use rimm_inband::{Attestation, Nonce};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::protocol::{Answer, Greeting, Link, Stream, VERSION};
use crate::{ATTESTATION_KEY, Hcm, Reply, Status, check_frame, socket};

const CURE: &str = "Check that the node's HCM is running: `rimm doctor --node DIR`.";
const ANSWER_LIMIT: usize = 80 << 20;
const ANSWER_WITHIN: Duration = Duration::from_secs(90);
const BOOT_WITHIN: Duration = Duration::from_secs(900);
const DEFAULT_CLAIM_TIMEOUT_S: u64 = 120;

/// Takes ownership of the node whose folder is `node_dir`, waiting for another owner to finish.
pub async fn connect(node_dir: &Path) -> Result<Box<dyn Hcm>> {
    let mut client = Client::open(node_dir).await?;
    client.claim(Client::claim_timeout()).await?;
    Ok(Box::new(client))
}

/// A connection to an HCM. It may `exchange` and `reset` once it has claimed the node.
pub struct Client {
    link: Link,
    last_id: u64,
    attestation_key: Option<PathBuf>,
}

impl Client {
    /// Connects to the HCM of a node's folder, without claiming the node.
    pub async fn open(node_dir: &Path) -> Result<Self> {
        let stream = socket::connect(node_dir, socket::HCM).await.explain_as(
            ErrorKind::Unreachable,
            format!("no node is running in {}", node_dir.display()),
            "Start one with `rimm lab up DIR --kernel IMAGE`, `rimm hcm attach DIR` or \
             `rimm hcm connect DIR HOST:PORT`.",
        )?;
        Ok(Self::over(stream).await?.with_attestation_key(Some(node_dir.join(ATTESTATION_KEY))))
    }

    /// Names the file that pins the node's attestation key. None leaves that as it is.
    pub fn with_attestation_key(self, path: Option<PathBuf>) -> Self {
        Self { attestation_key: path.or(self.attestation_key), ..self }
    }

    /// Speaks the protocol over any stream.
    pub async fn over(stream: impl Stream + 'static) -> Result<Self> {
        Self::greeted(stream, CURE).await
    }

    /// The same, with the `cure` for a stream that brings no greeting.
    pub(crate) async fn greeted(stream: impl Stream + 'static, cure: &str) -> Result<Self> {
        let mut link = Link::new(stream);
        let line = timeout(ANSWER_WITHIN, link.until(b'\n', 4096))
            .await
            .explain_as(ErrorKind::Unreachable, "the HCM sent no greeting", cure)?
            .explain_as(ErrorKind::Unreachable, "the HCM sent no greeting", cure)?;
        if let Ok(Answer::<RemoteError> { error: Some(error), .. }) = serde_json::from_slice(&line)
        {
            return Err(error.or_kind(ErrorKind::Unreachable));
        }
        let greeting: Greeting = serde_json::from_slice(&line).explain_as(
            ErrorKind::Unsupported,
            "the other end is not an HCM",
            cure,
        )?;
        if greeting.rimm_hcm != VERSION {
            return Err(Error::unsupported(
                format!("the HCM speaks protocol {}, and this is {VERSION}", greeting.rimm_hcm),
                "Run the same release of rimmkit at both ends.",
            ));
        }
        Ok(Self { link, last_id: 0, attestation_key: None })
    }

    /// How long to wait for a node that has another owner: `RIMM_NODE_WAIT` seconds, or 120.
    pub fn claim_timeout() -> Duration {
        let seconds = std::env::var("RIMM_NODE_WAIT").ok().and_then(|s| s.trim().parse().ok());
        Duration::from_secs(seconds.unwrap_or(DEFAULT_CLAIM_TIMEOUT_S).min(86_400))
    }

    /// Owns the node until this connection closes.
    pub async fn claim(&mut self, wait: Duration) -> Result<()> {
        let request = |wait: Duration| json!({"op": "claim", "wait_ms": wait.as_millis() as u64});
        let brief = wait.min(Duration::from_secs(2));
        let mut claimed = self.call::<Value>(request(brief), ANSWER_WITHIN).await;
        if wait > brief && claimed.as_ref().is_err_and(|error| error.kind == ErrorKind::Busy) {
            tracing::info!("the node has another owner: waiting up to {} s", wait.as_secs());
            claimed = self.call(request(wait - brief), wait + ANSWER_WITHIN).await;
        }
        claimed.map(drop)
    }

    /// Sends one request, a JSON object, and waits for its answer.
    pub async fn call<T: DeserializeOwned>(
        &mut self,
        mut request: Value,
        within: Duration,
    ) -> Result<T> {
        self.last_id += 1;
        request["id"] = self.last_id.into();
        // An HCM need not give its errors a kind. Another owner is the one reason to refuse a claim.
        let usual = if request["op"] == "claim" { ErrorKind::Busy } else { ErrorKind::Unreachable };
        let round_trip = async {
            self.link.send_json(&request).await?;
            loop {
                let line = self.link.until(b'\n', ANSWER_LIMIT).await?;
                let answer: Answer<RemoteError> = serde_json::from_slice(&line)?;
                // An answer with an older id is owed to a call that was cancelled.
                if answer.id == self.last_id {
                    return std::io::Result::Ok(answer);
                }
            }
        };
        let answer = timeout(within, round_trip)
            .await
            .map_err(|_| {
                Error::unreachable(format!("the HCM was silent for {} s", within.as_secs()), CURE)
            })?
            .explain_as(ErrorKind::Unreachable, "lost the connection to the HCM", CURE)?;
        match answer.error {
            Some(error) => Err(error.or_kind(usual)),
            None => serde_json::from_value(answer.ok).explain_as(
                ErrorKind::Unsupported,
                "the HCM's answer is wrong",
                CURE,
            ),
        }
    }
}

#[async_trait]
impl Hcm for Client {
    async fn status(&mut self) -> Result<Status> {
        self.call(json!({"op": "status"}), ANSWER_WITHIN).await
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        check_frame(frame)?;
        self.call(
            json!({"op": "exchange", "frame": rimm_wire::hex_text::encode(frame)}),
            ANSWER_WITHIN,
        )
        .await
    }

    async fn reset(&mut self) -> Result<()> {
        self.call::<Value>(json!({"op": "reset"}), BOOT_WITHIN).await.map(drop)
    }

    async fn attest(&mut self, nonce: &Nonce) -> Result<Attestation> {
        self.call(json!({"op": "attest", "nonce": hex::encode(nonce)}), ANSWER_WITHIN).await
    }

    fn attestation_key(&self) -> Option<&Path> {
        self.attestation_key.as_deref()
    }
}
