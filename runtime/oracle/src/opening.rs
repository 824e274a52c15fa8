//! Opens an Oracle for the node or daemon that owns a folder, so that lost baselines are noticed.

use std::path::{Path, PathBuf};

use rimm_error::{Error, Explain, Result};

use crate::db_error::Kind;
use crate::location_note::{CURE, LocationNote, NOTE, full_name};
use crate::pool::lock;
use crate::sql::sql;
use crate::{Oracle, now_ms, sqlite};

/// Fails unless an Oracle with no baselines may be used.
async fn allow_empty(note_file: &LocationNote, node: Option<&str>) -> Result<()> {
    let own = full_name(&note_file.folder.join("oracle.sqlite"));
    let known = match note_file.read()? {
        Some(note) if note.oracle == note_file.oracle && !note.baselines => return Ok(()),
        Some(note) => note.oracle,
        None if own != note_file.oracle
            && Path::new(&own).exists()
            && Oracle::open(&own).await?.has_baselines(node).await? =>
        {
            own
        }
        None => return Ok(()),
    };
    let (folder, oracle) = (note_file.folder.display(), &note_file.oracle);
    let cause = if known == *oracle {
        format!("the baselines of {folder} are lost: the Oracle {oracle} is missing or empty")
    } else {
        format!("the baselines of {folder} are in {known}, and the Oracle {oracle} has none")
    };
    Err(Error::not_found(cause, CURE))
}

impl Oracle {
    /// Opens the Oracle of the node or daemon that owns `folder`. If that has had baselines, it
    /// refuses an Oracle that holds none, or none of `node`.
    pub async fn open_for(location: &str, folder: &Path, node: Option<&str>) -> Result<Self> {
        let note_file = LocationNote::new(folder, Self::redact(location));
        // A refusal should leave no file behind.
        if Self::redact(location) == location
            && !location.contains("://")
            && Path::new(location).try_exists().is_ok_and(|exists| !exists)
        {
            allow_empty(&note_file, node).await?;
        }
        let oracle = Self::open(location).await?;
        let used = oracle.has_baselines(node).await?;
        if !used {
            allow_empty(&note_file, node).await?;
        }
        *lock(&oracle.0.note_file) = Some(note_file).filter(|_| location != ":memory:");
        if used {
            oracle.note_baselines();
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
        if Self::connect(location).await.is_err_and(|error| error.kind == Kind::Damaged) {
            let old = sqlite::files(Path::new(location));
            let name = PathBuf::from(format!("{}.damaged-{}", old[0].display(), now_ms()));
            for (from, to) in old.iter().zip(sqlite::files(&name)).filter(|(f, _)| f.exists()) {
                let doing = format!("cannot set {} aside", from.display());
                std::fs::rename(from, to).explain(doing, "Check the folder's permissions.")?;
            }
            aside = Some(name);
        }
        if let Some(folder) = folder {
            let made = rimm_files::create_private_folder(folder);
            made.explain(format!("cannot make {}", folder.display()), "Check its permissions.")?;
        }
        let oracle = Self::open(location).await?;
        let subject = folder.map(|folder| folder.display().to_string()).unwrap_or_default();
        let detail = aside.as_ref().map(|old| format!("the damaged file is {}", old.display()));
        oracle.audit(actor, "started afresh", &subject, &detail.unwrap_or_default()).await?;
        oracle.close().await;
        folder.map_or(Ok(()), |folder| {
            LocationNote::new(folder, Self::redact(location)).write(false)
        })?;
        Ok(aside)
    }

    /// Whether the owner of `folder` has ever had an Oracle, as far as its note says.
    pub fn is_known_to(folder: &Path) -> bool {
        folder.join(NOTE).exists()
    }

    /// Notes in the owner's folder that there are baselines here.
    pub(crate) fn note_baselines(&self) {
        if let Some(Err(error)) =
            lock(&self.0.note_file).take().map(|note_file| note_file.write(true))
        {
            tracing::warn!("the loss of the whole Oracle would go unnoticed: {error}");
        }
    }

    async fn has_baselines(&self, node: Option<&str>) -> Result<bool> {
        let select = "SELECT id FROM baselines_taken WHERE $1 = '' OR node IN ($1, '') LIMIT 1";
        Ok(!self.read(sql(select).bind(node.unwrap_or_default())).await?.is_empty())
    }
}
