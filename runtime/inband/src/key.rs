//! A node's attestation key, and the file that pins it.

use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::ecdsa::EcdsaSig;
use openssl::nid::Nid;
use openssl::pkey::Public;
use openssl::sha::sha256;
use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::{Deserialize, Serialize};

use crate::tpm;

const FORMAT: u32 = 1;
const PIN_AGAIN: &str = "Restore the file, or run `rimm hcm pin NODE --replace`.";

/// A restricted signing key of a TPM.
pub struct AttestationKey {
    public: Vec<u8>,
    key: EcKey<Public>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    rimm_attestation_key: u32,
    #[serde(with = "hex", default)]
    public: Vec<u8>,
}

impl AttestationKey {
    /// From a `TPMT_PUBLIC`. That a TPM holds the key is the word of whoever gave it.
    pub fn new(public: &[u8]) -> Result<Self> {
        let cure = "Run the agent that `rimm firmware agent` builds.";
        let parsed = tpm::Public::parse(public)?;
        if !parsed.is_restricted_signer() {
            let cause = "the attestation key is not a restricted signing key, fixed to its TPM";
            return Err(Error::untrusted(cause, cure));
        }
        let on_curve = || {
            let group = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
            let (x, y) = (BigNum::from_slice(parsed.x)?, BigNum::from_slice(parsed.y)?);
            EcKey::from_public_key_affine_coordinates(&group, &x, &y)
        };
        let key = on_curve()
            .map_err(|_| Error::untrusted("the attestation key is not on P-256", cure))?;
        Ok(Self { public: public.to_vec(), key })
    }

    pub fn from_text(text: &str) -> Result<Self> {
        let stored: Stored = serde_json::from_str(text).explain_as(
            ErrorKind::Damaged,
            "it is not a pinned attestation key",
            PIN_AGAIN,
        )?;
        if stored.rimm_attestation_key != FORMAT {
            let cause = format!("it has format version {}", stored.rimm_attestation_key);
            return Err(Error::unsupported(cause, "Upgrade rimmkit."));
        }
        Self::new(&stored.public).map_err(|error| error.with_cure(PIN_AGAIN))
    }

    pub fn to_text(&self) -> String {
        let stored = Stored { rimm_attestation_key: FORMAT, public: self.public.clone() };
        format!("{:#}\n", serde_json::json!(stored))
    }

    pub fn public(&self) -> &[u8] {
        &self.public
    }

    /// What the TPM itself calls the key, in hex.
    pub fn name(&self) -> String {
        format!("{:04x}{}", tpm::SHA256, hex::encode(sha256(&self.public)))
    }

    /// Whether `signature`, a `TPMT_SIGNATURE`, is this key's over `message`.
    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let check = |(r, s)| {
            EcdsaSig::from_private_components(BigNum::from_slice(r)?, BigNum::from_slice(s)?)?
                .verify(&sha256(message), &self.key)
        };
        tpm::signature(signature).is_ok_and(|parts| check(parts).unwrap_or(false))
    }
}
