//! One measurement of a Check that has a `reference` judge.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rimm_bundle::{ReferenceJudge, Step, Subject};
use rimm_error::{Error, Result};
use rimm_measure::{Job, Outcome, Run, Sample, ValueSource};

use crate::findings::AddressNames;
use crate::node::Node;
use crate::object::Object;
use crate::page::Page;
use crate::placed::Placed;
use crate::sweep::{ValidatedPages, sweep};
use crate::{module_data, modules, registrations};

/// What the judge keeps of one Check between its measurements in one boot.
#[derive(Default)]
pub struct State {
    pages: ValidatedPages,
    /// Keeps the Reference decoded.
    kernel: Option<Arc<Object>>,
}

/// The caller runs [`Judge::steps`], and gives what they measured to [`Judge::finish`].
pub struct Judge<'a> {
    node: Node<'a>,
    validated: &'a mut ValidatedPages,
}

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
        Ok(Self { node: Node { job, rules, kernel, sample }, validated: &mut state.pages })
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
        let Self { node, validated } = self;
        let allowed = outcome.errors.is_empty() && outcome.skipped.is_none();
        async move {
            let (judged, source) = match node.rules.subject {
                Subject::Image => {
                    image(&node, validated, runs, &mut outcome).await;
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
async fn image(node: &Node<'_>, known: &mut ValidatedPages, runs: &[Run], outcome: &mut Outcome) {
    let pages = runs.iter().flat_map(|run| run.items()).map(|item| {
        let span = item.key..item.key + item.length;
        (Page { placed: node.kernel.clone(), span }, item.value.clone())
    });
    let swept = sweep(node, known, pages.collect()).await;
    // Modules only name where a bad site leads.
    let modules = if swept.faults.is_empty() { Ok(Vec::new()) } else { node.modules().await };
    AddressNames { node, modules: &modules.unwrap_or_default() }.report(swept, outcome).await;
}
