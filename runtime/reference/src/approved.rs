//! The modules whose files the site has approved, and which build of one is loaded.

use rimm_bundle::ApprovedModule;
use rimm_measure::{Job, Request};

/// The builds of this name whose approvals stand.
pub fn builds<'a>(job: &'a Job, name: &str) -> Vec<&'a ApprovedModule> {
    let all = job.context.bundle.plan.site.iter().flat_map(|site| &site.modules);
    let stands = |one: &&ApprovedModule| job.module_approval(name, Some(&one.content)).stands();
    all.filter(|one| one.name == name).filter(stands).collect()
}

/// The build that a module with these `bases` says that it is. That decides only which file it is
/// held to. `request` is one for the `code` primitive, with any span.
pub async fn choose<'a>(
    job: &Job,
    request: Request,
    bases: &[Option<u64>],
    builds: &[&'a ApprovedModule],
) -> Option<&'a ApprovedModule> {
    for build in builds {
        let Some(id) = &build.build_id else { continue };
        let start = bases.get(id.space).copied().flatten().unwrap_or(0).saturating_add(id.offset);
        let span = Some(start..start.saturating_add(id.length)).filter(|span| !span.is_empty());
        let items =
            job.context.measure(Request { span: Some(span?), ..request.clone() }).await.items;
        if matches!(&items[..], [note] if hex::encode(&note.value) == id.digest) {
            return Some(build);
        }
    }
    builds.iter().copied().rfind(|build| build.build_id.is_none())
}
