//! The note, in a node's or a daemon's own folder, of where its baselines are.
//!
//! An empty Oracle cannot tell whether it is new, mistyped or emptied. The note can.

use std::fs::DirBuilder;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rimm_wire::{Error, Explain, Result};
use serde::{Deserialize, Serialize};

use crate::fault::Kind;
use crate::pool::lock;
use crate::sql::sql;
use crate::store::absolute;
use crate::{Oracle, now_ms, sqlite};

const FORMAT: u32 = 1;
const NOTE: &str = "oracle.json";
const CURE: &str = "Name the Oracle that has them, or restore it from a backup. To start afresh \
                    instead, make sure that the node is sound, and run `rimm baseline init` with the \
                    same --node and --oracle, or --config.";

#[derive(PartialEq, Serialize, Deserialize)]
struct Note {
    format: u32,
    oracle: String,
    /// False from an operator's fresh start until the first baseline.
    baselines: bool,
}

pub(crate) struct Home {
    folder: PathBuf,
    oracle: String,
}

/// One name for a file that may not exist, however its folder is reached.
fn full_name(path: &Path) -> String {
    let path = absolute(path);
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let resolved = folder.zip(path.file_name()).map(|(folder, name)| folder.join(name));
    resolved.unwrap_or(path).to_string_lossy().into()
}

impl Home {
    fn new(folder: &Path, location: &str) -> Self {
        let name = Oracle::redact(location);
        let oracle = if location.contains("://") { name } else { full_name(Path::new(&name)) };
        Self { folder: folder.into(), oracle }
    }

    fn read(&self) -> Result<Option<Note>> {
        let path = self.folder.join(NOTE);
        let doing = format!("cannot tell from {} where the baselines are", path.display());
        let note: Note = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => serde_json::from_slice(&text.explain(&doing, CURE)?).explain(&doing, CURE)?,
        };
        if note.format != FORMAT {
            let cause = format!("{doing}: it has format {}", note.format);
            return Err(Error::new(cause, "Upgrade rimmkit."));
        }
        Ok(Some(note))
    }

    fn write(&self, baselines: bool) -> Result<()> {
        let note = Note { format: FORMAT, oracle: self.oracle.clone(), baselines };
        if self.read().is_ok_and(|old| old.is_some_and(|old| old == note)) {
            return Ok(());
        }
        let path = self.folder.join(NOTE);
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            writeln!(draft, "{}", serde_json::json!(note))?;
            draft.as_file().sync_all()?;
            draft.persist(&path).map(drop).map_err(std::io::Error::from)
        };
        let cure = "Check the folder's permissions and free space.";
        write().explain(format!("cannot write {}", path.display()), cure)
    }

    /// Fails unless an Oracle with no baselines may be used.
    async fn allow_empty(&self, node: Option<&str>) -> Result<()> {
        let own = full_name(&self.folder.join("oracle.sqlite"));
        let known = match self.read()? {
            Some(note) if note.oracle == self.oracle && !note.baselines => return Ok(()),
            Some(note) => note.oracle,
            None if own != self.oracle
                && Path::new(&own).exists()
                && Oracle::open(&own).await?.has_baselines(node).await? =>
            {
                own
            }
            None => return Ok(()),
        };
        let (folder, oracle) = (self.folder.display(), &self.oracle);
        let cause = if known == *oracle {
            format!("the baselines of {folder} are lost: the Oracle {oracle} is missing or empty")
        } else {
            format!("the baselines of {folder} are in {known}, and the Oracle {oracle} has none")
        };
        Err(Error::new(cause, CURE))
    }
}

impl Oracle {
    /// Opens the Oracle of the node or daemon that owns `folder`. If that has had baselines, it
    /// refuses an Oracle that holds none, or none of `node`.
    pub async fn open_for(location: &str, folder: &Path, node: Option<&str>) -> Result<Self> {
        let home = Home::new(folder, location);
        // A refusal should leave no file behind.
        if Self::redact(location) == location
            && !location.contains("://")
            && Path::new(location).try_exists().is_ok_and(|exists| !exists)
        {
            home.allow_empty(node).await?;
        }
        let oracle = Self::open(location).await?;
        let used = oracle.has_baselines(node).await?;
        if !used {
            home.allow_empty(node).await?;
        }
        *lock(&oracle.0.home) = Some(home).filter(|_| location != ":memory:");
        if used {
            oracle.tell_home();
        }
        Ok(oracle)
    }

    /// An operator's fresh start: lets the owner of `folder` use this Oracle even if it is empty.
    /// A damaged file makes way for a new one, and its new name is returned.
    pub async fn init(
        location: &str,
        folder: Option<&Path>,
        actor: &str,
    ) -> Result<Option<PathBuf>> {
        let mut aside = None;
        if Self::connect(location).await.is_err_and(|fault| fault.kind == Kind::Damaged) {
            let old = sqlite::files(Path::new(location));
            let name = PathBuf::from(format!("{}.damaged-{}", old[0].display(), now_ms()));
            for (from, to) in old.iter().zip(sqlite::files(&name)).filter(|(f, _)| f.exists()) {
                let doing = format!("cannot set {} aside", from.display());
                std::fs::rename(from, to).explain(doing, "Check the folder's permissions.")?;
            }
            aside = Some(name);
        }
        if let Some(folder) = folder {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            made.explain(format!("cannot make {}", folder.display()), "Check its permissions.")?;
        }
        let oracle = Self::open(location).await?;
        let subject = folder.map(|folder| folder.display().to_string()).unwrap_or_default();
        let detail = aside.as_ref().map(|old| format!("the damaged file is {}", old.display()));
        oracle.audit(actor, "started afresh", &subject, &detail.unwrap_or_default()).await?;
        oracle.close().await;
        folder.map_or(Ok(()), |folder| Home::new(folder, location).write(false))?;
        Ok(aside)
    }

    /// Whether the owner of `folder` has ever had an Oracle, as far as its note says.
    pub fn is_known_to(folder: &Path) -> bool {
        folder.join(NOTE).exists()
    }

    /// Notes in the owner's folder that there are baselines here.
    pub(crate) fn tell_home(&self) {
        if let Some(Err(error)) = lock(&self.0.home).take().map(|home| home.write(true)) {
            tracing::warn!("the loss of the whole Oracle would go unnoticed: {error}");
        }
    }

    async fn has_baselines(&self, node: Option<&str>) -> Result<bool> {
        let select = "SELECT id FROM baselines_taken WHERE $1 = '' OR node IN ($1, '') LIMIT 1";
        Ok(!self.read(sql(select).bind(node.unwrap_or_default())).await?.is_empty())
    }
}
