//! OpenSSL's P-256 and HKDF, with keys and signatures in the wire format's shapes.

use openssl::bn::{BigNum, BigNumContext};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcKeyRef, EcPoint, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::error::ErrorStack;
use openssl::md::Md;
use openssl::nid::Nid;
use openssl::pkey::{HasPublic, Id, PKey, Private, Public};
use openssl::pkey_ctx::PkeyCtx;
use openssl::sha::Sha256;
use rimm_error::{ErrorKind, Explain, Result};
use rimm_wire::SIGNATURE_SIZE;

pub type PrivateKey = EcKey<Private>;
pub const CURVE: Nid = Nid::X9_62_PRIME256V1;

/// Runs OpenSSL calls that fail only when OpenSSL itself is broken.
pub fn openssl<T>(calls: impl FnOnce() -> Result<T, ErrorStack>) -> Result<T> {
    calls().explain_as(
        ErrorKind::Tool,
        "OpenSSL failed",
        "Check that the system's OpenSSL offers P-256 and AES-GCM.",
    )
}

pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut hash = Sha256::new();
    parts.iter().for_each(|part| hash.update(part));
    hash.finish()
}

pub fn generate() -> Result<PrivateKey> {
    openssl(|| EcKey::generate(EcGroup::from_curve_name(CURVE)?.as_ref()))
}

pub fn point(key: &EcKeyRef<impl HasPublic>) -> Result<Vec<u8>> {
    openssl(|| {
        let mut context = BigNumContext::new()?;
        key.public_key().to_bytes(key.group(), PointConversionForm::UNCOMPRESSED, &mut context)
    })
}

pub fn public_key(point: &[u8]) -> Result<EcKey<Public>, ErrorStack> {
    let (group, mut context) = (EcGroup::from_curve_name(CURVE)?, BigNumContext::new()?);
    EcKey::from_public_key(&group, EcPoint::from_bytes(&group, point, &mut context)?.as_ref())
}

pub fn sign(key: &PrivateKey, parts: &[&[u8]]) -> Result<Vec<u8>> {
    openssl(|| {
        let signature = EcdsaSig::sign(&sha256(parts), key)?;
        Ok([signature.r().to_vec_padded(32)?, signature.s().to_vec_padded(32)?].concat())
    })
}

pub fn verify(point: &[u8], parts: &[&[u8]], signature: &[u8]) -> bool {
    let attempt = || {
        let (r, s) = signature.split_at(SIGNATURE_SIZE / 2);
        EcdsaSig::from_private_components(BigNum::from_slice(r)?, BigNum::from_slice(s)?)?
            .verify(&sha256(parts), public_key(point)?.as_ref())
    };
    signature.len() == SIGNATURE_SIZE && attempt().unwrap_or(false)
}

/// ECDH with `peer`, stretched by HKDF-SHA-256 to three AES-256 keys.
pub fn agree(own: PrivateKey, peer: &[u8], salt: &[u8], info: &[u8]) -> Result<[[u8; 32]; 3]> {
    openssl(|| {
        let (own, peer) = (PKey::from_ec_key(own)?, PKey::from_ec_key(public_key(peer)?)?);
        let mut deriver = Deriver::new(&own)?;
        deriver.set_peer(&peer)?;
        let mut hkdf = PkeyCtx::new_id(Id::HKDF)?;
        hkdf.derive_init()?;
        hkdf.set_hkdf_md(Md::sha256())?;
        hkdf.set_hkdf_key(&deriver.derive_to_vec()?)?;
        hkdf.set_hkdf_salt(salt)?;
        hkdf.add_hkdf_info(info)?;
        let mut keys = [[0; 32]; 3];
        hkdf.derive(Some(keys.as_flattened_mut()))?;
        Ok(keys)
    })
}
