//! The structures of the TPM 2.0 specification, part 2, that a quote involves. They are big-endian.

use nom::bytes::complete::take;
use nom::combinator::{rest, verify};
use nom::multi::{length_count, length_data};
use nom::number::complete::{be_u8, be_u16, be_u32};
use nom::{IResult, Parser};
use rimm_error::{Error, Result};
use rimm_wire::whole;

pub const SHA256: u16 = 0x0b;
const NULL: u16 = 0x10;
const ECDSA: u16 = 0x18;
const ECC: u16 = 0x23;
const P256: u16 = 3;

/// A restricted key signs data that starts with this only if the TPM made that data.
const GENERATED: u32 = 0xff54_4347;
const ATTEST_QUOTE: u16 = 0x8018;
/// The clock, the counts of resets and restarts, and the TPM's firmware version.
const CLOCK_AND_VERSION: usize = 25;

const FIXED_TPM: u32 = 1 << 1;
const FIXED_PARENT: u32 = 1 << 4;
const MADE_INSIDE: u32 = 1 << 5;
const RESTRICTED: u32 = 1 << 16;
const DECRYPT: u32 = 1 << 17;
const SIGN: u32 = 1 << 18;

fn sized(input: &[u8]) -> IResult<&[u8], &[u8]> {
    length_data(be_u16).parse(input)
}

fn exactly(wanted: u16) -> impl Fn(&[u8]) -> IResult<&[u8], u16> {
    move |input| verify(be_u16, |found| *found == wanted).parse(input)
}

/// The `TPMT_PUBLIC` of a key for ECDSA on P-256 over SHA-256.
pub struct Public<'a> {
    attributes: u32,
    pub x: &'a [u8],
    pub y: &'a [u8],
}

impl<'a> Public<'a> {
    pub fn parse(input: &'a [u8]) -> Result<Self> {
        let head = (exactly(ECC), exactly(SHA256));
        let scheme = (exactly(NULL), exactly(ECDSA), exactly(SHA256), exactly(P256), exactly(NULL));
        let (_, attributes, _policy, _, x, y) =
            whole("the attestation key", input, (head, be_u32, sized, scheme, sized, sized))?;
        Ok(Self { attributes, x, y })
    }

    /// Whether the key cannot leave its TPM, and signs nothing that only looks like a quote.
    pub fn is_restricted_signer(&self) -> bool {
        let needed = FIXED_TPM | FIXED_PARENT | MADE_INSIDE | RESTRICTED | SIGN;
        self.attributes & (needed | DECRYPT) == needed
    }
}

/// `r` and `s` of a `TPMT_SIGNATURE` by such a key.
pub fn signature(input: &[u8]) -> Result<(&[u8], &[u8])> {
    let parser = (exactly(ECDSA), exactly(SHA256), sized, sized);
    whole("the quote's signature", input, parser).map(|(_, _, r, s)| (r, s))
}

/// A `TPMS_ATTEST` that the TPM made, and that is a quote.
pub struct Quote<'a> {
    pub nonce: &'a [u8],
    /// Each bank's algorithm, and a bitmap of its PCRs.
    selection: Vec<(u16, &'a [u8])>,
    pub pcr_digest: &'a [u8],
}

impl<'a> Quote<'a> {
    pub fn parse(input: &'a [u8]) -> Result<Self> {
        let head = (verify(be_u32, |magic| *magic == GENERATED), exactly(ATTEST_QUOTE), sized);
        let selection = length_count(be_u32, (be_u16, length_data(be_u8)));
        let (_, nonce, _, selection, pcr_digest) =
            whole("the quote", input, (head, sized, take(CLOCK_AND_VERSION), selection, sized))?;
        Ok(Self { nonce, selection, pcr_digest })
    }

    /// Any other PCR would do for an attacker, as some can be reset.
    pub fn covers_only(&self, pcr: u32) -> bool {
        let [(SHA256, bitmap)] = self.selection[..] else { return false };
        let chosen = |n: &usize| bitmap[n / 8] >> (n % 8) & 1 == 1;
        (0..8 * bitmap.len()).filter(chosen).eq([pcr as usize])
    }
}

/// Takes one response from the front of `input`, and gives what follows its header.
fn response<'a>(command: &str, input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let cure = "Check that the node has a TPM 2.0 with P-256, whose endorsement hierarchy is \
                enabled and has no password.";
    let header: IResult<_, _> = (be_u16, be_u32, be_u32).parse(*input);
    let parts = header.ok().and_then(|(rest, (_, size, code))| {
        Some((code, rest.split_at_checked((size as usize).checked_sub(10)?)?))
    });
    match parts {
        Some((0, (body, rest))) => {
            *input = rest;
            Ok(body)
        }
        Some((code, _)) => Err(Error::tool(format!("the TPM refused {command}: {code:#x}"), cure)),
        None => Err(Error::damaged(format!("the TPM's response to {command} is cut short"), cure)),
    }
}

/// The public key, the quote and its signature, from the responses to `TPM2_CreatePrimary` and
/// `TPM2_Quote`.
pub fn split_responses(mut input: &[u8]) -> Result<[&[u8]; 3]> {
    let what = "the TPM's response";
    let created = response("TPM2_CreatePrimary", &mut input)?;
    let (_handle, _size, public, _) = whole(what, created, (be_u32, be_u32, sized, rest))?;
    let quoted = response("TPM2_Quote", &mut input)?;
    let (parameters, _sessions) = whole(what, quoted, (length_data(be_u32), rest))?;
    let (quote, signature) = whole(what, parameters, (sized, rest))?;
    Ok([public, quote, signature])
}
