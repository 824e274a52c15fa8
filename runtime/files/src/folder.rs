//! Private folders and files, and locks.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Makes a folder and its parents, for their owner alone. One that exists stays as it is.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether anyone but its owner has any right to a file.
pub fn is_open_to_others(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
}

/// Waits for a folder's lock, which is held until the result is dropped.
pub fn lock_folder(path: &Path) -> io::Result<File> {
    let folder = File::open(path)?;
    folder.lock().map(|()| folder)
}

/// Opens a file that is there only to be locked, and makes it if it is missing.
pub fn open_lock_file(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}
