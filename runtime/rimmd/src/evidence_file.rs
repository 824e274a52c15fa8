//! The file of `scan --evidence`. It appears whole, and never in the place of another.

use std::path::{Path, PathBuf};

use rimm_error::{Error, Explain, Result};
use rimm_files::Draft;

const CHECK_FOLDER: &str = "Check that its folder exists and has room.";

pub struct EvidenceFile {
    path: PathBuf,
    draft: Draft,
}

impl EvidenceFile {
    /// Fails if evidence could not be kept at `path`.
    pub fn reserve(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_ok() && !is_empty_file(path) {
            return Err(Error::exists(
                format!("{} exists, and evidence never replaces a file", path.display()),
                "Give --evidence a new name, or move that file away.",
            ));
        }
        let draft = Draft::with_prefix(path, "evidence-");
        Ok(Self { path: path.into(), draft: draft.explain(cannot_write(path), CHECK_FOLDER)? })
    }

    pub fn keep(self, text: &str) -> Result<()> {
        let Self { path, draft } = self;
        draft.store(text.as_bytes()).explain(cannot_write(&path), CHECK_FOLDER)?;
        // The name may have been taken during the scan, whose evidence is still worth having.
        draft.place_or_keep(is_empty_file(&path)).or_else(|(error, kept)| {
            let cure = format!("This scan's evidence is in {}.", kept.display());
            Err(error).explain(cannot_write(&path), &cure)
        })
    }
}

/// Such as `mktemp` makes: nothing is lost with it.
fn is_empty_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
