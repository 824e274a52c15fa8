//! Verifies an in-band node's Inspector key with the node's TPM, since an in-band HCM cannot be
//! trusted for that.

use std::io;
use std::path::Path;

use rimm_error::{Error, Explain, Result};
use rimm_hcm::{Hcm, State, Status, Transport};
use rimm_inband::{Attestation, AttestationKey, Nonce};

use crate::crypto::openssl;

const PIN_IT: &str = "While you trust the node, run `rimm hcm pin NODE`.";

fn read(path: &Path) -> Result<Option<AttestationKey>> {
    let in_file = |error: Error| error.context(path.display());
    match rimm_files::read_text(path) {
        Ok(text) => AttestationKey::from_text(&text).map(Some).map_err(in_file),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).explain(format!("cannot read {}", path.display()), PIN_IT),
    }
}

/// The key that `path` pins.
pub fn pinned_key(path: &Path) -> Result<AttestationKey> {
    let cause = || format!("no attestation key is pinned for the node in {}", path.display());
    read(path)?.ok_or_else(|| Error::not_found(cause(), PIN_IT))
}

async fn challenge(hcm: &mut dyn Hcm) -> Result<(Nonce, Attestation)> {
    let mut nonce = Nonce::default();
    openssl(|| openssl::rand::rand_bytes(&mut nonce))?;
    Ok((nonce, hcm.attest(&nonce).await?))
}

/// Succeeds only if the firmware recorded `offered` in the pinned TPM. Gives that TPM's key.
pub async fn attest(hcm: &mut dyn Hcm, offered: &[u8]) -> Result<AttestationKey> {
    let path = hcm.attestation_key().ok_or_else(|| {
        Error::not_found(
            "the node is in-band, and no attestation key is pinned for it",
            "Run `rimm hcm pin HOST:PORT --attestation-key FILE`, and name that file as the \
             node's `attestation_key`.",
        )
    })?;
    let pinned = pinned_key(path)?;
    let (nonce, attestation) = challenge(hcm).await?;
    rimm_inband::verify(&attestation, &pinned, &nonce, offered).map(|()| pinned)
}

/// Takes the node's word for which key is its TPM's, if all else verifies, and writes it to `path`.
pub async fn pin(hcm: &mut dyn Hcm, path: &Path, replace: bool) -> Result<AttestationKey> {
    let status = hcm.status().await?;
    if status.transport != Transport::InBand {
        let cure = "Nothing is needed: its HCM pins the Inspector's key at each boot.";
        return Err(Error::invalid("the node is not in-band", cure));
    }
    let offered = inspector_key(&status)?;
    let (nonce, attestation) = challenge(hcm).await?;
    let known = if replace { None } else { read(path)? };
    let is_new = known.is_none();
    let key = known.map_or_else(|| AttestationKey::new(&attestation.public), Ok)?;
    rimm_inband::verify(&attestation, &key, &nonce, offered)?;
    if is_new {
        rimm_files::write(path, key.to_text().as_bytes(), rimm_files::PUBLIC)
            .explain(format!("cannot write {}", path.display()), "Check its folder.")?;
    }
    Ok(key)
}

/// The key that `status` gives, or why the node has none.
pub(crate) fn inspector_key(status: &Status) -> Result<&[u8]> {
    match &status.state {
        State::Ready { key } => Ok(key),
        State::Booting => {
            Err(Error::unreachable("the node is booting", "Try again when it is up."))
        }
        State::Failed { reason, cure } => Err(Error::unmeasured(
            format!("the node cannot be measured: {reason}"),
            cure.as_deref().unwrap_or("Reset it (`rimm lab reset` for a lab node)."),
        )),
    }
}
