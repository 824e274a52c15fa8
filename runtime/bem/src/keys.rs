//! The operator's root key, and the BEM key that it certifies.
//!
//! A key folder holds `root.pub`, `bem.key` and `bem.cert`. `root.key` is needed only to certify a
//! new BEM key, so it may be kept elsewhere. Either private key may be in a PKCS #11 token, and
//! its file then holds the key's URI.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use openssl::pkey::PKey;
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_files::{PRIVATE, PUBLIC};
use rimm_token::Uri;
use serde::{Deserialize, Serialize};

use crate::crypto::{self, openssl};
use crate::signer::Signer;

const ROTATE: &str = "Make a new BEM key with `rimm keys rotate`.";
const WRITABLE: &str = "Check the folder's permissions, or name another with RIMM_KEYS.";

#[derive(Clone)]
pub struct Keys {
    /// The root's public point, as the firmware holds it.
    pub root: Vec<u8>,
    pub(crate) bem: Signer,
    pub(crate) certificate: Certificate,
}

/// Where the private keys are, or are to be made, if that is not in the key folder.
#[derive(Clone, Copy, Default)]
pub struct KeyPlaces<'a> {
    /// A file, or a PKCS #11 URI.
    pub root: Option<&'a Path>,
    /// A PKCS #11 URI.
    pub bem: Option<&'a str>,
}

