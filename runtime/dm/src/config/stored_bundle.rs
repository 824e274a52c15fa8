//! A Bundle that waits on disk, and is in memory only while some node runs its kernel.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use rimm_bundle::Bundle;
use rimm_error::{ErrorKind, Explain, Result};
use tokio::sync::Mutex;

const CURE: &str = "Check the free space in TMPDIR.";

/// The Bundles in use, by digest. It outlasts a reload, so that no Bundle is in memory twice.
static IN_USE: Mutex<BTreeMap<[u8; 32], Weak<Bundle>>> = Mutex::const_new(BTreeMap::new());

pub struct StoredBundle {
    pub outline: Arc<Bundle>,
    /// A copy with no name, so that what is loaded later is what was checked now.
    copy: File,
    length: usize,
}

impl StoredBundle {
    pub fn new(bundle: &Bundle) -> Result<Self> {
        let doing = "cannot keep a copy of a Bundle";
        let mut copy = tempfile::tempfile().explain(doing, CURE)?;
        copy.write_all(bundle.bytes()).explain(doing, CURE)?;
        Ok(Self { outline: Arc::new(bundle.outline()), copy, length: bundle.bytes().len() })
    }

    pub async fn load(self: Arc<Self>) -> Result<Arc<Bundle>> {
        let mut in_use = IN_USE.lock().await;
        if let Some(bundle) = in_use.get(&self.outline.digest).and_then(Weak::upgrade) {
            return Ok(bundle);
        }
        let doing = "cannot read the copy of a Bundle";
        let parse = tokio::task::spawn_blocking(move || {
            let mut bytes = vec![0; self.length];
            self.copy.read_exact_at(&mut bytes, 0).explain(doing, "Reload the config.")?;
            Bundle::parse(bytes)
        });
        let bundle = Arc::new(parse.await.explain_as(ErrorKind::Internal, doing, "")??);
        in_use.retain(|_, other| other.strong_count() > 0);
        in_use.insert(bundle.digest, Arc::downgrade(&bundle));
        Ok(bundle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_is_in_memory_once_and_only_while_it_is_used() {
        let sample = include_bytes!("../../../../tests/formats/version-1.bundle");
        let bundle = Bundle::parse(sample.to_vec()).unwrap();
        let [one, other] = [(); 2].map(|()| Arc::new(StoredBundle::new(&bundle).unwrap()));
        assert!(one.outline.bytes().is_empty());
        let (first, second) = (one.clone().load().await.unwrap(), other.load().await.unwrap());
        assert!(Arc::ptr_eq(&first, &second));
        let watched = Arc::downgrade(&first);
        drop((first, second));
        assert!(watched.upgrade().is_none());
        assert_eq!(one.load().await.unwrap().bytes(), sample);
    }
}
