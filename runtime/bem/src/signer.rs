//! A private key that signs: one in a file, or one in a PKCS #11 token.

use std::path::Path;
use std::sync::Arc;

use openssl::pkey::PKey;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_token::{TokenKey, Uri};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::crypto::{self, PrivateKey, openssl};

#[derive(Clone)]
pub enum Signer {
    File(PrivateKey),
    Token(Arc<TokenKey>),
}

/// Lets the runtime's other tasks go on while `work` waits for a token.
fn aside<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

impl Signer {
    pub fn in_token(uri: Uri) -> Result<Self> {
        // A module may use OpenSSL too, and must find it set up in our way.
        openssl::init();
        Ok(Self::Token(TokenKey::new(uri)?.into()))
    }

    /// The key that `path` holds, in PEM or as a URI. `content` is what the file holds.
    pub fn of_file(path: &Path, content: &[u8]) -> Result<Self> {
        // A URI names a library to load, so nobody else may change that either.
        if rimm_files::is_open_to_others(path) {
            let cause = format!("other users can read the private key {}", path.display());
            return Err(Error::denied(cause, format!("Run: chmod 600 {}", path.display())));
        }
        if let Some(uri) = Uri::parse(content) {
            return Self::in_token(uri.map_err(|error| error.context(path.display()))?);
        }
        let key = PKey::private_key_from_pem_passphrase(content, b"").and_then(|key| key.ec_key());
        key.map(Self::File).explain_as(
            ErrorKind::Invalid,
            format!("{} is not an unencrypted P-256 private key", path.display()),
            "Restore it from your backup.",
        )
    }

    /// What the key's file holds.
    pub fn to_file(&self) -> Result<Vec<u8>> {
        match self {
            Self::File(key) => {
                openssl(|| PKey::from_ec_key(key.clone())?.private_key_to_pem_pkcs8())
            }
            Self::Token(key) => Ok(format!("{}\n", key.uri().text()).into()),
        }
    }

    pub fn uri(&self) -> Option<&Uri> {
        match self {
            Self::File(_) => None,
            Self::Token(key) => Some(key.uri()),
        }
    }

    /// The public point.
    pub fn point(&self) -> Result<Vec<u8>> {
        match self {
            Self::File(key) => crypto::point(key),
            Self::Token(key) => Ok(rimm_token::public_half(key.uri(), false)?.point),
        }
    }

    /// Whether this is the private half of `point`. A token shows that it can sign, too.
    pub fn is_half_of(&self, point: &[u8]) -> Result<bool> {
        const PROOF: &[&[u8]] = &[b"rimm key check 1"];
        match self {
            Self::File(_) => Ok(self.point()? == point),
            Self::Token(_) => Ok(crypto::verify(point, PROOF, &self.sign(PROOF)?)),
        }
    }

    pub fn sign(&self, parts: &[&[u8]]) -> Result<Vec<u8>> {
        match self {
            Self::File(key) => crypto::sign(key, parts),
            Self::Token(key) => aside(|| key.sign(crypto::sha256(parts))),
        }
    }
}