impl KeyPlaces<'_> {
    fn root_uri(&self) -> Result<Option<Uri>> {
        self.root.and_then(|place| Uri::parse(place.as_os_str().as_bytes())).transpose()
    }

    fn root_key(&self, folder: &Path) -> Result<Signer> {
        if let Some(uri) = self.root_uri()? {
            return Signer::in_token(uri);
        }
        read_private_key(self.root.unwrap_or(&folder.join("root.key"))).map_err(|error| {
            error.with_cure("Run `rimm keys rotate --root-key FILE` with the root's private key.")
        })
    }

    fn bem_uri(&self) -> Result<Option<Uri>> {
        let other = || Error::invalid("--bem-key is not a PKCS #11 URI", "Start it with pkcs11:.");
        self.bem.map(|text| Uri::parse(text.as_bytes()).unwrap_or_else(|| Err(other()))).transpose()
    }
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
        Self::init(folder, KeyPlaces::default())
    }

    /// The same, with the keys in `places`. It fails if the folder has others.
    pub fn init(folder: &Path, places: KeyPlaces) -> Result<Self> {
        let bem = places.bem_uri()?;
        let _lock = lock(folder)?;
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
                make_root(folder, places)?;
            }
            let root = places.root_key(folder)?.point()?;
            let pem = openssl(|| crypto::public_key(&root)?.public_key_to_pem())?;
            write(&folder.join("root.pub"), &pem, PUBLIC)?;
        }
        if !has("bem.cert") {
            if has("bem.key") {
                let cause = format!("{} has bem.key, and no bem.cert", folder.display());
                return Err(Error::not_found(cause, format!("Copy that file back. Or: {ROTATE}")));
            }
            certify(folder, places, 1)?;
        } else if places.root.is_some() {
            trusted_root(folder, places)?;
        }
        let keys = Self::load(folder)?;
        if bem.is_some_and(|asked| keys.bem_uri() != Some(asked.text())) {
            let cause = format!("{} has another BEM key already", folder.display());
            return Err(Error::exists(cause, "Replace it with `rimm keys rotate --bem-key URI`."));
        }
        Ok(keys)
    }

    /// Replaces the BEM key with a new one that the root certifies.
    pub fn rotate(folder: &Path, places: KeyPlaces) -> Result<Self> {
        let _lock = lock(folder)?;
        let old = rimm_files::read(folder.join("bem.key")).unwrap_or_default();
        if places.bem.is_none() && Uri::parse(&old).is_some() {
            return Err(Error::invalid(
                "the BEM's key is in a token, and the new one would be in a file",
                "Name a new key in the token with --bem-key URI. If you do want a file, delete \
                 bem.key first.",
            ));
        }
        // Only a higher number revokes the old key. If its own is lost, the time is above any count.
        let by_the_clock = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let serial = read_certificate(folder).map_or(by_the_clock, |old| old.serial + 1);
        certify(folder, places, serial)?;
        Self::load(folder)
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let root = read_public_key(&folder.join("root.pub"))?;
        let bem = read_private_key(&folder.join("bem.key"))?;
        let certificate = read_certificate(folder)?;
        let Certificate { key, serial, signature, .. } = &certificate;
        if !bem.is_half_of(key)? || !certified(&root, key, *serial, signature) {
            let cause =
                format!("bem.cert in {} does not fit bem.key and root.pub", folder.display());
            return Err(Error::untrusted(cause, ROTATE));
        }
        Ok(Self { root, bem, certificate })
    }

    /// The BEM key's URI, if it is in a token.
    pub fn bem_uri(&self) -> Option<&str> {
        self.bem.uri().map(Uri::text)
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

fn read_private_key(path: &Path) -> Result<Signer> {
    Signer::of_file(path, &read(path)?)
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

/// Makes the root key, unless `places` names one that exists.
fn make_root(folder: &Path, places: KeyPlaces) -> Result<()> {
    let root = match (places.root_uri()?, places.root) {
        (Some(uri), _) => {
            let root = Signer::in_token(uri.clone())?;
            rimm_token::public_half(&uri, true)?;
            root
        }
        (None, Some(_)) => return Ok(()),
        (None, None) => Signer::File(crypto::generate()?),
    };
    write(&folder.join("root.key"), &root.to_file()?, PRIVATE)
}

/// The private half of `root.pub`.
fn trusted_root(folder: &Path, places: KeyPlaces) -> Result<Signer> {
    let root = places.root_key(folder)?;
    if root.is_half_of(&read_public_key(&folder.join("root.pub"))?)? {
        return Ok(root);
    }
    let file = || places.root.unwrap_or(&folder.join("root.key")).display().to_string();
    let name = root.uri().map_or_else(file, Uri::to_string);
    let cause = format!("{name} is not the private half of root.pub");
    Err(Error::invalid(cause, "Give the root key that the firmware was built with."))
}

/// The key that `uri` names, made if it is missing, with its point. It must be none of `taken`.
fn bem_key_in_token(uri: Uri, taken: &[Vec<u8>]) -> Result<(Signer, Vec<u8>)> {
    const CURE: &str = "Give a name that no key in the token has, and a new key is made there.";
    let bem = Signer::in_token(uri.clone())?;
    let public = rimm_token::public_half(&uri, true)?;
    if taken.contains(&public.point) {
        return Err(Error::exists(format!("{uri} is the root key or the present BEM key"), CURE));
    }
    if !public.is_confined {
        let cause = format!("{uri} can leave it: it is extractable, or not sensitive");
        return Err(Error::denied(cause, CURE));
    }
    if !bem.is_half_of(&public.point)? {
        return Err(Error::invalid(format!("{uri} does not fit its public half"), CURE));
    }
    Ok((bem, public.point))
}

fn certify(folder: &Path, places: KeyPlaces, serial: u64) -> Result<()> {
    let root = trusted_root(folder, places)?;
    let (bem, key) = match places.bem_uri()? {
        Some(uri) => {
            let present = read_certificate(folder).map(|old| old.key).unwrap_or_default();
            bem_key_in_token(uri, &[present, read_public_key(&folder.join("root.pub"))?])?
        }
        None => {
            let bem = Signer::File(crypto::generate()?);
            let key = bem.point()?;
            (bem, key)
        }
    };
    let signature = root.sign(&[&certificate_text(&key, serial)])?;
    let text = serde_json::json!(Certificate { format: 1, key, serial, signature }).to_string();
    write(&folder.join("bem.key"), &bem.to_file()?, PRIVATE)?;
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

fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    rimm_files::write(path, content, mode)
        .explain(format!("cannot write {}", path.display()), WRITABLE)
}
