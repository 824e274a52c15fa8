//! Finds the kernel's base and page tables by the steps that the Bundle gives, without trusting the
//! node.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use rimm_bundle::{Identity, Locate, Probe};
use rimm_error::{Error, Result};
use rimm_measure::Kernel;
use rimm_wire::Status;

use rimm_measure::{Context, Run};

/// The kernel, and the anchors that agreed on its base.
///
/// One hooked anchor must be a finding of some Check and not the end of the scan, so anchors vote.
pub async fn locate(mut context: Context) -> Result<(Kernel, Vec<String>)> {
    let bundle = context.bundle.clone();
    let recipe = &bundle.plan.locate;
    let ballots: Vec<(&Probe, u16)> = recipe
        .anchors
        .iter()
        .flat_map(|anchor| (0..context.cpus).map(move |cpu| (anchor, cpu)))
        .collect();
    let bases = join_all(ballots.iter().map(|(anchor, cpu)| probe(&context, anchor, *cpu))).await;

    let mut votes: BTreeMap<u64, BTreeSet<&str>> = BTreeMap::new();
    let mut failure = None;
    for ((anchor, _), base) in ballots.iter().zip(&bases) {
        match base {
            Ok(base) if base.is_multiple_of(recipe.align) => {
                votes.entry(*base).or_default().insert(&anchor.name);
            }
            Ok(_) => {}
            Err(error) => failure = failure.or(Some(format!("{}: {error}", anchor.name))),
        }
    }
    let kernel = &bundle.plan.target.name;
    if let Some(reason) = failure.filter(|_| bases.iter().all(Result::is_err)) {
        let cause = format!("cannot look for {kernel} on the node: {reason}");
        return Err(Error::unmeasured(cause, "Check that the node has booted its kernel."));
    }

    let mut candidates: Vec<_> = votes.into_iter().filter(|(_, names)| names.len() >= 2).collect();
    candidates.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
    let mut why = "no two anchors agree on where it would be";
    for (base, names) in candidates {
        why = "the kernel that is there has another identity";
        for cpu in 0..context.cpus {
            context.kernel = Kernel { base, root: 0 };
            let Ok(root @ 1..) = probe(&context, &recipe.root, cpu).await else { continue };
            context.kernel.root = root;
            if is_identified(&context, recipe).await? {
                return Ok((context.kernel, names.into_iter().map(String::from).collect()));
            }
        }
    }
    Err(Error::other_kernel(
        format!("this Bundle is for {kernel}, and the node runs another kernel: {why}"),
        "Compile for the image that the node booted, with --kernel IMAGE. If this is that \
         image, the kernel's entry points have been changed.",
    ))
}

async fn probe(context: &Context, probe: &Probe, cpu: u16) -> Result<u64> {
    context.run(&probe.steps, Some(cpu), None).await.complete()?.evaluate(&probe.value)
}

async fn is_identified(context: &Context, recipe: &Locate) -> Result<bool> {
    for identities in [&recipe.identity, &recipe.fallback] {
        let runs = join_all(identities.iter().map(|one| context.run(&one.steps, None, None))).await;
        let is_confined = |run: &Run| run.gaps().any(|gap| gap.status == Some(Status::CONFINED));
        if !runs.iter().all(is_confined) {
            return Ok(identities.iter().zip(&runs).any(|(identity, run)| matches(identity, run)));
        }
    }
    Err(Error::unsupported(
        "this firmware digests only whole pages, and the Bundle has none to know its kernel by",
        "Compile a Linux Bundle again, or build the firmware with `pointers` among its reveals.",
    ))
}

fn matches(identity: &Identity, run: &Run) -> bool {
    let found = run.items().iter().map(|item| hex::encode(&item.value));
    found.eq(identity.digests.iter().map(|digest| digest.to_ascii_lowercase()))
}
