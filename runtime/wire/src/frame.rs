//! The header that every message starts with.

use nom::bytes::complete::{tag, take};
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser, combinator::map_opt, combinator::verify};
use rimm_error::{Error, Result};

use crate::whole;

pub const MAX_FRAME: usize = 65536;
pub const HEADER_SIZE: usize = 24;
pub const TAG_SIZE: usize = 16;
/// The flag of a Bin or Result whose plaintext ends in a signature.
pub const SIGNED: u8 = 1;
/// The only version of the wire format that this release speaks.
pub const VERSION: u16 = 2;

const MAGIC: &[u8] = b"RIMM";

/// The refusal of a firmware that speaks `version`, which is not ours.
pub fn other_version(version: u16) -> Error {
    Error::unsupported(
        format!("the firmware speaks wire version {version}, and this release speaks {VERSION}"),
        "Rebuild it with `rimm firmware build` (for a board, `rimm firmware package`), and boot \
         the node with the new image.",
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Knock = 1,
    Challenge,
    Hello,
    Welcome,
    Bin,
    Result,
    Refused,
    /// The sealed answer to a Bin that the rate limit held back.
    Throttled,
    /// A piece of a frame that is too long for the mailbox.
    Part,
    /// Asks for the next Part.
    More,
}

impl Kind {
    fn from_code(code: u8) -> Option<Self> {
        use Kind::*;
        [Knock, Challenge, Hello, Welcome, Bin, Result, Refused, Throttled, Part, More]
            .into_iter()
            .find(|kind| *kind as u8 == code)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub flags: u8,
    pub length: u32,
    pub channel: u32,
    pub counter: u64,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        [
            MAGIC,
            &VERSION.to_le_bytes(),
            &[self.kind as u8, self.flags],
            &self.length.to_le_bytes(),
            &self.channel.to_le_bytes(),
            &self.counter.to_le_bytes(),
        ]
        .concat()
    }

    /// A whole frame of one of the kinds that belong to no channel.
    pub fn frame(kind: Kind, body: &[u8]) -> Vec<u8> {
        let header = Self { kind, flags: 0, length: body.len() as u32, channel: 0, counter: 0 };
        [&header.encode(), body].concat()
    }

    /// Splits a frame into its header and body.
    pub fn parse(bytes: &[u8]) -> Result<(Self, &[u8])> {
        match (tag::<_, _, ()>(MAGIC), le_u16).parse(bytes) {
            Ok((_, (_, version))) if version != VERSION => Err(other_version(version)),
            _ => whole("the frame", bytes, frame),
        }
    }
}

fn frame(input: &[u8]) -> IResult<&[u8], (Header, &[u8])> {
    let (input, (_, _, kind, flags, length, channel, counter)) = (
        tag(MAGIC),
        le_u16,
        map_opt(le_u8, Kind::from_code),
        le_u8,
        verify(le_u32, |length| *length as usize <= MAX_FRAME - HEADER_SIZE),
        le_u32,
        le_u64,
    )
        .parse(input)?;
    let (input, body) = take(length)(input)?;
    Ok((input, (Header { kind, flags, length, channel, counter }, body)))
}

/// The body of a Refused frame. Nothing authenticates it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Refusal(u32);

impl Refusal {
    pub const RATE_LIMIT: Self = Self(9);
    pub const REVOKED: Self = Self(10);

    pub fn parse(body: &[u8]) -> Self {
        Self(body.try_into().map_or(0, u32::from_le_bytes))
    }

    pub fn describe(self) -> &'static str {
        match self.0 {
            1 => "malformed message",
            2 => "another version of the wire format",
            3 => "unknown channel",
            4 => "replay",
            5 => "bad seal",
            6 => "the certificate is not from the firmware's root key",
            7 => "bad signature",
            8 => "stale challenge",
            9 => "rate limit",
            10 => "this BEM key is revoked, as the root has certified a newer one",
            _ => "no known reason",
        }
    }
}
