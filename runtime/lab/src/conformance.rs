//! Tests a running HCM against the rules that every HCM must keep.
//!
//! It sends one malformed frame, which the node's next scan reports as a rejected message.

use std::time::Duration;

use rimm_bem::{Keys, Link, LinkOptions};
use rimm_error::{Error, Result};
use rimm_hcm::{Client, Hcm, State};
use rimm_wire::{Bin, HEADER_SIZE, Header, Kind};
use serde::Serialize;
use serde_json::{Value, json};

const SOON: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub rule: &'static str,
    /// Why it does not hold.
    pub failure: Option<String>,
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::unsupported(otherwise, "")) }
}

async fn key(hcm: &mut Client) -> Result<Vec<u8>> {
    match hcm.status().await?.state {
        State::Ready { key } => Ok(key),
        state => Err(Error::unreachable(format!("the node is not ready: {state:?}"), "")),
    }
}

/// Sends `frame`, expects an answer of `kind`, and gives the count of SMIs.
async fn answered(hcm: &mut Client, frame: &[u8], kind: Kind) -> Result<u64> {
    let reply = hcm.exchange(frame).await?;
    let found = Header::parse(&reply.frame)?.0.kind;
    require(found == kind, &format!("the answer is a {found:?}, not a {kind:?}"))?;
    Ok(reply.smis_raised)
}

async fn knock(hcm: &mut Client) -> Result<u64> {
    answered(hcm, &Header::frame(Kind::Knock, &[]), Kind::Challenge).await
}

async fn counts(hcm: &mut Client) -> Result<()> {
    let (status, first) = (hcm.status().await?, knock(hcm).await?);
    require(hcm.status().await? == status, "the status changed")?;
    require(knock(hcm).await? == first + 1, "the count did not rise by one")
}

/// `window` is the longest frame that the Inspector says its mailbox holds.
async fn sizes(hcm: &mut Client, window: usize) -> Result<()> {
    let largest = Header::frame(Kind::Bin, &vec![0; window - HEADER_SIZE]);
    let before = answered(hcm, &largest, Kind::Refused).await?;
    let too_large = json!({"op": "exchange", "frame": "00".repeat(window + 1)});
    require(hcm.call::<Value>(too_large, SOON).await.is_err(), "a larger frame was accepted")?;
    require(knock(hcm).await? == before + 1, "a larger frame raised an SMI")
}

async fn recovers(hcm: &mut Client) -> Result<()> {
    let unknown = hcm.call::<Value>(json!({"op": "no such operation"}), SOON).await;
    require(unknown.is_err(), "an unknown operation succeeded")?;
    // Sent, and abandoned before its answer.
    let _ = hcm.call::<Value>(json!({"op": "status"}), Duration::ZERO).await;
    knock(hcm).await.map(drop)
}

async fn one_owner(other: &mut Client, reset: bool) -> Result<()> {
    key(other).await?;
    require(knock(other).await.is_err(), "a connection with no claim raised an SMI")?;
    if reset {
        require(other.reset().await.is_err(), "a connection with no claim reset the node")?;
    }
    require(other.claim(Duration::from_millis(50)).await.is_err(), "two connections own the node")
}

async fn window(mut hcm: Client, keys: &Keys) -> Result<usize> {
    hcm.claim(Client::claim_timeout()).await?;
    Ok(Link::connect(Box::new(hcm), keys, LinkOptions::default()).await?.info.window())
}

async fn sealed(mut hcm: Client, keys: &Keys) -> Result<()> {
    hcm.claim(SOON).await?;
    let mut link = Link::connect(Box::new(hcm), keys, LinkOptions::default()).await?;
    let bin = Bin { budget_us: link.info.max_bin_us, ..Bin::default() };
    let knock = Header::frame(Kind::Knock, &[]);
    let seen = link.run(&bin).await?.smis;
    let raised = link.into_hcm().exchange(&knock).await?.smis_raised - 1;
    require(seen == raised, &format!("the Inspector saw {seen} SMIs, and the HCM raised {raised}"))
}

async fn resets(mut hcm: Client) -> Result<()> {
    hcm.claim(SOON).await?;
    let (boot, old) = (hcm.status().await?.boot_id, key(&mut hcm).await?);
    hcm.reset().await?;
    require(hcm.status().await?.boot_id != boot, "the boot id is the same")?;
    require(key(&mut hcm).await? != old, "the key is the same")?;
    require(knock(&mut hcm).await? == 1, "the count did not start again")
}

/// Tries each rule on the HCM that `open` connects to. With `reset`, that reboots the node.
pub async fn check(
    open: impl AsyncFn() -> Result<Client>,
    keys: &Keys,
    reset: bool,
) -> Result<Vec<Verdict>> {
    let mut verdicts = Vec::new();
    let mut note = |rule, outcome: Result<()>| {
        verdicts.push(Verdict { rule, failure: outcome.err().map(|error| error.cause) });
    };
    // If the handshake fails, a later rule says so.
    let window = window(open().await?, keys).await.unwrap_or(rimm_wire::MAX_FRAME);
    let (mut owner, mut other) = (open().await?, open().await?);
    owner.claim(Client::claim_timeout()).await?;
    let pinned = key(&mut owner).await;
    note(
        "status gives a pinned key",
        pinned.and_then(|key| require(key.len() == 65, "it is not 65 bytes")),
    );
    note("an exchange raises one SMI, and status none", counts(&mut owner).await);
    note("frames that fill the mailbox pass, and no larger", sizes(&mut owner, window).await);
    note("a bad or abandoned request does not spoil the next", recovers(&mut owner).await);
    note("one connection owns the node", one_owner(&mut other, reset).await);
    drop(owner);
    note("a closed connection gives up its claim", other.claim(SOON).await);
    drop(other);
    note("the key and the count are the Inspector's", sealed(open().await?, keys).await);
    if reset {
        note("a reset brings a new boot, key and count", resets(open().await?).await);
    }
    Ok(verdicts)
}
