//! Reads a Bundle file: its header, its sections and its closing digest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use nom::bytes::complete::take;
use nom::number::complete::{le_u16, le_u32, le_u64};
use nom::{IResult, Parser, multi::length_count};
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_wire::whole;

use crate::validate::RECOMPILE;
use crate::{KERNEL_FUNCTIONS, Plan, Symbols};

const MAGIC: &[u8] = b"RIMMBNDL";
const VERSION: u32 = 1;
const REQUIRED: u16 = 1;

const UPGRADE: &str = "Upgrade rimmkit, or compile the pack again with this release.";

#[derive(Debug)]
pub struct Bundle {
    pub plan: Plan,
    pub symbols: Symbols,
    /// The SHA-256 that ends the file, which names this Bundle.
    pub digest: [u8; 32],
    bytes: Vec<u8>,
    sections: BTreeMap<String, Range<usize>>,
}

impl Bundle {
    pub fn load(path: &Path) -> Result<Self> {
        let doing = format!("cannot read {}", path.display());
        Self::parse(std::fs::read(path).explain(doing, "Give the path of a Bundle.")?)
            .map_err(|error| error.context(path.display()))
    }

    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let Some((version, rest)) = bytes.strip_prefix(MAGIC).and_then(|b| b.split_first_chunk())
        else {
            return Err(Error::invalid("this is not a Bundle", "Make one with `rimm compile`."));
        };
        let version = u32::from_le_bytes(*version);
        if version != VERSION {
            return Err(Error::unsupported(
                format!("this Bundle has format version {version}"),
                UPGRADE,
            ));
        }
        let (body, digest) = rest
            .split_last_chunk::<32>()
            .filter(|(_, digest)| **digest == openssl::sha::sha256(&bytes[..bytes.len() - 32]))
            .ok_or_else(|| Error::damaged("the Bundle is truncated or damaged", RECOMPILE))?;

        let mut sections = BTreeMap::new();
        let listed = whole("the Bundle", body, length_count(le_u32, section));
        for (name, flags, content) in listed.map_err(|error| error.with_cure(RECOMPILE))? {
            let name = String::from_utf8_lossy(name).into_owned();
            let known = ["plan", "symbols", KERNEL_FUNCTIONS].contains(&name.as_str())
                || name.starts_with("reference/");
            if flags & REQUIRED != 0 && !known {
                return Err(Error::unsupported(
                    format!("the Bundle needs the section {name:?}"),
                    UPGRADE,
                ));
            }
            let start = content.as_ptr().addr() - bytes.as_ptr().addr();
            sections.insert(name, start..start + content.len());
        }
        let content = |name| sections.get(name).map(|range| &bytes[range.clone()]);
        let mut plan: Plan = serde_json::from_slice(content("plan").unwrap_or_default())
            .explain_as(ErrorKind::Unsupported, "the Bundle's plan is not understood", UPGRADE)?;
        plan.upgrade();
        plan.validate()?;
        let symbols = content("symbols").map(Symbols::parse).transpose()?.unwrap_or_default();
        Ok(Self { plan, symbols, digest: *digest, sections, bytes })
    }

    /// A copy that is enough to find the kernel and to list the Checks, and not to measure them. It
    /// lacks the sections and symbols, which are most of a Bundle.
    pub fn outline(&self) -> Self {
        Self {
            plan: Plan { tests: Vec::new(), drills: Vec::new(), ..self.plan.clone() },
            symbols: Symbols::default(),
            digest: self.digest,
            bytes: Vec::new(),
            sections: BTreeMap::new(),
        }
    }

    pub fn section(&self, name: &str) -> Option<&[u8]> {
        self.sections.get(name).map(|range| &self.bytes[range.clone()])
    }

    /// The whole file, for checking a signature over it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

type Section<'a> = (&'a [u8], u16, &'a [u8]);

fn section(input: &[u8]) -> IResult<&[u8], Section<'_>> {
    let (input, (name_length, flags, length)) = (le_u16, le_u16, le_u64).parse(input)?;
    let (input, (name, content)) = (take(name_length), take(length)).parse(input)?;
    Ok((input, (name, flags, content)))
}
