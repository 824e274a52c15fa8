//! Tells which of its group's kernels a node runs, by looking for each in the node's memory.

use std::sync::Arc;

use rimm_bem::{Located, Opening, Session};
use rimm_error::{Error, ErrorKind, Result};
use rimm_oracle::Oracle;

use crate::config::{ConfiguredBundle, GroupBundle, LoadedGroup};

pub struct KnownKernel {
    opening: Opening,
    bundle: Arc<GroupBundle>,
    located: Located,
}

pub struct UnknownKernel {
    /// What it says that it is, which decides nothing.
    pub release: Option<String>,
    /// The group has another build of that release.
    pub has_namesake: bool,
}

/// Tries the kernel named `likely` first.
pub async fn recognise(
    mut opening: Opening,
    group: &LoadedGroup,
    likely: &str,
) -> Result<Result<KnownKernel, UnknownKernel>> {
    let mut bundles = group.bundles.clone();
    bundles.sort_by_key(|one| one.outline.bundle.plan.target.name != likely);
    let (mut found, mut failure) = (None, None);
    for bundle in &bundles {
        match opening.locate(&bundle.outline.bundle).await {
            Ok(located) if located.exact => {
                found = Some((bundle.clone(), located));
                break;
            }
            // It is taken for this kernel, altered, only if it is exactly no other.
            Ok(located) => found = found.or(Some((bundle.clone(), located))),
            Err(error) if opening.broken().is_some() => return Err(error),
            Err(error) if error.kind == ErrorKind::OtherKernel => {}
            // Another Bundle may need fewer primitives, so each is tried.
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if let Some((bundle, located)) = found {
        return Ok(Ok(KnownKernel { opening, bundle, located }));
    }
    failure.map_or(Ok(()), Err)?;
    let release = match bundles.iter().find(|one| one.outline.bundle.plan.locate.banner.is_some()) {
        Some(one) => opening.claimed_release(&one.outline.bundle).await,
        None => None,
    };
    opening.broken().cloned().map_or(Ok(()), Err)?;
    let mut names = group.outlines().flat_map(|one| one.bundle.plan.target.name.split(' '));
    let has_namesake = names.any(|word| Some(word) == release.as_deref());
    Ok(Err(UnknownKernel { release, has_namesake }))
}

impl KnownKernel {
    pub async fn is_starting(&mut self) -> Result<bool> {
        self.opening.is_starting(&self.bundle.outline.bundle, &self.located).await
    }

    /// Loads the kernel's Bundle, and starts a session with it.
    pub async fn open(
        self,
        oracle: &Oracle,
        node: &str,
    ) -> Result<(Session, Arc<ConfiguredBundle>)> {
        let configured = self.bundle.load().await?;
        let (bundle, oracle) = (configured.bundle.clone(), oracle.clone());
        let mut session =
            Session::begin(self.opening, bundle, self.located, oracle, node.into()).await?;
        session.set_waivers(configured.waivers.clone());
        Ok((session, configured))
    }
}

impl UnknownKernel {
    pub fn error(&self, group: &LoadedGroup) -> Error {
        let claim = match &self.release {
            Some(release) if self.has_namesake => {
                format!(": it gives its release as {release}, and is not the group's build of that")
            }
            Some(release) => format!(": it gives its release as {release}"),
            None => String::new(),
        };
        let supply = match group.has_folder() {
            true => "Put that kernel, from a source that you trust, in the group's folder.",
            false => "Add that kernel to the group, from a source that you trust, and reload.",
        };
        Error::other_kernel(
            format!("the node runs a kernel that none of its group's Bundles is for{claim}"),
            format!("{supply} If it is there, the kernel's entry points have been changed."),
        )
    }
}
