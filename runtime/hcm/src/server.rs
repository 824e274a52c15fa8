//! The HCM's end of the socket protocol.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_inband::{Attestation, Nonce};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::protocol::{Answer, CURE, Greeting, Link, Stream, VERSION, unknown};
use crate::{Client, Hcm, Reply, Status, check_frame};

const REQUEST_LIMIT: usize = 1 << 20;

/// What one connection talks to. Dropping it gives up its claim.
#[async_trait]
pub trait Service: Hcm {
    /// Becomes the node's one owner, waiting up to `wait` for another to finish.
    async fn claim(&mut self, wait: Duration) -> Result<()>;

    /// An operation of this transport's own. It is cancelled if the client goes away.
    async fn other(&mut self, op: &str, _request: Value) -> Result<Value> {
        Err(unknown(op))
    }
}

/// Reads a request's members into `T`.
pub fn arguments<T: DeserializeOwned>(request: Value) -> Result<T> {
    serde_json::from_value(request).explain_as(ErrorKind::Invalid, "the request is malformed", CURE)
}

/// The right to raise a node's SMIs, and to reset it. Claimants get it in the order they asked.
#[derive(Clone, Default)]
pub struct Ownership(Arc<Mutex<()>>);

pub type OwnerGuard = OwnedMutexGuard<()>;

impl Ownership {
    pub async fn take(&self, wait: Duration) -> Result<OwnerGuard> {
        tokio::time::timeout(wait, self.0.clone().lock_owned()).await.map_err(|_| {
            Error::busy(
                "the node has another owner: a scan or a daemon is measuring it",
                "Let that finish or stop it. RIMM_NODE_WAIT sets the seconds to wait.",
            )
        })
    }
}

/// Answers one client until it goes away.
pub async fn serve(stream: impl Stream + 'static, mut service: impl Service) {
    let mut link = Link::new(stream);
    let mut claimed = false;
    let mut sent = link.send_json(&Greeting { rimm_hcm: VERSION }).await;
    while sent.is_ok() {
        let Ok(line) = link.until(b'\n', REQUEST_LIMIT).await else { return };
        if line.trim_ascii().is_empty() {
            continue;
        }
        let request = serde_json::from_slice::<Value>(&line);
        let id = request.as_ref().map_or(Value::Null, |request| request["id"].clone());
        let outcome = match request.explain_as(ErrorKind::Invalid, "the request is not JSON", CURE)
        {
            Ok(request) => answer(&mut link, &mut service, &mut claimed, request).await,
            Err(error) => Err(error),
        };
        let answer = match outcome {
            Ok(ok) => Answer { id, ok, error: None },
            Err(error) => Answer { id, ok: Value::Null, error: Some(error) },
        };
        sent = link.send_json(&answer).await;
    }
}

async fn answer(
    link: &mut Link,
    service: &mut impl Service,
    claimed: &mut bool,
    request: Value,
) -> Result<Value> {
    let gone = async {
        link.closed(REQUEST_LIMIT).await;
        Err(Error::unreachable("the client went away", ""))
    };
    let op = request["op"].as_str().unwrap_or_default().to_owned();
    match op.as_str() {
        "status" => Ok(json!(service.status().await?)),
        "attest" => {
            let text: String = arguments(request["nonce"].clone())?;
            let nonce = hex::FromHex::from_hex(text).explain_as(
                ErrorKind::Invalid,
                "the nonce is not 32 bytes",
                CURE,
            )?;
            Ok(json!(service.attest(&nonce).await?))
        }
        "claim" => {
            let wait = Duration::from_millis(request["wait_ms"].as_u64().unwrap_or(0));
            if !*claimed {
                tokio::select! { biased; owner = service.claim(wait) => owner, gone = gone => gone.map(drop) }?;
                *claimed = true;
            }
            Ok(json!({}))
        }
        "exchange" | "reset" if !*claimed => {
            Err(Error::denied("this connection does not own the node", "Send `claim` first."))
        }
        "reset" => service.reset().await.map(|()| json!({})),
        // Never cancelled: the next owner must not write the mailbox under a running SMI.
        "exchange" => {
            let text: String = arguments(request["frame"].clone())?;
            let frame = rimm_wire::hex_text::decode(&text).explain_as(
                ErrorKind::Invalid,
                "the frame is not hex",
                CURE,
            )?;
            check_frame(&frame)?;
            Ok(json!(service.exchange(&frame).await?))
        }
        _ => {
            tokio::select! { biased; done = service.other(&op, request) => done, gone = gone => gone }
        }
    }
}

/// A relay: each connection has its own connection to the HCM behind it.
#[async_trait]
impl Service for Client {
    async fn claim(&mut self, wait: Duration) -> Result<()> {
        Client::claim(self, wait).await
    }
}

/// Serves any transport to many connections, one owner at a time.
pub struct Shared {
    hcm: Arc<Mutex<Box<dyn Hcm>>>,
    ownership: Ownership,
    owner: Option<OwnerGuard>,
}

impl Shared {
    pub fn new(hcm: Box<dyn Hcm>) -> Self {
        Self { hcm: Arc::new(Mutex::new(hcm)), ownership: Ownership::default(), owner: None }
    }

    /// The service for one more connection.
    pub fn share(&self) -> Self {
        Self { hcm: self.hcm.clone(), ownership: self.ownership.clone(), owner: None }
    }
}

#[async_trait]
impl Hcm for Shared {
    async fn status(&mut self) -> Result<Status> {
        self.hcm.lock().await.status().await
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        self.hcm.lock().await.exchange(frame).await
    }

    async fn reset(&mut self) -> Result<()> {
        self.hcm.lock().await.reset().await
    }

    async fn attest(&mut self, nonce: &Nonce) -> Result<Attestation> {
        self.hcm.lock().await.attest(nonce).await
    }
}

#[async_trait]
impl Service for Shared {
    async fn claim(&mut self, wait: Duration) -> Result<()> {
        self.owner = Some(self.ownership.take(wait).await?);
        Ok(())
    }
}
