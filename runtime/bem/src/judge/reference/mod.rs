//! The judge of bytes that an image vouches for. `docs/kernel-code.md` explains the method.
//!
//! It knows x86, and no operating system: the sites, their forms and the way to every list come
//! from the Bundle.

mod facts;
mod findings;
mod forms;
mod members;
mod modules;
mod node;
mod object;
mod page;
mod placed;
mod registrations;
mod sweep;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Deserialize;

use self::findings::Names;
use self::members::{Members, Subject};
use self::node::Node;
use self::object::Object;
use self::page::Page;
use self::placed::Placed;
use self::sweep::{Validated, sweep};
use super::Outcome;
use crate::Voucher;
use crate::job::Job;
use crate::program::{Run, Sample};

#[derive(Default)]
struct Memory {
    pages: Validated,
    /// Keeps the Reference decoded.
    kernel: Option<Arc<Object>>,
}

pub async fn judge(job: &Job, members: &serde_json::Value, sample: Option<Sample>) -> Outcome {
    let slot = || job.memory.lock().expect("nothing panics under this lock");
    let mut memory: Box<Memory> = slot().take().and_then(|m| m.downcast().ok()).unwrap_or_default();
    let result = run(job, members, sample, &mut memory).await;
    *slot() = Some(memory);
    result.unwrap_or_else(|reason| Outcome { errors: vec![reason], ..Outcome::default() })
}

async fn run(
    job: &Job,
    json: &serde_json::Value,
    sample: Option<Sample>,
    memory: &mut Memory,
) -> Result<Outcome, String> {
    if let Some(problem) = json["problem"].as_str() {
        return Err(problem.into());
    }
    let (bundle, base) = (&job.context.bundle, job.context.kernel.base);
    let members = (Members::deserialize(json).ok())
        .filter(|members| members.primitive < bundle.plan.primitives.len())
        .filter(|members| members.step_lists().all(|steps| bundle.plan.steps_hold(steps)))
        .ok_or("this Check's judge is not understood: compile the pack again")?;
    let object = match members.subject {
        Subject::Registrations => Arc::default(),
        _ if !members.relocatable && base != bundle.plan.target.link_base => {
            return Err(
                "the kernel has moved, and its file has no relocations: give the bzImage".into()
            );
        }
        _ => Object::load(bundle, &members.kernel)?.ok_or("the Bundle lacks the kernel's bytes")?,
    };
    let kernel = Arc::new(Placed::kernel(memory.kernel.insert(object).clone(), base));
    let node = Node { job, members: &members, kernel, sample };
    let check = job.check();
    // Only an image's own steps measure it. The others have their `when` there, and no more.
    let steps = match members.subject {
        Subject::Image => &check.steps[..],
        _ => &check.steps[..check.guard().map_or(0, |guard| guard + 1)],
    };
    let runs = job.run_steps(steps, sample).await;
    let mut outcome = Outcome::of(job, &runs).await;
    let allowed = outcome.errors.is_empty() && outcome.skipped.is_none();
    let (judged, voucher) = match members.subject {
        Subject::Image => {
            image(&node, &mut memory.pages, &runs, &mut outcome).await;
            (Ok(()), Voucher::Image)
        }
        _ if !allowed => return Ok(outcome),
        Subject::Modules => {
            (modules::judge(&node, &mut memory.pages, &mut outcome).await, Voucher::Image)
        }
        Subject::Registrations => {
            (registrations::judge(&node, &mut outcome).await, Voucher::AllowList)
        }
    };
    outcome.errors.extend(judged.err());
    Ok(Outcome { voucher: Some(voucher), ..outcome })
}

/// The Check's own steps give the digests, so that splitting and sampling work as for any range.
async fn image(node: &Node<'_>, known: &mut Validated, runs: &[Run], outcome: &mut Outcome) {
    let pages = runs.iter().flat_map(|run| run.items()).map(|item| {
        let span = item.key..item.key + item.length;
        (Page { placed: node.kernel.clone(), span }, item.value.clone())
    });
    let swept = sweep(node, known, pages.collect()).await;
    // Modules only name where a bad site leads.
    let modules = if swept.faults.is_empty() { Ok(Vec::new()) } else { node.modules().await };
    Names { node, modules: &modules.unwrap_or_default() }.report(&swept, outcome).await;
}
