//! Matches the primitives that a Bundle needs with those that the Inspector says it has.

use rimm_bundle::Primitive;
use rimm_error::{Error, Result};
use rimm_wire::Info;

/// The Inspector's index of each primitive in `needed`.
pub fn resolve(needed: &[Primitive], info: &Info) -> Result<Vec<u16>> {
    let (mut indexes, mut problems, mut flags) = (Vec::new(), Vec::new(), String::new());
    for wanted in needed {
        let found = info.primitives.iter().enumerate().find(|(_, have)| have.name == wanted.name);
        let has = match found {
            Some((index, have)) if serves(have, wanted) => {
                indexes.push(index as u16);
                continue;
            }
            Some((_, have)) => {
                let [major, minor, patch] = have.version;
                let layout = if same_layout(have, wanted) { "" } else { " with other parameters" };
                format!("has {major}.{minor}.{patch}{layout}")
            }
            None => "lacks it".into(),
        };
        problems.push(format!("{} {} (the firmware {has})", wanted.name, wanted.version));
        if let Some((namespace, name)) = wanted.name.split_once('/')
            && namespace != "rimm"
        {
            flags.push_str(&format!(" --plugin path/to/{name}"));
        }
    }
    if problems.is_empty() {
        return Ok(indexes);
    }
    Err(Error::unsupported(
        format!("the Bundle needs the primitive {}", problems.join(", and ")),
        format!("Run `rimm firmware build{flags} -o FILE`, and boot the node with that image."),
    ))
}

fn same_layout(have: &rimm_wire::Primitive, wanted: &Primitive) -> bool {
    u64::from_str_radix(&wanted.abi, 16) == Ok(have.abi)
}

/// The same parameters and major version, and a version no older than the Bundle's.
fn serves(have: &rimm_wire::Primitive, wanted: &Primitive) -> bool {
    let version: Vec<u16> = wanted.version.split('.').filter_map(|n| n.parse().ok()).collect();
    same_layout(have, wanted)
        && version.first() == Some(&have.version[0])
        && have.version[..] >= version[..]
}
