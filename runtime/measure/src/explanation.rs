//! What a finding says beyond the verdict. All of it is read afterwards, and decides nothing.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// Where the change is, to the byte if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Named>,
    /// Where the pointer or the jump that was found there leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leads_to: Option<Named>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excerpts: Vec<Excerpt>,
    /// The addresses that the excerpts may refer to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<Named>,
}

/// An address, and what is known of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Named {
    #[serde(with = "address")]
    pub address: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// `kernel`, `none`, or a kind and a name. It is absent if the lists could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

/// The bytes around a change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excerpt {
    #[serde(with = "address")]
    pub address: u64,
    /// Whether they are instructions.
    pub code: bool,
    /// As long as `found`, or empty if nothing says what belongs there.
    #[serde(with = "hex")]
    pub expected: Vec<u8>,
    #[serde(with = "hex")]
    pub found: Vec<u8>,
}

impl Excerpt {
    /// The index of the first byte that is not as expected.
    pub fn first_change(&self) -> Option<usize> {
        self.expected.iter().zip(&self.found).position(|(expected, found)| expected != found)
    }
}

/// The number that an address in a report stands for.
pub fn parse_address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// As text, because many readers of JSON keep only 53 bits of a number.
mod address {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{address:#x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        let text = String::deserialize(deserializer)?;
        super::parse_address(&text).ok_or_else(|| D::Error::custom("this is no address"))
    }
}
