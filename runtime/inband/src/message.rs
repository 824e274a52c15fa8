//! The agent's protocol. See `docs/reference/hcm.md`.
//!
//! Messages are framed as in SLIP, so that either end finds the next one after noise or a reboot.

use nom::bytes::complete::take;
use nom::combinator::{rest, verify};
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};
use nom::{IResult, Parser};
use rimm_error::{Error, Result};
use rimm_wire::{KEY_SIZE, MAX_FRAME, VERSION, other_version, whole};

use crate::event_log;

/// The byte before and after each message.
pub const END: u8 = 0xc0;
const ESCAPE: u8 = 0xdb;
const ESCAPED_END: u8 = 0xdc;
const ESCAPED_ESCAPE: u8 = 0xdd;
const ANSWER: u8 = 0x80;

/// The most bytes between two `END`s.
pub const MAX_ESCAPED: usize = 2 * (event_log::MAX_SIZE + 7);

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Identity = 1,
    Exchange,
    Quote,
    Log,
}

pub fn request(operation: Operation, id: u32, body: &[u8]) -> Vec<u8> {
    let mut line = vec![END];
    for &byte in [operation as u8].iter().chain(&id.to_le_bytes()).chain(body) {
        match byte {
            END => line.extend([ESCAPE, ESCAPED_END]),
            ESCAPE => line.extend([ESCAPE, ESCAPED_ESCAPE]),
            _ => line.push(byte),
        }
    }
    line.push(END);
    line
}

fn unescaped(line: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut plain) = (line.iter(), Vec::with_capacity(line.len()));
    while let Some(&byte) = bytes.next() {
        plain.push(match byte {
            ESCAPE => match *bytes.next()? {
                ESCAPED_END => END,
                ESCAPED_ESCAPE => ESCAPE,
                _ => return None,
            },
            _ => byte,
        });
    }
    Some(plain)
}

/// The body or the failure in `line`, the bytes between two `END`s, if it answers that request.
pub fn answer(operation: Operation, id: u32, line: &[u8]) -> Option<Result<Vec<u8>>> {
    let plain = unescaped(line)?;
    let head: IResult<_, _> = (le_u8, le_u32, le_u8, le_u8).parse(plain.as_slice());
    let (body, (kind, answered, outcome, errno)) = head.ok()?;
    (kind == operation as u8 | ANSWER && answered == id).then(|| match outcome {
        0 => Ok(body.to_vec()),
        _ => Err(failure(outcome, errno)),
    })
}

/// The agent sends only numbers, so that no text of its own reaches a terminal or an alert.
fn failure(outcome: u8, errno: u8) -> Error {
    const PRIVILEGE: &str = "Run it as root, on a kernel with /dev/mem and ioperm. Kernel lockdown \
                             forbids both, and is unsupported.";
    let (cause, cure) = match outcome {
        2 => (
            "the agent finds no ACPI table for the mailbox",
            "Run it as root, on firmware from `rimm firmware build --in-band`.",
        ),
        3 => ("the agent cannot map the mailbox from /dev/mem", PRIVILEGE),
        4 => ("the agent cannot use the SMI command port", PRIVILEGE),
        5 => ("the Inspector did not answer the agent's SMI", "Inspect the node, then reset it."),
        6 => (
            "the agent cannot use /dev/tpmrm0",
            "Run it as root, with the TPM enabled and its driver loaded.",
        ),
        7 => (
            "the agent cannot read the firmware's event log",
            "Run it as root, with securityfs mounted on /sys/kernel/security.",
        ),
        _ => ("the agent does not know the request", "Use the same release at both ends."),
    };
    match (outcome, errno) {
        (3 | 4 | 6 | 7, 1..) => {
            let reason = std::io::Error::from_raw_os_error(errno.into());
            Error::unmeasured(format!("{cause}: {reason}"), cure)
        }
        _ => Error::unmeasured(cause, cure),
    }
}

/// What the mailbox holds where the Inspector published its identity.
pub struct Identity {
    /// The mailbox's physical address.
    pub address: u64,
    pub key: Vec<u8>,
}

impl Identity {
    /// Fails unless the Inspector says that it works.
    pub fn parse(body: &[u8]) -> Result<Self> {
        let fields = (le_u64, take(4usize), le_u16, le_u16, take(KEY_SIZE));
        let (address, magic, version, state, key) = whole("the agent's answer", body, fields)?;
        let (cause, cure) = match (magic, version, state) {
            (b"RIMI", VERSION, 2) => return Ok(Self { address, key: key.to_vec() }),
            (b"RIMI", VERSION, 1) => (
                "the firmware could not record the Inspector's key in a TPM",
                "Enable the TPM 2.0 in the firmware's setup, and reboot.",
            ),
            (b"RIMI", VERSION, 4) => (
                "the CPU has no RDSEED or RDRAND, so the Inspector will not work",
                "Use another CPU.",
            ),
            (b"RIMI", ..) if version != VERSION => return Err(other_version(version)),
            _ => (
                "the Inspector's identity in the mailbox is missing or overwritten",
                "Inspect the node, then reset it.",
            ),
        };
        Err(Error::unmeasured(cause, cure))
    }
}

/// The agent's count of SMIs, and the answering frame.
pub fn exchanged(body: &[u8]) -> Result<(u64, &[u8])> {
    let frame = verify(rest, |frame: &[u8]| frame.len() <= MAX_FRAME);
    whole("the agent's answer", body, (le_u64, frame))
}
