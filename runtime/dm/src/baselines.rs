//! Baselines as an operator sees them: how they differ, and the file that carries them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_oracle::{Baseline, BaselineKey, Values};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const CURE: &str = "Give a file from `rimm baseline export`.";

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub entry: String,
    pub baseline: Option<String>,
    pub observed: Option<String>,
}

/// How what was last measured differs from `one`.
pub fn differences(one: &Baseline) -> Vec<Difference> {
    let (baseline, Some((observed, _))) = (&one.values, &one.observed) else { return Vec::new() };
    let show = if one.key.is_bounds() { show_bound } else { show };
    let names =
        [baseline, observed].into_iter().flat_map(rimm_oracle::measured).map(|(name, _)| name);
    let names: BTreeSet<_> = names.collect();
    let differing = names.into_iter().filter(|name| baseline.get(*name) != observed.get(*name));
    let difference = |name: &String| Difference {
        entry: name.clone(),
        baseline: baseline.get(name).map(|value| show(value)),
        observed: observed.get(name).map(|value| show(value)),
    };
    differing.map(difference).filter(|one| one.baseline != one.observed).collect()
}

/// The baseline judge's form: a byte that marks the words stored less the kernel base, then the value.
fn show(entry: &[u8]) -> String {
    let Some((relative, value)) = entry.split_first() else { return String::new() };
    match value.as_chunks::<8>() {
        (words, []) if words.len() < 4 || *relative != 0 && words.len() <= 8 => {
            let word = |(n, word): (usize, &[u8; 8])| {
                let base = if relative >> n & 1 == 1 { "base+" } else { "" };
                format!("{base}{:#x}", u64::from_le_bytes(*word))
            };
            words.iter().enumerate().map(word).collect::<Vec<_>>().join(" ")
        }
        _ => hex::encode(value),
    }
}

/// A guard or bound is a word, and then a tag of the boot in which it holds.
fn show_bound(entry: &[u8]) -> String {
    entry.first_chunk().map(|word| format!("{:#x}", u64::from_le_bytes(*word))).unwrap_or_default()
}

/// A short name for one observation, with which an operator accepts exactly what they saw.
pub fn observation_id(values: &Values) -> String {
    let measured: BTreeMap<_, _> = rimm_oracle::measured(values).collect();
    hex::encode(&openssl::sha::sha256(serde_json::json!(measured).to_string().as_bytes())[..8])
}

#[derive(Serialize, Deserialize)]
struct File {
    format: u32,
    #[serde(default)]
    baselines: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    key: BaselineKey,
    values: BTreeMap<String, String>,
}

/// It replaces an earlier export, and no other file.
pub fn export(baselines: &[Baseline], path: &Path) -> Result<()> {
    if path.metadata().is_ok_and(|found| found.len() > 0) && read(path, None).is_err() {
        let cause = format!("{} exists, and is not an earlier export", path.display());
        return Err(Error::exists(cause, "Name another file, or remove this one."));
    }
    let entry = |one: &Baseline| Entry {
        key: one.key.clone(),
        values: one.values.iter().map(|(name, value)| (name.clone(), hex::encode(value))).collect(),
    };
    let file = File { format: FORMAT, baselines: baselines.iter().map(entry).collect() };
    crate::state::write(path, &format!("{:#}\n", serde_json::json!(file)))
}

/// A file's baselines, in its order. With `node`, those that belong to a node are given to that one.
pub fn read(path: &Path, node: Option<&str>) -> Result<Vec<(BaselineKey, Values)>> {
    let doing = format!("cannot import {}", path.display());
    let text = rimm_files::read_text(path).explain(&doing, CURE)?;
    let file: File = serde_json::from_str(&text).explain_as(ErrorKind::Invalid, &doing, CURE)?;
    if file.format != FORMAT {
        return Err(Error::unsupported(
            format!("{doing}: it has format {}", file.format),
            "Upgrade rimmkit.",
        ));
    }
    let (mut all, mut places) = (Vec::new(), BTreeMap::new());
    for Entry { mut key, values } in file.baselines {
        let values = values.into_iter().map(|(name, value)| Ok((name, hex::decode(value)?)));
        let values = values.collect::<Result<Values, hex::FromHexError>>().explain_as(
            ErrorKind::Invalid,
            &doing,
            CURE,
        )?;
        if values.is_empty() {
            return Err(Error::invalid(format!("{doing}: {key} has no values"), CURE));
        }
        for digest in [&mut key.kernel, &mut key.boot, &mut key.fingerprint] {
            digest.make_ascii_lowercase();
        }
        if let Some(node) = node.filter(|_| !key.node.is_empty()) {
            key.node = node.into();
        }
        let place = *places.entry(key.clone()).or_insert(all.len());
        if place == all.len() {
            all.push((key, values));
        } else if all[place].1 != values {
            let cause = format!("{doing}: it has two different baselines for {key}");
            return Err(Error::invalid(
                cause,
                "Export from the one node that you trust, with --node.",
            ));
        }
    }
    if all.is_empty() {
        return Err(Error::invalid(format!("{doing}: it holds no baseline"), CURE));
    }
    Ok(all)
}
