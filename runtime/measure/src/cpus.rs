//! The node's CPUs: what the monitored system calls them, and which hold nothing of it.
//!
//! The latter are left out of a Check. Only the Inspector can name them, from what the firmware and
//! the processor tell it. A CPU that the kernel has taken offline still holds the kernel's state,
//! and is measured like any other. One that runs a guest holds that state too, out of sight, so a
//! Check that leaves it out is not verified.

use std::collections::HashMap;
use std::sync::Arc;

use rimm_bundle::Probe;
use rimm_wire::{RecordKind, Status};
use serde::{Deserialize, Serialize};

use crate::program::Manner;
use crate::{Context, Gap, Run};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Absence {
    EmptySlot,
    NotStarted,
    InGuest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub cpu: u16,
    pub why: Absence,
}

impl LeftOut {
    /// None if the run found something, or failed for any other reason too.
    fn of(run: &Run) -> Option<Self> {
        let status = run.gaps().next()?.status?;
        let why = match status {
            Status::CPU_VACANT => Absence::EmptySlot,
            Status::CPU_PARKED => Absence::NotStarted,
            Status::CPU_IN_GUEST => Absence::InGuest,
            _ => return None,
        };
        let mut items = run.steps.iter().flat_map(|step| &step.items);
        let nothing_else = run.gaps().all(|gap| gap.status == Some(status))
            && items.all(|item| item.kind != RecordKind::Finding);
        nothing_else.then_some(Self { cpu: run.cpu?, why })
    }

    /// The CPUs among `all` that hold state of the kernel's which could not be seen.
    pub fn in_guests(all: &[Self]) -> impl Iterator<Item = u16> {
        all.iter().filter(|one| one.why == Absence::InGuest).map(|one| one.cpu)
    }

    /// What a reader should know of `all`. An empty slot is no CPU, and goes without saying.
    pub fn describe(all: &[Self]) -> Vec<String> {
        let words = [(Absence::NotStarted, "not started"), (Absence::InGuest, "running a guest")];
        let notes = words.into_iter().filter_map(|(why, words)| {
            let mut cpus = all.iter().filter(|one| one.why == why);
            Some(match (cpus.next()?.cpu, cpus.count()) {
                (first, 0) => format!("CPU {first} is {words}, and was left out"),
                (first, more) => {
                    format!("CPU {first} and {more} more are {words}, and were left out")
                }
            })
        });
        notes.collect()
    }
}

/// Two CPUs with one number would both be judged by one CPU's variables.
pub(crate) fn refuse_shared_numbers(runs: &mut [Run]) {
    let mut owners = HashMap::new();
    for run in runs {
        if let (Some(cpu), Some(Ok(number))) = (run.cpu, &run.cpu_number)
            && let Some(other) = owners.insert(*number, cpu)
            && let Some(first) = run.steps.first_mut()
        {
            let reason = format!("the kernel calls it {number}, and CPU {other} too");
            Arc::make_mut(first).gaps.push(Gap::because(reason));
        }
    }
}

impl Context {
    /// The system's number for a CPU, if it has numbers of its own. It is asked each time, as CPUs
    /// may be plugged in and out.
    pub(crate) async fn number_of(&self, cpu: Option<u16>) -> Option<Result<u64, Gap>> {
        let probe = self.bundle.plan.locate.cpu_number.as_ref().filter(|_| cpu.is_some())?;
        let run = self.carry_out(self.begin(cpu), &probe.steps, &Manner::default()).await;
        Some(match run.gaps().next() {
            Some(gap) => Err(gap.clone()),
            None => run.evaluate(&probe.value).map_err(|error| Gap::because(error.cause)),
        })
    }

    /// Whether the probe could be measured, and is not 0.
    pub async fn holds(&self, probe: &Probe, cpu: Option<u16>) -> bool {
        self.decides(probe, cpu).await.unwrap_or(false)
    }

    /// The same, or why the probe could not be worked out.
    pub async fn decides(&self, probe: &Probe, cpu: Option<u16>) -> rimm_error::Result<bool> {
        let run = self.run_numbered(&probe.steps, cpu, None).await;
        Ok(run.complete()?.evaluate(&probe.value)? != 0)
    }

    /// Takes the runs of such CPUs out of `runs`, unless no run would remain.
    pub async fn leave_out_cpus(&self, runs: &mut Vec<Run>) -> Vec<LeftOut> {
        let mut left_out: Vec<_> = runs.iter().filter_map(LeftOut::of).collect();
        let in_guest = |one: &LeftOut| one.why == Absence::InGuest;
        if left_out.iter().any(in_guest) && !self.hosts_guests().await {
            left_out.retain(|one| !in_guest(one));
        }
        if left_out.len() == runs.len() {
            left_out.clear();
        }
        runs.retain(|run| left_out.binary_search_by_key(&run.cpu, |one| Some(one.cpu)).is_err());
        left_out
    }

    /// On a system with no virtual machine, a guest may be the system itself, under a hypervisor
    /// that does not belong there.
    async fn hosts_guests(&self) -> bool {
        let Some(probe) = &self.bundle.plan.locate.guests else { return false };
        self.holds(probe, None).await
    }
}
