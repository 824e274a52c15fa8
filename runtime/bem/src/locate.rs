//! Finds the kernel's base and page tables by the steps that the Bundle gives, without trusting the
//! node.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{join, join_all};
use rimm_bundle::{Identity, Locate, Probe};
use rimm_error::{Error, ErrorKind, Result};
use rimm_measure::Kernel;
use rimm_wire::Status;

use rimm_measure::{Context, Run};

/// A Bundle's kernel, found on a node.
#[derive(Clone)]
pub struct Located {
    pub kernel: Kernel,
    /// The anchors that agreed on its base.
    pub anchors: Vec<String>,
    /// Every test of its identity matched. Otherwise the Checks will find what differs.
    pub exact: bool,
    /// What a reader should know of how it was chosen.
    pub caveats: Vec<String>,
}

#[derive(PartialEq)]
pub enum Likeness {
    /// The tests were not finished, which says nothing of the kernel.
    Unmeasured,
    Other,
    Altered,
    Exact,
}

impl Likeness {
    pub fn is_it(&self) -> bool {
        matches!(self, Self::Altered | Self::Exact)
    }
}

/// One hooked anchor must be a finding of some Check and not the end of the scan, so anchors vote.
pub async fn locate(mut context: Context) -> Result<Located> {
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
            context.kernel = Kernel { base, ..Kernel::default() };
            let Ok(root @ 1..) = probe(&context, &recipe.root, cpu).await else { continue };
            // The kernel's own tables tell its paging mode, so that no CPU has to later.
            for levels in [4, 5] {
                context.kernel = Kernel { base, root, levels };
                let likeness = likeness(&context, recipe).await?;
                if likeness.is_it() {
                    let (kernel, exact) = (context.kernel, likeness == Likeness::Exact);
                    let anchors = names.into_iter().map(String::from).collect();
                    return Ok(Located { kernel, anchors, exact, caveats: Vec::new() });
                }
            }
        }
    }
    Err(Error::other_kernel(
        format!("this Bundle is for {kernel}, and the node runs another kernel: {why}"),
        "Compile for the image that the node booted, with --kernel IMAGE. If this is that \
         image, the kernel's entry points have been changed.",
    ))
}

/// Whether the kernel that was located has given way to another, or to a new start of itself.
///
/// Its memory may be as it was, so what counts is that the CPUs no longer use it. When in doubt it
/// is not gone, and the Checks' findings stand.
pub async fn is_gone(context: Context) -> bool {
    let (recipe, kernel) = (&context.bundle.plan.locate, context.kernel);
    let (witness, likeness) = join(witness(&context), likeness(&context, recipe)).await;
    let is_intact = likeness.is_ok_and(|likeness| likeness != Likeness::Other);
    if is_intact && witness.is_none_or(|(_, root)| root == Some(kernel.root)) {
        return false;
    }
    let cpu = witness.map_or(0, |(cpu, _)| cpu);
    match locate(Context { kernel: Kernel::default(), ..context.clone() }).await {
        Ok(found) => (found.kernel.base, found.kernel.root) != (kernel.base, kernel.root),
        Err(error) if error.kind == ErrorKind::OtherKernel => {
            // Page tables that were tampered with hide a kernel that is still entered.
            let bases = join_all(recipe.anchors.iter().map(|one| probe(&context, one, cpu))).await;
            !is_intact || bases.iter().filter(|base| **base == Ok(kernel.base)).count() < 2
        }
        Err(_) => false,
    }
}

/// The first CPU whose page tables can be read, and the root that they lead to, if any. One that
/// runs a guest, or nothing, says nothing of the kernel.
async fn witness(context: &Context) -> Option<(u16, Option<u64>)> {
    let root = &context.bundle.plan.locate.root;
    for cpu in 0..context.cpus {
        let run = context.run(&root.steps, Some(cpu), None).await;
        if run.gaps().all(|gap| gap.status == Some(Status::UNMAPPED)) {
            return Some((cpu, run.complete().and_then(|run| run.evaluate(&root.value)).ok()));
        }
    }
    None
}

pub async fn probe(context: &Context, probe: &Probe, cpu: u16) -> Result<u64> {
    context.run(&probe.steps, Some(cpu), None).await.complete()?.evaluate(&probe.value)
}

pub async fn likeness(context: &Context, recipe: &Locate) -> Result<Likeness> {
    let fallback = || matching(context, &recipe.fallback);
    Ok(match matching(context, &recipe.identity).await {
        Some(identity) if identity.count == 0 => identity.none(),
        Some(identity) if identity.count == recipe.identity.len() => Likeness::Exact,
        // Two builds can have one banner, so a third test tells another build from an altered one.
        Some(_) => {
            fallback().await.filter(|page| page.count == 0).map_or(Likeness::Altered, Matches::none)
        }
        None => match fallback().await {
            Some(page) if page.count == 0 => page.none(),
            Some(_) => Likeness::Exact,
            None => {
                return Err(Error::unsupported(
                    "this firmware digests only whole pages, and the Bundle has none to know its \
                     kernel by",
                    "Compile a Linux Bundle again, or build the firmware with `pointers` among its \
                     reveals.",
                ));
            }
        },
    })
}

#[derive(Clone, Copy)]
struct Matches {
    count: usize,
    /// A test was left unfinished, or needs what a dump lacks.
    stopped_short: bool,
}

impl Matches {
    /// What it means that none matched.
    fn none(self) -> Likeness {
        if self.stopped_short { Likeness::Unmeasured } else { Likeness::Other }
    }
}

/// How many of these tests match. None if there is none that the firmware will measure.
async fn matching(context: &Context, tests: &[Identity]) -> Option<Matches> {
    let runs = join_all(tests.iter().map(|one| context.run(&one.steps, None, None))).await;
    let is_confined = |run: &Run| run.gaps().any(|gap| gap.status == Some(Status::CONFINED));
    let count = tests.iter().zip(&runs).filter(|(test, run)| matches(test, run)).count();
    let says_nothing = |status: Status| status == Status::INCOMPLETE || status.is_lack();
    let stopped_short =
        runs.iter().flat_map(Run::gaps).any(|gap| gap.status.is_none_or(says_nothing));
    (!runs.iter().all(is_confined)).then_some(Matches { count, stopped_short })
}

fn matches(identity: &Identity, run: &Run) -> bool {
    let found = run.items().iter().map(|item| hex::encode(&item.value));
    found.eq(identity.digests.iter().map(|digest| digest.to_ascii_lowercase()))
}
