//! The file `oracle.json` in a node's or a daemon's folder, which says where its baselines are.
//!
//! An empty Oracle cannot tell whether it is new, mistyped or emptied. The note can.

use std::io;
use std::path::{Path, PathBuf};

use rimm_error::{Error, ErrorKind, Explain, Result};
use serde::{Deserialize, Serialize};

use crate::sqlite::absolute;

const FORMAT: u32 = 1;
pub const NOTE: &str = "oracle.json";
pub const CURE: &str = "Name the Oracle that has them, or restore it from a backup. To start afresh \
                    instead, make sure that the node is sound, and run `rimm baseline init` with the \
                    same --node and --oracle, or --config.";

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Contents {
    format: u32,
    pub oracle: String,
    /// False from an operator's fresh start until the first baseline.
    pub baselines: bool,
}

pub(crate) struct LocationNote {
    pub folder: PathBuf,
    pub oracle: String,
}

/// One name for a file that may not exist, however its folder is reached.
pub fn full_name(path: &Path) -> String {
    let path = absolute(path);
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let resolved = folder.zip(path.file_name()).map(|(folder, name)| folder.join(name));
    resolved.unwrap_or(path).to_string_lossy().into()
}

impl LocationNote {
    /// `name` is the Oracle's location, less its secrets.
    pub fn new(folder: &Path, name: String) -> Self {
        let oracle = if name.contains("://") { name } else { full_name(Path::new(&name)) };
        Self { folder: folder.into(), oracle }
    }

    pub fn read(&self) -> Result<Option<Contents>> {
        let path = self.folder.join(NOTE);
        let doing = format!("cannot tell from {} where the baselines are", path.display());
        let note: Contents = match rimm_files::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => serde_json::from_slice(&text.explain(&doing, CURE)?).explain_as(
                ErrorKind::Damaged,
                &doing,
                CURE,
            )?,
        };
        if note.format != FORMAT {
            let cause = format!("{doing}: it has format {}", note.format);
            return Err(Error::unsupported(cause, "Upgrade rimmkit."));
        }
        Ok(Some(note))
    }

    pub fn write(&self, baselines: bool) -> Result<()> {
        let note = Contents { format: FORMAT, oracle: self.oracle.clone(), baselines };
        if self.read().is_ok_and(|old| old.is_some_and(|old| old == note)) {
            return Ok(());
        }
        let path = self.folder.join(NOTE);
        let text = format!("{}\n", serde_json::json!(note));
        let cure = "Check the folder's permissions and free space.";
        rimm_files::write(&path, text.as_bytes(), rimm_files::PRIVATE)
            .explain(format!("cannot write {}", path.display()), cure)
    }
}
