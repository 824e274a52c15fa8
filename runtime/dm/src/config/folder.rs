//! A group's folder of kernels or of Bundles, as it was when it was last read.
//!
//! A file in it that cannot be used is a problem to report, and never keeps the others from use.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rimm_error::{Error, Explain, Result};

use super::bundles::BundleLoader;
use super::compiler::Compiler;
use super::stored_bundle::StoredBundle;
use super::{Group, Kernel};

#[derive(Clone, Default)]
pub struct Folder {
    /// See [`stamp`].
    pub stamp: u64,
    /// Each with its file, the one to prefer first.
    pub bundles: Vec<(PathBuf, Arc<StoredBundle>)>,
    /// Why a kernel in it has no Bundle.
    pub failures: Vec<Error>,
    /// Why a file in it that looks like a kernel is none.
    pub problems: Vec<String>,
    /// By the kernel's fingerprint.
    compiled: BTreeMap<String, Arc<StoredBundle>>,
}

impl Folder {
    /// Compiles only for the kernels that `before` did not have.
    pub fn read(
        path: &Path,
        group: &Group,
        loader: &mut BundleLoader,
        before: &Self,
    ) -> Result<Self> {
        let mut folder = Self { stamp: stamp(path)?, ..Self::default() };
        if group.packs.is_empty() {
            for file in entries(path)?.into_iter().filter(|file| is_bundle(file)) {
                folder.add(loader.read(&file), file);
            }
            return Ok(folder);
        }
        let listing = Compiler(loader.config).kernels_in(path)?;
        folder.problems = listing.problems.into_iter().map(|problem| problem.cause).collect();
        for listed in listing.kernels {
            let kernel = Kernel { image: listed.kernel, symbols: None, modules: None, types: None };
            let known = before.compiled.get(&listed.fingerprint).cloned();
            let stored = known.map_or_else(|| loader.compile(group, &kernel), Ok);
            folder.compiled.extend(stored.clone().map(|stored| (listed.fingerprint, stored)));
            folder.add(stored, listed.file);
        }
        Ok(folder)
    }

    fn add(&mut self, stored: Result<Arc<StoredBundle>>, file: PathBuf) {
        match stored {
            Ok(stored) => self.bundles.push((file, stored)),
            Err(error) => self.failures.push(error),
        }
    }
}

fn is_bundle(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "bundle")
}

/// In order, less the hidden ones, as which rsync and others write a file until it is whole.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let doing = format!("cannot read the folder {}", folder.display());
    let listed = folder.read_dir().explain(doing, "Make it, or check its permissions.")?;
    let shown =
        listed.flatten().filter(|one| !one.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|one| one.path()).collect();
    paths.sort();
    Ok(paths)
}

/// A number that changes when a file in the folder comes, goes or is written to.
pub fn stamp(folder: &Path) -> Result<u64> {
    let mut stamp = DefaultHasher::new();
    // Only the folder's own links are followed. Those of an unpacked root may lead anywhere.
    let own = entries(folder)?.into_iter().map(|path| (path.metadata(), path));
    let mut waiting: Vec<_> = own.collect();
    while let Some((facts, path)) = waiting.pop() {
        let Ok(facts) = facts else { continue };
        (&path, facts.len(), facts.ctime(), facts.ctime_nsec()).hash(&mut stamp);
        if facts.is_dir() {
            let inner = entries(&path).unwrap_or_default().into_iter();
            waiting.extend(inner.map(|path| (path.symlink_metadata(), path)));
        }
    }
    Ok(stamp.finish())
}
