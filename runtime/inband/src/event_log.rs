//! The firmware's event log, in the TCG PC Client profile's crypto-agile form.

use nom::bytes::complete::{tag, take};
use nom::combinator::{all_consuming, map_opt, map_parser, verify};
use nom::multi::{fold_many0, length_count, length_data, many1};
use nom::number::complete::{le_u16, le_u32};
use nom::{IResult, Parser};
use rimm_error::{Error, Result};
use rimm_wire::whole;

use crate::tpm::SHA256;

pub const MAX_SIZE: usize = 1 << 20;
const MAX_BANKS: u32 = 16;
const SHA1: u16 = 4;
/// What the first event of a crypto-agile log begins with.
const AGILE: &[u8] = b"Spec ID Event03\0";
/// The type of an event that is logged and not extended.
const NO_ACTION: u32 = 3;

pub type Digest = [u8; 32];

pub struct Event<'a> {
    /// In the SHA-256 bank.
    pub digest: Digest,
    pub data: &'a [u8],
}

fn bank_count(input: &[u8]) -> IResult<&[u8], u32> {
    verify(le_u32, |count| *count <= MAX_BANKS).parse(input)
}

/// The first event, which gives each bank's algorithm and the size of its digests.
fn banks(input: &[u8]) -> IResult<&[u8], Vec<(u16, u16)>> {
    let sizes = length_count(bank_count, (le_u16, le_u16));
    let specification = (tag(AGILE), take(8usize), sizes);
    let mut event = (take(28usize), map_parser(length_data(le_u32), specification));
    event.parse(input).map(|(rest, (_, (_, _, sizes)))| (rest, sizes))
}

/// One event, if it extends `pcr`.
fn event<'a>(
    input: &'a [u8],
    banks: &[(u16, u16)],
    pcr: u32,
) -> IResult<&'a [u8], Option<Event<'a>>> {
    let bank = map_opt(le_u16, |id| banks.iter().find(|(known, _)| *known == id));
    let digest = bank.flat_map(|&(id, size)| take(size).map(move |digest| (id, digest)));
    let fields = (le_u32, le_u32, length_count(bank_count, digest), length_data(le_u32));
    let mut event = map_opt(fields, |(index, kind, digests, data)| {
        if index != pcr || kind == NO_ACTION {
            return Some(None);
        }
        let (_, digest): (_, &[u8]) = digests.into_iter().find(|(id, _)| *id == SHA256)?;
        Some(Some(Event { digest: digest.try_into().ok()?, data }))
    });
    event.parse(input)
}

/// Whether all of `log` is in the form of TPM 1.2, where each event has one SHA-1 digest.
fn is_of_the_older_form(log: &[u8]) -> bool {
    let event = (take(8usize), take(20usize), length_data(le_u32));
    let parsed: IResult<_, Vec<(_, &[u8], &[u8])>> = all_consuming(many1(event)).parse(log);
    parsed.is_ok_and(|(_, events)| {
        let measures = events.iter().any(|(_, digest, _)| **digest != [0; 20]);
        measures && !events[0].2.starts_with(AGILE)
    })
}

/// Says what a log has instead, if it is sound and has no SHA-256 digests.
pub fn lacks_sha256(log: &[u8]) -> Option<&'static str> {
    const ONLY_SHA1: &str = "the event log has only SHA-1 digests";
    let Ok((_, banks)) = banks(log) else { return is_of_the_older_form(log).then_some(ONLY_SHA1) };
    match banks[..] {
        [] => None,
        [(SHA1, _)] => Some(ONLY_SHA1),
        _ if banks.iter().any(|(id, _)| *id == SHA256) => None,
        _ => Some("the event log has no SHA-256 digests"),
    }
}

pub fn check_size(log: &[u8]) -> Result<()> {
    if log.len() > MAX_SIZE {
        return Err(Error::limit("the event log is over the limit of 1 MiB", "Inspect the node."));
    }
    Ok(())
}

/// The events that the log says were extended into `pcr`, in order.
pub fn events_of(log: &[u8], pcr: u32) -> Result<Vec<Event<'_>>> {
    check_size(log)?;
    let events = |input| {
        let (input, banks) = banks(input)?;
        let keep = |mut kept: Vec<_>, event| {
            kept.extend(event);
            kept
        };
        fold_many0(|input| event(input, &banks, pcr), Vec::new, keep).parse(input)
    };
    whole("the event log", log, events)
}
