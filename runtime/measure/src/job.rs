//! One measurement of one Check.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use rimm_bundle::{Check, Expr, Judge, Step};
use rimm_site::Waivers;

use crate::cpus::refuse_shared_numbers;
use crate::program::Manner;
use crate::sharing::Sharing;
use crate::{Context, LeftOut, Run, Sample, Sieve};

/// What a Check measured, by names that its judge chose. The Oracle stores these.
pub type Values = BTreeMap<String, Vec<u8>>;

/// What the Oracle holds for one Check.
#[derive(Debug, Clone, Default)]
pub struct StoredValues {
    /// Its baseline, if it has one.
    pub values: Option<Values>,
    /// What the kernel's guards and bounds let it measure before.
    pub bounds: Option<Values>,
}

pub struct Job {
    pub context: Context,
    pub index: usize,
    /// The HCM's name for this boot of the node.
    pub boot: String,
    pub stored: Arc<StoredValues>,
    pub waivers: Arc<Waivers>,
    /// The percentage to measure this time, if not all.
    pub sample: Option<f64>,
}

impl Job {
    pub fn check(&self) -> &Check {
        &self.context.bundle.plan.checks[self.index]
    }

    /// Runs `steps`, which are the Check's or its first few: once, or once for each CPU.
    /// Each CPU either has a run or is left out. What they have in common may be one more run.
    pub async fn run_steps(
        &self,
        steps: &[Step],
        sample: Option<Sample>,
        sieve: Option<Sieve>,
    ) -> (Vec<Run>, Vec<LeftOut>) {
        let cpus: Vec<_> = match self.check().per_cpu {
            true => (0..self.context.cpus).map(Some).collect(),
            false => vec![None],
        };
        let numbered = self.check().expected().into_iter().any(Expr::uses_cpu_number)
            || steps.iter().any(Step::uses_cpu_number);
        let sharing = Sharing::of(self.check(), steps, &self.context.bundle.plan.primitives);
        let marked = matches!(self.check().judge, Some(Judge::Reference(_)));
        let manner = Manner { sample, sieve, marked, sharing };
        let runs = cpus.into_iter().map(|cpu| self.context.run_on(cpu, numbered, steps, &manner));
        let mut runs = join_all(runs.collect::<Vec<_>>()).await;
        let common = self.context.run_common(&runs, steps, &manner).await;
        refuse_shared_numbers(&mut runs);
        let left_out = self.context.leave_out_cpus(&mut runs).await;
        runs.splice(..0, common);
        (runs, left_out)
    }
}
