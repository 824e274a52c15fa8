//! Estimates what a Bundle's Checks cost, from its cost models alone.

use rimm_bundle::{Check, Plan, Scope};
use rimm_error::{Error, Result};
use rimm_scheduler::sim::Load;

use crate::config::ConfiguredBundle;

/// Knows what is known without a node. What depends on a Result has no value here.
struct Unmeasured;

fn needs_a_result() -> Error {
    Error::unmeasured("it depends on a Result", "")
}

impl Scope for Unmeasured {
    fn base(&self) -> Result<u64> {
        Ok(0)
    }
    fn cpu(&self) -> Result<u64> {
        Ok(0)
    }
    fn word(&self, _: usize, _: usize) -> Result<u64> {
        Err(needs_a_result())
    }
    fn key(&self, _: usize) -> Result<u64> {
        Err(needs_a_result())
    }
    fn count(&self, _: usize) -> Result<u64> {
        Err(needs_a_result())
    }
}

/// The microseconds of each step on one CPU. A lower bound: a step that repeats for each record
/// of another counts once, and a span of unknown length as one granule.
fn step_costs_us(plan: &Plan, check: &Check) -> Vec<f64> {
    let steps = check.steps.iter().enumerate().map(|(n, step)| {
        let length = step.span.as_ref().map(|span| span.length.evaluate(&Unmeasured));
        let kib = length.map_or(0, |length| length.unwrap_or(step.granule)) as f64 / 1024.0;
        let percent = check.sample.filter(|_| n + 1 == check.steps.len()).unwrap_or(100.0);
        let cost = plan.primitives[step.primitive].cost;
        (cost.fixed_ns + cost.per_kib_ns * kib * percent / 100.0).max(1.0) / 1e3
    });
    steps.collect()
}

/// The scheduled Checks, as the simulator's workload for a node with `cpus` CPUs.
pub fn loads(configured: &ConfiguredBundle, cpus: usize) -> Vec<Load> {
    let plan = &configured.bundle.plan;
    let all = plan.checks.iter().zip(&configured.checks).zip(configured.periods());
    let loads = all.filter(|(_, period)| period.is_some()).map(|((check, rule), period)| Load {
        costs_us: step_costs_us(plan, check).repeat(if check.per_cpu { cpus } else { 1 }),
        priority: Some(rule.priority),
        every_s: period.map(|period| period.as_secs_f64()),
    });
    loads.collect()
}
