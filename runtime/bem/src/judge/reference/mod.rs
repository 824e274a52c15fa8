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

#[derive(Default)]
struct Memory {
    pages: Validated,
    /// Keeps the Reference decoded.
    kernel: Option<Arc<Object>>,
}

pub async fn judge(job: &Job, members: &serde_json::Value) -> Outcome {
    let slot = || job.memory.lock().expect("nothing panics under this lock");
    let mut memory: Box<Memory> = slot().take().and_then(|m| m.downcast().ok()).unwrap_or_default();
    let result = run(job, members, &mut memory).await;
    *slot() = Some(memory);
    result.unwrap_or_else(|reason| Outcome { errors: vec![reason], ..Outcome::default() })
}

async fn run(job: &Job, json: &serde_json::Value, memory: &mut Memory) -> Result<Outcome, String> {
    if let Some(problem) = json["problem"].as_str() {
        return Err(problem.into());
    }
    let (bundle, base) = (&job.context.bundle, job.context.kernel.base);
    let members = (Members::deserialize(json).ok())
        .filter(|members| members.primitive < bundle.plan.primitives.len())
        .filter(|members| members.step_lists().all(|steps| bundle.plan.steps_hold(steps)))
        .ok_or("this Check's judge is not understood: compile the pack again")?;
    // The first step may be the Check's `when`, and only an image's steps are otherwise run.
    let guard = job.check().steps.get(..1).filter(|first| first[0].if_empty.is_some());
    let guarded = Outcome::of(job, &[job.context.run(guard.unwrap_or_default(), None, None).await]);
    if !guarded.is_complete() {
        return Ok(guarded);
    }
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
    let node = Node { job, members: &members, kernel };
    let (outcome, voucher) = match members.subject {
        Subject::Image => (image(&node, &mut memory.pages).await, Voucher::Image),
        Subject::Modules => (modules::judge(&node, &mut memory.pages).await?, Voucher::Image),
        Subject::Registrations => (registrations::judge(&node).await?, Voucher::AllowList),
    };
    Ok(Outcome { voucher: Some(voucher), ..outcome })
}

/// The Check's own steps give the digests, so that splitting and sampling work as for any range.
async fn image(node: &Node<'_>, known: &mut Validated) -> Outcome {
    let runs = node.job.run_steps().await;
    let mut outcome = Outcome::of(node.job, &runs);
    let pages = runs.iter().flat_map(|run| run.items()).map(|item| {
        let span = item.key..item.key + item.length;
        (Page { placed: node.kernel.clone(), span }, item.value.clone())
    });
    let swept = sweep(node, known, pages.collect()).await;
    // Modules only name where a bad site leads.
    let modules = if swept.faults.is_empty() { Ok(Vec::new()) } else { node.modules().await };
    Names { node, modules: &modules.unwrap_or_default() }.report(&swept, &mut outcome).await;
    outcome
}
