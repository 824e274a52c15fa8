//! The file of `scan --evidence`. It appears whole, and never in the place of another.

use std::io::Write;
use std::path::{Path, PathBuf};

use rimm_wire::{Error, Explain, Result};
use tempfile::NamedTempFile;

const CHECK_FOLDER: &str = "Check that its folder exists and has room.";

pub struct EvidenceFile {
    path: PathBuf,
    draft: NamedTempFile,
}

impl EvidenceFile {
    /// Fails if evidence could not be kept at `path`.
    pub fn reserve(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_ok() && !is_empty_file(path) {
            return Err(Error::new(
                format!("{} exists, and evidence never replaces a file", path.display()),
                "Give --evidence a new name, or move that file away.",
            ));
        }
        let draft = NamedTempFile::with_prefix_in("evidence-", folder_of(path));
        Ok(Self { path: path.into(), draft: draft.explain(cannot_write(path), CHECK_FOLDER)? })
    }

    pub fn keep(self, text: &str) -> Result<()> {
        let Self { path, mut draft } = self;
        let written = draft.write_all(text.as_bytes()).and_then(|()| draft.as_file().sync_all());
        written.explain(cannot_write(&path), CHECK_FOLDER)?;
        let placed = match is_empty_file(&path) {
            true => draft.persist(&path),
            false => draft.persist_noclobber(&path),
        };
        // The name was taken during the scan, whose evidence is still worth having.
        let Err(refused) = placed else { return Ok(()) };
        let (_, other) = refused.file.keep().explain(cannot_write(&path), CHECK_FOLDER)?;
        Err(Error::new(
            format!("{}: {}", cannot_write(&path), refused.error),
            format!("This scan's evidence is in {}.", other.display()),
        ))
    }
}

/// Such as `mktemp` makes: nothing is lost with it.
fn is_empty_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).join(".")
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
