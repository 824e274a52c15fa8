//! Raw images. They have no header, so the user says which memory they hold.

use std::ops::Range;
use std::path::Path;

use rimm_error::{Error, Explain, Result};

use super::memory::{Extent, Extents, Plain};
use super::source::Source;

const CURE: &str = "Give `flat`, a copy of the machine's /proc/iomem, or ranges such as \
                    0x1000-0x9fbff,0x100000-0x7ffdffff.";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Layout {
    /// Each byte's offset in the file is its physical address.
    Flat,
    /// The file holds these ranges, one after another or each at its own address.
    Ranges(Vec<Range<u64>>),
}

impl Layout {
    /// `given` is a layout, or the name of a file that holds one.
    pub fn given(given: &str) -> Result<Self> {
        match Self::parse(given) {
            Err(_) if Path::new(given).exists() => Self::read(Path::new(given)),
            parsed => parsed,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let doing = format!("cannot read the layout {}", path.display());
        let text = rimm_files::read_text(path).explain(doing, CURE)?;
        Self::parse(&text).map_err(|error| error.context(path.display()))
    }

    /// `flat`, or ranges as /proc/iomem has them: in hex, and each with its last address.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("flat") {
            return Ok(Self::Flat);
        }
        let mut ranges = Vec::new();
        for line in text.lines() {
            let (spans, name) = line.split_once(':').unwrap_or((line, "System RAM"));
            if name.trim().starts_with("System RAM") {
                let spans = spans.split(',').map(str::trim).filter(|span| !span.is_empty());
                ranges.extend(spans.map(range).collect::<Result<Vec<_>>>()?);
            }
        }
        if ranges.iter().all(|range| range.end == 1) {
            let cure = format!("{CURE} Only root sees the addresses in /proc/iomem.");
            return Err(Error::invalid("the layout names no memory", cure));
        }
        Ok(Self::Ranges(ranges))
    }
}

fn range(span: &str) -> Result<Range<u64>> {
    let address = |hex: &str| {
        u64::from_str_radix(hex.trim().to_ascii_lowercase().trim_start_matches("0x"), 16).ok()
    };
    let ends = span.split_once('-').and_then(|(first, last)| address(first).zip(address(last)));
    match ends {
        Some((first, last)) if first <= last => Ok(first..last.saturating_add(1)),
        _ => {
            let shown: String = span.chars().take(80).collect();
            Err(Error::invalid(format!("the layout {shown:?} is neither a file nor a range"), CURE))
        }
    }
}

pub fn open(source: Box<dyn Source>, layout: &Layout) -> Result<Plain> {
    let size = source.size();
    let Layout::Ranges(ranges) = layout else {
        return Ok(Plain { source, layers: vec![Extents::new(vec![Extent::new(0, size, 0)?])?] });
    };
    let (mut all, mut packed) = (Vec::new(), 0u64);
    for range in ranges {
        all.push(Extent::new(range.start, range.end - range.start, packed)?);
        packed = packed.saturating_add(range.end - range.start);
    }
    let padded = all.iter().map(|extent| extent.end).max().unwrap_or(0);
    if size == padded {
        all.iter_mut().for_each(|extent| extent.offset = extent.start);
    }
    let layers = vec![Extents::new(all)?];
    if size != packed && size != padded {
        let cause = format!(
            "the dump is truncated, or has another layout: it has {size} bytes, and these ranges \
             make {packed}, or {padded} with their holes"
        );
        return Err(Error::invalid(cause, "Give the /proc/iomem of the boot that was dumped."));
    }
    Ok(Plain { source, layers })
}
