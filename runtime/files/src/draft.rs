//! Files that appear whole or not at all: each is written under another name, and then renamed.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The mode of a file that only its owner may read.
pub const PRIVATE: u32 = 0o600;
/// The mode of a file that anyone may read.
pub const PUBLIC: u32 = 0o644;

/// Replaces `path` with a file of this content and mode, once that is on disk.
pub fn write(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let draft = Draft::new(path)?;
    draft.file().set_permissions(Permissions::from_mode(mode))?;
    draft.store(content)?;
    draft.replace().map(drop)
}

/// A private file beside `path` that is to become `path`. Dropping it removes it.
pub struct Draft {
    path: PathBuf,
    file: NamedTempFile,
}

impl Draft {
    pub fn new(path: &Path) -> io::Result<Self> {
        Self::with_prefix(path, ".draft-")
    }

    /// One whose own name starts with `prefix`.
    pub fn with_prefix(path: &Path, prefix: &str) -> io::Result<Self> {
        // Opened by us, so that an error does not name the draft, which means nothing to a user.
        let open =
            |name: &Path| File::options().write(true).create_new(true).mode(PRIVATE).open(name);
        let folder = path.parent().unwrap_or(path).join(".");
        let file = tempfile::Builder::new().prefix(prefix).make_in(folder, open)?;
        Ok(Self { path: path.into(), file })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Writes `content`, and waits until it is on disk.
    pub fn store(&self, content: &[u8]) -> io::Result<()> {
        self.file().write_all(content)?;
        self.file().sync_all()
    }

    /// Gives it its name, in place of any file that has that name.
    pub fn replace(self) -> io::Result<File> {
        Ok(self.file.persist(&self.path)?)
    }

    /// Gives it its name. Unless `overwrite`, that name must be free. A draft that cannot have its
    /// name stays under its own, which is given with the error.
    pub fn place_or_keep(self, overwrite: bool) -> Result<(), (io::Error, PathBuf)> {
        let placed = match overwrite {
            true => self.file.persist(&self.path),
            false => self.file.persist_noclobber(&self.path),
        };
        placed.map(drop).map_err(|mut refused| {
            refused.file.disable_cleanup(true);
            (refused.error, refused.file.path().into())
        })
    }
}
