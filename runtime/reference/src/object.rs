//! A Reference: the bytes of a kernel or module, and all that may lawfully differ from them.

use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use nom::bytes::complete::take;
use nom::combinator::{all_consuming, map_opt};
use nom::multi::{count, length_count, length_data, many0};
use nom::number::complete::{le_i64, le_u8, le_u16, le_u32};
use nom::{IResult, Parser};
use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use ruzstd::decoding::StreamingDecoder;

use crate::columns::{Fixup, column, fixups, rising, strings};
use crate::data::Data;
use crate::forms::{Form, Hole, Rule, Shape};

const MAGIC: &[u8] = b"RIMMCODE";
const VERSION: u32 = 1;
const MAX_DECOMPRESSED: u64 = 1 << 30;

pub struct Site {
    pub at: u32,
    pub shape: u32,
    pub space: u16,
    pub operand: i32,
}

/// Offsets count from the start of the code. Every table is in order of offset.
#[derive(Default)]
pub struct Object {
    pub content: Vec<u8>,
    pub fixups: Vec<Fixup>,
    pub shapes: Vec<Shape>,
    pub sites: Vec<Site>,
    pub functions: Vec<u32>,
    /// The functions that may have a thunk in front of them.
    pub padded: Vec<u32>,
    /// One for each function, or none if the Bundle's symbols name them.
    pub names: Vec<String>,
    pub imports: Vec<String>,
    pub exports: HashMap<String, (u16, i64)>,
    /// The table that lists each kind of site, if the Reference says.
    pub tables: HashMap<String, String>,
    pub data: Data,
}

type Key = ([u8; 32], String);

/// Every node and Check that uses a section shares one decoded copy.
static DECODED: LazyLock<Mutex<HashMap<Key, Weak<Object>>>> = LazyLock::new(Mutex::default);

impl Object {
    /// None if the Bundle has no such section.
    pub fn load(bundle: &Bundle, name: &str) -> Result<Option<Arc<Self>>> {
        let Some(section) = bundle.section(name) else { return Ok(None) };
        let mut decoded = DECODED.lock().expect("nothing panics under this lock");
        let key = (bundle.digest, name.to_owned());
        if let Some(object) = decoded.get(&key).and_then(Weak::upgrade) {
            return Ok(Some(object));
        }
        let object = Arc::new(Self::parse(section).ok_or_else(|| {
            let cause =
                format!("the Bundle's section {name} is not understood: compile the pack again");
            Error::unsupported(cause, "")
        })?);
        decoded.retain(|_, object| object.strong_count() > 0);
        decoded.insert(key, Arc::downgrade(&object));
        Ok(Some(object))
    }

    pub fn parse(section: &[u8]) -> Option<Self> {
        let packed = section.strip_prefix(MAGIC)?.strip_prefix(&VERSION.to_le_bytes())?;
        let body = decompress(packed)?;
        let parts = all_of(length_data(le_u32), &body)?;
        let mut parts = parts.into_iter();
        let mut next = || parts.next();

        let content = next()?.to_vec();
        let fixups = fixups(&mut next)?;
        let shapes = all_of(shape, next()?)?;
        let sites = (rising(next()?)?.into_iter().zip(column(next()?, u32::from_le_bytes)))
            .zip(column(next()?, u16::from_le_bytes).zip(column(next()?, i32::from_le_bytes)))
            .map(|((at, shape), (space, operand))| Site { at, shape, space, operand })
            .collect();
        let (functions, padded) = (rising(next()?)?, rising(next()?)?);
        let (names, imports) = (strings(next()?), strings(next()?));
        let exports = (strings(next()?).into_iter())
            .zip(column(next()?, u16::from_le_bytes).zip(column(next()?, i64::from_le_bytes)))
            .collect();
        let pairs = strings(next().unwrap_or_default());
        let tables =
            pairs.as_chunks().0.iter().cloned().map(|[kind, table]| (kind, table)).collect();
        Some(Self {
            content,
            fixups,
            shapes,
            sites,
            functions,
            padded,
            names,
            imports,
            exports,
            tables,
            data: Data::parse(next)?,
        })
        .filter(Self::is_sound)
    }

    fn is_sound(&self) -> bool {
        self.fixups.iter().all(|fixup| fixup.width <= 8)
            && self.sites.iter().all(|site| (site.shape as usize) < self.shapes.len())
            && self.sites.windows(2).all(|pair| self.extent(&pair[0]).end <= pair[1].at.into())
    }

    pub fn shape(&self, site: &Site) -> &Shape {
        &self.shapes[site.shape as usize]
    }

    pub fn extent(&self, site: &Site) -> Range<u64> {
        site.at.into()..u64::from(site.at) + self.shape(site).length as u64
    }

    /// The sites that have a byte in `range`.
    pub fn sites_in(&self, range: &Range<u64>) -> &[Site] {
        let first = self.sites.partition_point(|site| self.extent(site).end <= range.start);
        let rest = &self.sites[first..];
        &rest[..rest.partition_point(|site| u64::from(site.at) < range.end)]
    }

    pub fn is_function(&self, offset: u64, padded: bool) -> bool {
        let table = if padded { &self.padded } else { &self.functions };
        u32::try_from(offset).is_ok_and(|offset| table.binary_search(&offset).is_ok())
    }

    /// The start and name of each function that has a byte in `range`.
    pub fn functions_in(&self, range: &Range<u64>) -> impl Iterator<Item = (u64, &String)> {
        let first = self.functions.partition_point(|at| u64::from(*at) <= range.start);
        let all = self.functions.iter().map(|at| u64::from(*at)).zip(&self.names);
        all.skip(first.saturating_sub(1)).take_while(|(at, _)| *at < range.end)
    }
}

pub fn decompress(frame: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    StreamingDecoder::new(frame).ok()?.take(MAX_DECOMPRESSED).read_to_end(&mut body).ok()?;
    Some(body)
}

fn all_of<'a, T>(
    one: impl Parser<&'a [u8], Output = T, Error = nom::error::Error<&'a [u8]>>,
    bytes: &'a [u8],
) -> Option<Vec<T>> {
    all_consuming(many0(one)).parse(bytes).ok().map(|(_, all)| all)
}

fn shape(input: &[u8]) -> IResult<&[u8], Shape> {
    let (input, (kind, length, forms)) = (length_data(le_u8), le_u8, le_u16).parse(input)?;
    let length = usize::from(length);
    let form =
        map_opt((take(length), length_count(le_u8, hole)), |(code, holes)| Form::new(code, holes));
    let (input, forms) = count(form, forms.into()).parse(input)?;
    Ok((input, Shape { kind: String::from_utf8_lossy(kind).into(), length, forms }))
}

fn hole(input: &[u8]) -> IResult<&[u8], Hole> {
    let fields = (le_u8, le_u8, le_u8, le_u8, le_u16, le_i64, le_i64, le_u8);
    map_opt(fields, |(at, width, relative, rule, space, offset, delta, shift)| {
        let rule = *Rule::ALL.get(usize::from(rule))?;
        let (at, width, relative) = (at.into(), width.into(), relative != 0);
        Some(Hole { at, width, relative, rule, space, offset, delta, shift })
    })
    .parse(input)
}
