//! An error in JSON from another program, such as an HCM.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error as Unknown;

use crate::{Error, ErrorKind};

/// Its `kind` is optional, and may be one that this release does not know.
#[derive(Debug, Deserialize)]
pub struct RemoteError {
    kind: Option<String>,
    cause: String,
    #[serde(default)]
    cure: String,
}

impl RemoteError {
    /// The error, of the kind `usual` unless it names a known one.
    pub fn or_kind(self, usual: ErrorKind) -> Error {
        let known = |name: String| {
            ErrorKind::deserialize(IntoDeserializer::<Unknown>::into_deserializer(name)).ok()
        };
        Error::new(self.kind.and_then(known).unwrap_or(usual), self.cause, self.cure)
    }
}
