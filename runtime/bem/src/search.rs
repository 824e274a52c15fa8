//! Finds the kernel in a dump, which may have no CPU state to go by.
//!
//! A place counts only if the page tables there map the image, and the Inspector finds the image's
//! identity through them. What the dump says of itself only chooses between such places.

use std::sync::Arc;

use rimm_bundle::{Probe, Search};
use rimm_error::{Error, ErrorKind, Explain, Result};
use rimm_hcm::capture::{Dump, Format, Image, Placement};
use rimm_measure::{Context, Kernel};

use crate::locate::{Likeness, Located, likeness, locate, probe};
use crate::release::release_in;

const ANCHOR: &str = "the image's own page tables";
/// A loader need not place an image as coarsely as the image asks.
const LARGE_PAGE: u64 = 2 << 20;

/// What a search of all of a dump's memory gave.
pub struct Sightings {
    placements: Vec<Placement>,
    /// Of the kernels whose banners were seen, and the one that the dump names.
    releases: Vec<String>,
}

impl Sightings {
    pub async fn in_dump(dump: Arc<Dump>, context: &Context) -> Result<Self> {
        let bundle = context.bundle.clone();
        let search = move || {
            let (recipe, size) = (&bundle.plan.locate, bundle.plan.target.size);
            let Some(Search { start, length, root, .. }) = recipe.search else {
                return Err(Error::unsupported(
                    "the dump has no CPU state, and this Bundle cannot find its kernel without",
                    "Compile a Linux Bundle again. Xen needs a dump that QEMU has made.",
                ));
            };
            let align = recipe.align.min(LARGE_PAGE);
            let image = Image { size, align, root, area_start: start, area_length: length };
            let mut releases = Vec::from_iter(dump.claims.release.clone());
            if let Some(banner) = &recipe.banner {
                let texts = dump.texts(banner.align, &banner.prefix)?;
                releases.extend(texts.iter().filter_map(|text| release_in(text, &banner.prefix)));
            }
            releases.sort();
            releases.dedup();
            Ok(Self { placements: dump.search(image)?, releases })
        };
        let searched = tokio::task::spawn_blocking(search).await;
        searched.explain_as(ErrorKind::Internal, "the search of the dump failed", "")?
    }
}

/// The kernel that a dump's CPUs lead to, or None if only a search can find it.
pub async fn by_cpus(context: Context, dump: &Dump) -> Result<Option<Located>> {
    if !dump.has_cpus() {
        return Ok(None);
    }
    let can_search = context.bundle.plan.locate.search.is_some();
    match locate(context).await {
        // With no MSRs there are few anchors, and two hooked gates outvote the rest.
        Err(error) if can_search && error.kind == ErrorKind::OtherKernel => Ok(None),
        located => located.map(Some),
    }
}

/// The value of a probe that a Bundle may lack, and a dump too.
pub async fn optional(context: &Context, probe: Option<&Probe>) -> Option<u64> {
    let Probe { steps, value, .. } = probe?;
    context.run(steps, None, None).await.complete().and_then(|run| run.evaluate(value)).ok()
}

/// Chooses the kernel that was running. RAM may also hold those of earlier boots.
pub async fn choose(mut context: Context, dump: &Dump, seen: Sightings) -> Result<Located> {
    let bundle = context.bundle.clone();
    let (recipe, target) = (&bundle.plan.locate, &bundle.plan.target);
    let is_claimed =
        |base: u64| dump.claims.displacement == Some(base.wrapping_sub(target.link_base));
    let (mut found, mut unmeasured) = (Vec::new(), false);
    for Placement { base, root, levels } in seen.placements {
        context.kernel = Kernel { base, root, levels };
        let likeness = likeness(&context, recipe).await?;
        unmeasured |= likeness == Likeness::Unmeasured;
        if likeness.is_it() && (!dump.has_cpus() || is_in_use(&context).await) {
            let clock = recipe.search.as_ref().and_then(|search| search.clock.as_ref());
            let rank = (is_claimed(base), optional(&context, clock).await);
            found.push((rank, context.kernel, likeness == Likeness::Exact));
        }
    }
    found.sort_by_key(|(rank, ..)| *rank);
    let mut others = seen.releases;
    others.retain(|release| !target.name.split(' ').any(|word| word == release));
    let Some((rank, kernel, exact)) = found.pop() else {
        return Err(not_found(&target.name, dump, &others, unmeasured));
    };
    if found.last().is_some_and(|(other, ..)| *other == rank) {
        return Err(Error::unmeasured(
            format!("the dump holds {} more than once, and nothing says which ran", target.name),
            "Take a dump that has the CPUs' state, as QEMU's do.",
        ));
    }
    let passed_over = found.iter().map(|(_, other, _)| {
        let base = other.base;
        format!(
            "the dump also holds this kernel at {base:#x}, which was taken for an earlier boot's"
        )
    });
    let mut caveats: Vec<_> = passed_over.collect();
    if dump.claims.displacement.is_some() && !rank.0 {
        caveats.push("the dump's VMCOREINFO gives another place, where this kernel is not".into());
    }
    caveats.extend(others.iter().filter(|_| !dump.has_cpus()).map(|release| {
        format!(
            "the dump also names the release {release}; if that one ran, give its image instead"
        )
    }));
    Ok(Located { kernel, anchors: vec![ANCHOR.into()], exact, caveats })
}

/// Whether some CPU's page tables lead to this kernel.
async fn is_in_use(context: &Context) -> bool {
    for cpu in 0..context.cpus {
        if probe(context, &context.bundle.plan.locate.root, cpu).await == Ok(context.kernel.root) {
            return true;
        }
    }
    false
}

fn not_found(kernel: &str, dump: &Dump, others: &[String], unmeasured: bool) -> Error {
    let image = "Give the image that the machine had booted, with --kernel IMAGE.";
    if !others.is_empty() {
        let releases = others.join(" or ");
        let cause = format!("the dump is not of {kernel}: it gives its release as {releases}");
        Error::other_kernel(cause, image)
    } else if unmeasured {
        let cause = format!("the dump lacks the pages by which {kernel} is known");
        Error::unmeasured(cause, "Take a dump that has all of the kernel's memory.")
    } else if dump.format == Format::Raw {
        Error::other_kernel(
            format!(
                "{kernel} is not in the dump as this layout has it: the file may have lost the \
                 holes between its ranges, as LiME's format=raw does"
            ),
            format!("Give a copy of the machine's /proc/iomem with --layout. {image}"),
        )
    } else {
        Error::other_kernel(format!("the dump is of another kernel than {kernel}"), image)
    }
}
