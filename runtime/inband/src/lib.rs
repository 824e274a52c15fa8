//! Parses and verifies what an in-band agent says. The monitored OS can forge any of it.
//!
//! The firmware extends the Inspector's key into a PCR before any OS code runs. [`verify`] accepts a
//! key only if a fresh quote under the node's pinned [`AttestationKey`] proves that.

pub mod event_log;
mod key;
pub mod message;
pub mod tpm;

use event_log::{Digest, Event};
pub use key::AttestationKey;
use openssl::sha::sha256;
use rimm_error::{Error, Result};
use serde::{Deserialize, Serialize};
use tpm::Quote;

/// The PCR that holds the Inspector's key, in the SHA-256 bank.
pub const KEY_PCR: u32 = 6;
/// What precedes the key in its event.
pub const KEY_LABEL: &[u8] = b"rimm inspector 1";
/// The data of a separator, and of those that firmware records in its place after an error.
const SEPARATORS: [u32; 3] = [0, 1, u32::MAX];

const REFUSED: &str = "the node's attestation is refused";
const COMPROMISED: &str = "Treat the node as compromised: inspect it, then reset it.";
const USE_SHA256: &str = "In the firmware's setup, turn on the TPM's SHA-256 bank and the TCG 2 \
    (crypto-agile) log format, and reboot. If this boot was accepted before, treat the node as \
    compromised.";

pub type Nonce = [u8; 32];

/// A node's answer to a nonce, in the TPM's and the firmware's own formats.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attestation {
    /// The attestation key, as a `TPMT_PUBLIC`.
    #[serde(with = "hex")]
    pub public: Vec<u8>,
    /// A `TPMS_ATTEST`.
    #[serde(with = "hex")]
    pub quote: Vec<u8>,
    /// A `TPMT_SIGNATURE`.
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
    #[serde(with = "hex")]
    pub log: Vec<u8>,
}

fn refusal(why: &str, cure: &str) -> Error {
    Error::unattested(format!("{REFUSED}: {why}"), cure)
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(refusal(otherwise, COMPROMISED)) }
}

/// Succeeds only if this boot's firmware recorded `offered` as the Inspector's key.
/// Every error is of the kind `Unattested`.
pub fn verify(
    attestation: &Attestation,
    pinned: &AttestationKey,
    nonce: &Nonce,
    offered: &[u8],
) -> Result<()> {
    let Attestation { public, quote, signature, log } = attestation;
    let malformed = |error: Error| refusal(&error.cause, COMPROMISED);
    if public != pinned.public() {
        return Err(refusal(
            "its attestation key is not the pinned one",
            "Only if you replaced its TPM or board, run `rimm hcm pin NODE --replace`.",
        ));
    }
    require(pinned.signed(quote, signature), "the quote is not signed by the pinned key")?;
    let quote = Quote::parse(quote).map_err(malformed)?;
    require(quote.nonce == nonce, "the quote is stale: it does not answer this nonce")?;
    event_log::check_size(log).map_err(malformed)?;
    // Such a TPM cannot quote the right bank either, which would look like a forgery.
    if let Some(why) = event_log::lacks_sha256(log) {
        return Err(refusal(&format!("{why}, and SHA-256 is needed"), USE_SHA256));
    }
    require(quote.covers_only(KEY_PCR), "the quote is not of PCR 6 alone, in the SHA-256 bank")?;
    let events = event_log::events_of(log, KEY_PCR).map_err(malformed)?;
    require(
        quote.pcr_digest == sha256(&replay(&events)),
        "the event log does not match the quote",
    )?;
    judge(&events, offered)
}

fn replay(events: &[Event]) -> Digest {
    events.iter().fold([0; 32], |pcr, event| sha256(&[pcr, event.digest].concat()))
}

/// A quote covers digests only, so an event's type is never looked at, and its data counts only
/// if it has that digest.
fn judge(events: &[Event], offered: &[u8]) -> Result<()> {
    let separators = SEPARATORS.map(|value| sha256(&value.to_le_bytes()));
    let separator = events.iter().position(|event| separators.contains(&event.digest));
    let (before, after) = events.split_at(separator.unwrap_or(events.len()));
    require(!after.is_empty(), "the event log has no separator")?;
    // Otherwise a boot driver could add a key of its own, and the OS disguise the firmware's.
    let disclosed = before.iter().all(|event| sha256(event.data) == event.digest);
    require(disclosed, "an event before the separator does not have the data that was measured")?;
    let keys: Vec<_> = before.iter().filter_map(|e| e.data.strip_prefix(KEY_LABEL)).collect();
    let wanted = sha256(&[KEY_LABEL, offered].concat());
    match keys[..] {
        [key] if key == offered && !key.is_empty() => Ok(()),
        [_, _, ..] => require(false, "more than one key was recorded before the separator"),
        _ if after.iter().any(|event| event.digest == wanted) => {
            require(false, "the key in the mailbox was recorded after the separator")
        }
        [] | [[]] => Err(refusal(
            "the firmware recorded no key",
            "Flash an image from `rimm firmware build --in-band`, on a CPU with RDRAND.",
        )),
        [_] => require(false, "the key in the mailbox is not the one that the firmware recorded"),
    }
}
