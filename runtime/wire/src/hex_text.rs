//! Frames as hex text, also for `#[serde(with)]`.
//!
//! The library's functions are generic, so they are compiled with their caller. These are compiled
//! here, and are therefore optimised even in a development build.

use serde::{Deserialize, Deserializer, Serializer, de};

#[inline(never)]
pub fn encode(bytes: &[u8]) -> String {
    hex::encode(bytes)
}

#[inline(never)]
pub fn decode(text: &str) -> Result<Vec<u8>, hex::FromHexError> {
    hex::decode(text)
}

pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&encode(bytes))
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    decode(&String::deserialize(from)?).map_err(de::Error::custom)
}
