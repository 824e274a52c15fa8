//! What a stopped relay leaves for its next start, so that a restart needs no reset of the host.
//!
//! Should the host have been reset unseen, no Inspector has the kept key, and no handshake succeeds.

use std::io;
use std::path::Path;

use rimm_error::{Explain, Result};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const CURE: &str = "Give `state` a file that the relay can write, in a folder that exists.";

#[derive(Debug, Serialize, Deserialize)]
pub struct KeptBoot {
    pub boot_id: String,
    #[serde(with = "hex")]
    pub key: Vec<u8>,
    pub mailbox_size: u32,
    pub smis_raised: u64,
    pub alerts: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    rimm_hcm_state: u32,
    boot: T,
}

pub fn keep(path: &Path, boot: &KeptBoot) -> Result<()> {
    let text = format!("{}\n", serde_json::json!(Record { rimm_hcm_state: FORMAT, boot }));
    rimm_files::write(path, text.as_bytes(), rimm_files::PRIVATE)
        .explain(format!("cannot write {}", path.display()), CURE)
}

/// Reads the file and removes it, because its count is wrong after the next SMI.
pub fn take(path: &Path) -> Result<Option<KeptBoot>> {
    let doing = format!("cannot use {}", path.display());
    // A folder that is of no use shows now, and not when there is something to keep.
    rimm_files::Draft::new(path).explain(&doing, CURE)?;
    let text = match rimm_files::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.explain(&doing, CURE)?,
    };
    let Ok(Record { rimm_hcm_state: FORMAT, boot }) = serde_json::from_slice(&text) else {
        let cause = format!("{doing}: it is not a relay's state of format {FORMAT}");
        return Err(rimm_error::Error::damaged(cause, "Delete it, and then reset the host."));
    };
    std::fs::remove_file(path).explain(&doing, CURE)?;
    Ok(Some(boot))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_of_format_1_opens_once_and_another_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("boot.json");
        std::fs::copy("../../tests/formats/rimm-hcm-state-1.json", &path).unwrap();
        assert_eq!(take(&path).unwrap().unwrap().smis_raised, 41);
        assert!(take(&path).unwrap().is_none());
        std::fs::write(&path, "{}").unwrap();
        assert!(take(&path).is_err() && path.exists());
    }
}
