//! Hello and Welcome, and what the Inspector says of itself.

use nom::bytes::complete::take;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser, combinator::cond, combinator::map_opt, multi::count};
use rimm_error::Result;
use serde::Serialize;

use crate::board::board;
use crate::{Board, Layout, whole};

pub const KEY_SIZE: usize = 65;
pub const SIGNATURE_SIZE: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hello {
    pub challenge: Vec<u8>,
    pub nonce: Vec<u8>,
    pub ephemeral: Vec<u8>,
    pub bem_key: Vec<u8>,
    pub serial: u64,
    pub certificate: Vec<u8>,
    pub signature: Vec<u8>,
}

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        [
            &self.challenge[..],
            &self.nonce,
            &self.ephemeral,
            &self.bem_key,
            &self.serial.to_le_bytes(),
            &self.certificate,
            &self.signature,
        ]
        .concat()
    }

    pub fn parse(body: &[u8]) -> Result<Self> {
        let (key, signature) = (|| bytes(KEY_SIZE), || bytes(SIGNATURE_SIZE));
        let parser = (bytes(32), bytes(32), key(), key(), le_u64, signature(), signature());
        let (challenge, nonce, ephemeral, bem_key, serial, certificate, signature) =
            whole("the Hello", body, parser)?;
        Ok(Self { challenge, nonce, ephemeral, bem_key, serial, certificate, signature })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Welcome {
    pub ephemeral: Vec<u8>,
    pub info: Info,
    pub signature: Vec<u8>,
}

impl Welcome {
    pub fn parse(body: &[u8]) -> Result<Self> {
        let (ephemeral, info, signature) =
            whole("the Welcome", body, (bytes(KEY_SIZE), info, bytes(SIGNATURE_SIZE)))?;
        Ok(Self { ephemeral, info, signature })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Smm,
    Hosted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Info {
    pub platform: Platform,
    pub cpus: u16,
    pub features: u32,
    pub reveals: u32,
    pub max_task_bytes: u32,
    pub max_bin_us: u32,
    pub max_bins_per_minute: u32,
    /// How many Hellos the rate limit refused since the Welcome before this one.
    #[serde(skip)]
    pub throttled_hellos: u32,
    pub primitives: Vec<Primitive>,
    /// None in a Welcome, as stored evidence may hold one, that says nothing of its board.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub board: Option<Board>,
}

impl Info {
    /// The longest frame that passes the mailbox in one piece.
    pub fn window(&self) -> usize {
        self.board.map_or(Layout::FULL, |board| board.layout()).window
    }
}

impl Info {
    /// Whether the Inspector gives keyed tags, in a Bin that is not signed.
    pub fn offers_tags(&self) -> bool {
        self.features & 16 != 0
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Primitive {
    pub name: String,
    pub version: [u16; 3],
    pub abi: u64,
}

pub(crate) fn bytes(length: usize) -> impl Fn(&[u8]) -> IResult<&[u8], Vec<u8>> {
    move |input| take(length).map(<[u8]>::to_vec).parse(input)
}

fn info(input: &[u8]) -> IResult<&[u8], Info> {
    let platform = map_opt(le_u8, |code| match code {
        1 => Some(Platform::Smm),
        2 => Some(Platform::Hosted),
        _ => None,
    });
    let (input, (platform, _, cpus, features, reveals)) =
        (platform, le_u8, le_u16, le_u32, le_u32).parse(input)?;
    let (input, (max_task_bytes, max_bin_us, max_bins_per_minute, listed, throttled_hellos)) =
        (le_u32, le_u32, le_u32, le_u16, le_u32).parse(input)?;
    let (input, board_length) = le_u16(input)?;
    let (input, primitives) = count(primitive, listed.into()).parse(input)?;
    let (input, board) = cond(board_length > 0, take(board_length).and_then(board)).parse(input)?;
    let info = Info {
        platform,
        cpus,
        features,
        reveals,
        max_task_bytes,
        max_bin_us,
        max_bins_per_minute,
        throttled_hellos,
        primitives,
        board,
    };
    Ok((input, info))
}

fn primitive(input: &[u8]) -> IResult<&[u8], Primitive> {
    let (input, (abi, major, minor, patch, _, name)) =
        (le_u64, le_u16, le_u16, le_u16, le_u16, take(64usize)).parse(input)?;
    let name = String::from_utf8_lossy(name).trim_end_matches('\0').to_owned();
    Ok((input, Primitive { name, version: [major, minor, patch], abi }))
}
