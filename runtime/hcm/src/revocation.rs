//! Which of the daemons' certificates an HCM still accepts.
//!
//! Each of them carries a generation, which a renewal keeps and a revocation raises. An HCM refuses
//! every generation before the newest that it has met or been told of. So one revocation shuts out
//! all earlier certificates, even those that the operator has no record of.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::{Deserialize, Serialize};

pub(crate) const WRITABLE: &str = "Check the folder's permissions and free space.";

const FILE: &str = "revoked.json";
const VERSION: u32 = 1;
const RESTORE: &str = "Copy that file from the operator's folder, or from another HCM's.";
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    rimm_revoked: u32,
    before_generation: u64,
}

/// The oldest generation that `folder` does not record as revoked.
pub(crate) fn recorded(folder: &Path) -> Result<u64> {
    let path = folder.join(FILE);
    let doing = format!("cannot read {}", path.display());
    let text = match rimm_files::read_text(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            return Ok(0);
        }
        text => text.explain(&doing, RESTORE)?,
    };
    match serde_json::from_str(&text).explain_as(ErrorKind::Damaged, &doing, RESTORE)? {
        Record { rimm_revoked: VERSION, before_generation } => Ok(before_generation),
        Record { rimm_revoked, .. } => Err(Error::unsupported(
            format!("{doing}: its format is {rimm_revoked}"),
            "Upgrade rimmkit.",
        )),
    }
}

/// Records in `folder` that all before `generation` is revoked. It never takes a revocation back.
pub(crate) fn record(folder: &Path, generation: u64) -> Result<()> {
    if recorded(folder)? >= generation {
        return Ok(());
    }
    let text = serde_json::json!(Record { rimm_revoked: VERSION, before_generation: generation });
    rimm_files::write(&folder.join(FILE), format!("{text}\n").as_bytes(), rimm_files::PUBLIC)
        .explain(format!("cannot record the revocation in {}", folder.display()), WRITABLE)
}

/// A running HCM's rule. The file is read each time, and one that cannot be read admits nobody.
pub(crate) struct RevocationList {
    folder: PathBuf,
    oldest: AtomicU64,
    writing: Mutex<()>,
}

impl RevocationList {
    pub fn of(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.into(),
            oldest: recorded(folder)?.into(),
            writing: Mutex::new(()),
        })
    }

    /// Lets in a client of `generation`, which revokes all earlier ones.
    ///
    /// If that cannot be recorded, it holds until a restart, and this one client is told so.
    pub fn admit(&self, generation: u64) -> Result<()> {
        self.check(generation)?;
        let _turn = self.writing.lock();
        if self.oldest.fetch_max(generation, Ordering::SeqCst) < generation {
            record(&self.folder, generation)?;
        }
        Ok(())
    }

    /// Returns when a client that was let in is no longer welcome.
    pub async fn until_revoked(&self, generation: u64) -> Error {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if let Err(error) = self.check(generation) {
                return error;
            }
        }
    }

    fn check(&self, generation: u64) -> Result<()> {
        let recorded = recorded(&self.folder)?;
        if generation < self.oldest.fetch_max(recorded, Ordering::SeqCst).max(recorded) {
            let cure = "Copy the current client.pem and client.key from the operator's folder.";
            return Err(Error::untrusted("this client's certificate has been revoked", cure));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_opens() {
        assert_eq!(recorded(Path::new("../../tests/formats/revoked-1")), Ok(3));
    }
}
