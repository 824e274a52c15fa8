//! One measurement of a Check that has a `reference` judge.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rimm_bundle::{ReferenceJudge, Step, Subject};
use rimm_error::{Error, Result};
use rimm_measure::{Job, Outcome, Run, Sample, Sieve, ValueSource};

use crate::findings::AddressNames;
use crate::node::Node;
use crate::object::Object;
use crate::page::Page;
use crate::placed::Placed;
use crate::prediction::{predict, span_of_image};
use crate::sweep::{SweepResult, sweep};
use crate::validated::{Known, ValidatedPages};
use crate::{module_data, modules, registrations};

/// What the judge keeps of one Check between its measurements in one boot.
#[derive(Default)]
pub struct State {
    pages: ValidatedPages,
    /// Keeps the Reference decoded.
    kernel: Option<Arc<Object>>,
    begun: bool,
}

/// The caller awaits [`Judge::prepare`], runs [`Judge::steps`], and gives what they measured to
/// [`Judge::finish`].
pub struct Judge<'a> {
    node: Node<'a>,
    validated: &'a mut ValidatedPages,
    sifted: Option<Arc<Mutex<Sifted>>>,
    is_first: bool,
}

/// What the sieve has taken. A page that is known to be valid is only counted.
#[derive(Default)]
struct Sifted {
    /// The judge's own, until it finishes.
    known: ValidatedPages,
    valid: SweepResult,
    others: Vec<Digest>,
}

/// A page's start, length and digest, in a third of the memory that its record takes.
type Digest = (u64, u64, [u8; 32]);

impl<'a> Judge<'a> {
    /// Fails if the Check cannot be judged on this node at all.
    pub fn new(
        job: &'a Job,
        judge: &'a ReferenceJudge,
        sample: Option<Sample>,
        state: &'a mut State,
    ) -> Result<Self> {
        let rules = match judge {
            ReferenceJudge::Refused { problem, .. } => return Err(Error::unsupported(problem, "")),
            ReferenceJudge::Ready(rules) => rules,
        };
        let (bundle, base) = (&job.context.bundle, job.context.kernel.base);
        if rules.primitive >= bundle.plan.primitives.len()
            || !rules.step_lists().all(|steps| bundle.plan.steps_hold(steps))
        {
            let cause = "this Check's judge is not understood: compile the pack again";
            return Err(Error::damaged(cause, ""));
        }
        let object = match rules.subject {
            Subject::Registrations | Subject::Data => Arc::default(),
            _ if !rules.relocatable && base != bundle.plan.target.link_base => {
                let cause =
                    "the kernel has moved, and its file has no relocations: give the bzImage";
                return Err(Error::unsupported(cause, ""));
            }
            _ => Object::load(bundle, &rules.kernel)?
                .ok_or_else(|| Error::damaged("the Bundle lacks the kernel's bytes", ""))?,
        };
        let kernel = Arc::new(Placed::kernel(state.kernel.insert(object).clone(), base));
        let node = Node { job, rules, kernel, sample };
        let is_first = sample.is_none() && !std::mem::replace(&mut state.begun, true);
        Ok(Self { node, validated: &mut state.pages, sifted: None, is_first })
    }

    /// Before an image's first whole sweep, predicts its pages.
    pub fn prepare(&mut self) -> BoxFuture<'_, ()> {
        let Self { node, validated, is_first, .. } = self;
        async move {
            if *is_first
                && matches!(node.rules.subject, Subject::Image)
                && let Some(span) = span_of_image(node).await
            {
                predict(node, validated, vec![(node.kernel.clone(), span)]).await;
            }
        }
        .boxed()
    }

    /// Takes the digests of [`Judge::steps`] as they come. On several CPUs, some may be left out
    /// later, so their records are kept apart.
    pub fn sieve(&mut self) -> Option<Sieve> {
        if !matches!(self.node.rules.subject, Subject::Image) || self.node.job.check().per_cpu {
            return None;
        }
        let sifted = Sifted { known: std::mem::take(self.validated), ..Sifted::default() };
        let (sifted, placed) =
            (self.sifted.insert(Arc::new(Mutex::new(sifted))).clone(), self.node.kernel.clone());
        Some(Arc::new(move |item| {
            let Ok(digest) = <[u8; 32]>::try_from(&item.value[..]) else { return false };
            let page = Page { placed: placed.clone(), span: item.key..item.key + item.length };
            let mut sifted = sifted.lock().expect("nothing panics under this lock");
            match sifted.known.get(&page, &digest) {
                Known::Valid => sifted.valid.count(&page),
                _ => sifted.others.push((item.key, item.length, digest)),
            }
            true
        }))
    }

    /// Only an image's own steps measure it. The others have their `when` there, and no more.
    pub fn steps(&self) -> &'a [Step] {
        let check = self.node.job.check();
        match self.node.rules.subject {
            Subject::Image => &check.steps,
            _ => &check.steps[..check.guard().map_or(0, |guard| guard + 1)],
        }
    }

    /// Measures whatever else is needed, and adds its verdict to `outcome`.
    ///
    /// The future is boxed so that it is compiled here, where a development build optimises.
    pub fn finish(self, runs: &'a [Run], mut outcome: Outcome) -> BoxFuture<'a, Outcome> {
        let Self { node, validated, sifted, .. } = self;
        let sifted = sifted.map_or_else(Default::default, |sifted| {
            let Sifted { known, valid, others } =
                std::mem::take(&mut *sifted.lock().expect("nothing panics under this lock"));
            *validated = known;
            (valid, others)
        });
        let allowed = outcome.errors.is_empty() && outcome.skipped.is_none();
        async move {
            let (judged, source) = match node.rules.subject {
                Subject::Image => {
                    image(&node, validated, runs, sifted, &mut outcome).await;
                    (Ok(()), ValueSource::Image)
                }
                _ if !allowed => return outcome,
                Subject::Modules => {
                    (modules::judge(&node, validated, &mut outcome).await, ValueSource::Image)
                }
                Subject::Data => {
                    (module_data::judge(&node, &mut outcome).await, ValueSource::Image)
                }
                Subject::Registrations => {
                    (registrations::judge(&node, &mut outcome).await, ValueSource::AllowList)
                }
            };
            outcome.errors.extend(judged.err().map(|error| error.cause));
            Outcome { source: Some(source), ..outcome }
        }
        .boxed()
    }
}

/// The Check's own steps give the digests, so that splitting and sampling work as for any range.
async fn image(
    node: &Node<'_>,
    known: &mut ValidatedPages,
    runs: &[Run],
    (valid, sifted): (SweepResult, Vec<Digest>),
    outcome: &mut Outcome,
) {
    let page =
        |start: u64, length: u64| Page { placed: node.kernel.clone(), span: start..start + length };
    let kept = runs.iter().flat_map(|run| run.items());
    let kept: Vec<_> = kept.map(|item| (page(item.key, item.length), item.value.clone())).collect();
    let sifted =
        sifted.into_iter().map(|(start, length, digest)| (page(start, length), digest.into()));
    let pages: Box<dyn Iterator<Item = _> + Send> = Box::new(kept.into_iter().chain(sifted));
    let mut swept = sweep(node, known, pages).await;
    swept.append(valid);
    // Modules only name where a bad site leads.
    let modules = if swept.faults.is_empty() { Ok(Vec::new()) } else { node.modules().await };
    AddressNames { node, modules: &modules.unwrap_or_default() }.report(swept, outcome).await;
}
