//! Where a group's Bundles come from: files, signed if the site requires it, or the compiler.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Public};
use openssl::sign::Verifier;
use rimm_bundle::Bundle;
use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::Deserialize;

use super::compiler::Compiler;
use super::stored_bundle::StoredBundle;
use super::{Config, Group, Kernel};

const SIGN: &str = "Sign it with `rimm sign BUNDLE`, under a key that `bundle_keys` lists.";

#[derive(Deserialize)]
struct SignatureFile {
    format: u32,
    #[serde(with = "hex")]
    signature: Vec<u8>,
}

pub struct BundleLoader<'a> {
    pub config: &'a Config,
    keys: Vec<PKey<Public>>,
    stored: HashMap<[u8; 32], Arc<StoredBundle>>,
}

impl<'a> BundleLoader<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let keys = config.bundle_keys.iter().map(|path| {
            let path = config.at(path);
            let doing = format!("cannot read the public key {}", path.display());
            let cure = "Give the bundle.pub that `rimm sign` made.";
            let pem = rimm_files::read_text(&path).explain(&doing, cure)?;

            PKey::public_key_from_pem(pem.as_bytes()).explain_as(ErrorKind::Invalid, &doing, cure)
        });
        Ok(Self { config, keys: keys.collect::<Result<_>>()?, stored: HashMap::new() })
    }

    /// The Bundles of the files and kernels that a group lists one by one.
    pub fn listed(&mut self, group: &Group) -> Result<Vec<Arc<StoredBundle>>> {
        let mut all = Vec::new();
        for path in &group.bundles {
            all.push(self.read(&self.config.at(path))?);
        }
        for kernel in &group.kernels {
            all.push(self.compile(group, kernel)?);
        }
        Ok(all)
    }

    pub fn compile(&mut self, group: &Group, kernel: &Kernel) -> Result<Arc<StoredBundle>> {
        self.store(&Compiler(self.config).compile(group, kernel)?)
    }

    pub fn read(&mut self, path: &Path) -> Result<Arc<StoredBundle>> {
        self.store(&self.verified(path)?)
    }

    fn verified(&self, path: &Path) -> Result<Bundle> {
        let bundle = Bundle::load(path)?;
        if self.keys.is_empty() {
            return Ok(bundle);
        }
        let doing = format!("{} has no usable signature", path.display());
        let text = rimm_files::read_text(path.with_added_extension("sig")).explain_as(
            ErrorKind::Untrusted,
            &doing,
            SIGN,
        )?;
        let file: SignatureFile =
            serde_json::from_str(&text).explain_as(ErrorKind::Untrusted, &doing, SIGN)?;
        if file.format != 1 {
            return Err(Error::unsupported(
                format!("{doing}: its format is {}", file.format),
                SIGN,
            ));
        }
        let verifies = |key: &PKey<Public>| {
            Verifier::new(MessageDigest::sha256(), key)
                .and_then(|mut verifier| verifier.verify_oneshot(&file.signature, bundle.bytes()))
                .unwrap_or(false)
        };
        if !self.keys.iter().any(verifies) {
            let cause = format!("{} was altered, or signed by an unknown key", path.display());
            return Err(Error::untrusted(cause, SIGN));
        }
        Ok(bundle)
    }

    /// Keeps one copy of each Bundle, however many groups name it.
    fn store(&mut self, bundle: &Bundle) -> Result<Arc<StoredBundle>> {
        Ok(match self.stored.entry(bundle.digest) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(Arc::new(StoredBundle::new(bundle)?)).clone(),
        })
    }
}
