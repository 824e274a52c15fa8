//! The operator's root key, and the BEM key that it certifies.
//!
//! A key folder holds `root.pub`, `bem.key` and `bem.cert`. `root.key` is needed only to certify a
//! new BEM key, so it may be kept elsewhere.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use openssl::pkey::PKey;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_files::{PRIVATE, PUBLIC};
use serde::{Deserialize, Serialize};

use crate::crypto::{self, PrivateKey, openssl};

const ROTATE: &str = "Make a new BEM key with `rimm keys rotate`.";
const WRITABLE: &str = "Check the folder's permissions, or name another with RIMM_KEYS.";

#[derive(Clone)]
pub struct Keys {
    /// The root's public point, as the firmware holds it.
    pub root: Vec<u8>,
    pub(crate) bem: PrivateKey,
    pub(crate) certificate: Certificate,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Certificate {
    format: u32,
    #[serde(with = "hex")]
    pub key: Vec<u8>,
    pub serial: u64,
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
}

pub(crate) fn certified(root: &[u8], key: &[u8], serial: u64, signature: &[u8]) -> bool {
    crypto::verify(root, &[&certificate_text(key, serial)], signature)
}

fn certificate_text(key: &[u8], serial: u64) -> Vec<u8> {
    [b"rimm certificate 1", key, &serial.to_le_bytes()].concat()
}

impl Keys {
    /// `RIMM_KEYS`, or `rimmkit/keys` in the user's configuration folder.
    pub fn default_folder() -> PathBuf {
        let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        variable("RIMM_KEYS").unwrap_or_else(|| {
            variable("XDG_CONFIG_HOME")
                .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".config"))
                .join("rimmkit/keys")
        })
    }

    /// The keys in `folder`, made if this is their first use. No key is ever replaced.
    pub fn load_or_create(folder: &Path) -> Result<Self> {
        let _lock = lock(folder)?;
        let (root_public, root_private) = (folder.join("root.pub"), folder.join("root.key"));
        let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
        if !has("root.pub") {
            if !has("root.key") && (has("bem.cert") || has("bem.key")) {
                let cause = format!("{} has a BEM key, and no root.pub", folder.display());
                return Err(Error::not_found(
                    cause,
                    "Copy back the root.pub that the firmware trusts.",
                ));
            }
            if !has("root.key") {
                write_private_key(&root_private, &crypto::generate()?)?;
            }
            let root = read_private_key(&root_private)?;
            write(&root_public, &openssl(|| root.public_key_to_pem())?, PUBLIC)?;
        }
        if !has("bem.cert") {
            if has("bem.key") {
                let cause = format!("{} has bem.key, and no bem.cert", folder.display());
                return Err(Error::not_found(cause, format!("Copy that file back. Or: {ROTATE}")));
            }
            certify(folder, &root_private, 1)?;
        }
        Self::load(folder)
    }

    /// Replaces the BEM key with a new one that the root in `root_key` certifies.
    pub fn rotate(folder: &Path, root_key: &Path) -> Result<Self> {
        let _lock = lock(folder)?;
        // Only a higher number revokes the old key. If its own is lost, the time is above any count.
        let by_the_clock = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let serial = read_certificate(folder).map_or(by_the_clock, |old| old.serial + 1);
        certify(folder, root_key, serial)?;
        Self::load(folder)
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let root = read_public_key(&folder.join("root.pub"))?;
        let bem = read_private_key(&folder.join("bem.key"))?;
        let certificate = read_certificate(folder)?;
        let Certificate { key, serial, signature, .. } = &certificate;
        if *key != crypto::point(&bem)? || !certified(&root, key, *serial, signature) {
            let cause =
                format!("bem.cert in {} does not fit bem.key and root.pub", folder.display());
            return Err(Error::untrusted(cause, ROTATE));
        }
        Ok(Self { root, bem, certificate })
    }

    pub fn serial(&self) -> u64 {
        self.certificate.serial
    }

    /// The short name by which output refers to a public key.
    pub fn fingerprint(point: &[u8]) -> String {
        hex::encode(&crypto::sha256(&[point])[..16])
    }
}

/// The point of a P-256 public key in a PEM file.
pub fn read_public_key(path: &Path) -> Result<Vec<u8>> {
    let key = PKey::public_key_from_pem(&read(path)?).and_then(|key| key.ec_key()).ok();
    let key = key.filter(|key| key.group().curve_name() == Some(crypto::CURVE));
    let cause = format!("{} is not a P-256 public key in PEM form", path.display());
    crypto::point(
        key.ok_or(Error::invalid(cause, "Give a root.pub from `rimm keys init`."))?.as_ref(),
    )
}

fn read_private_key(path: &Path) -> Result<PrivateKey> {
    let pem = read(path)?;
    if rimm_files::is_open_to_others(path) {
        let cause = format!("other users can read the private key {}", path.display());
        return Err(Error::denied(cause, format!("Run: chmod 600 {}", path.display())));
    }
    PKey::private_key_from_pem_passphrase(&pem, b"").and_then(|key| key.ec_key()).explain_as(
        ErrorKind::Invalid,
        format!("{} is not an unencrypted P-256 private key", path.display()),
        "Restore it from your backup.",
    )
}

fn read_certificate(folder: &Path) -> Result<Certificate> {
    let path = folder.join("bem.cert");
    let certificate: Certificate = serde_json::from_slice(&read(&path)?).explain_as(
        ErrorKind::Damaged,
        format!("{} is not a certificate", path.display()),
        ROTATE,
    )?;
    if certificate.format != 1 {
        let cause = format!("{} has format version {}", path.display(), certificate.format);
        return Err(Error::unsupported(cause, "Upgrade rimmkit."));
    }
    Ok(certificate)
}

fn certify(folder: &Path, root_key: &Path, serial: u64) -> Result<()> {
    let root = read_private_key(root_key).map_err(|error| {
        error.with_cure("Run `rimm keys rotate --root-key FILE` with the root's private key.")
    })?;
    if crypto::point(&root)? != read_public_key(&folder.join("root.pub"))? {
        let cause = format!("{} is not the private half of root.pub", root_key.display());
        return Err(Error::invalid(cause, "Give the root key that the firmware was built with."));
    }
    let bem = crypto::generate()?;
    let key = crypto::point(&bem)?;
    let signature = crypto::sign(&root, &[&certificate_text(&key, serial)])?;
    let text = serde_json::json!(Certificate { format: 1, key, serial, signature }).to_string();
    write_private_key(&folder.join("bem.key"), &bem)?;
    write(&folder.join("bem.cert"), text.as_bytes(), PUBLIC)
}

fn lock(folder: &Path) -> Result<File> {
    let locked =
        rimm_files::create_private_folder(folder).and_then(|()| rimm_files::lock_folder(folder));
    locked.explain(format!("cannot use the key folder {}", folder.display()), WRITABLE)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let cure = "Check the path. `rimm keys init` makes a first set of keys.";
    rimm_files::read(path).explain(format!("cannot read {}", path.display()), cure)
}

fn write_private_key(path: &Path, key: &PrivateKey) -> Result<()> {
    write(path, &openssl(|| PKey::from_ec_key(key.clone())?.private_key_to_pem_pkcs8())?, PRIVATE)
}

fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    rimm_files::write(path, content, mode)
        .explain(format!("cannot write {}", path.display()), WRITABLE)
}
