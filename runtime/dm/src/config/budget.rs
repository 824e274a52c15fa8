//! How much of a node's time its SMIs may take.

use std::time::Duration;

use rimm_bem::Tuning;
use rimm_error::{Error, Result};
use rimm_scheduler::Policy;
use serde::{Deserialize, Serialize};

const CEILING_US: f64 = 1500.0;
const BINS_PER_SECOND: f64 = 12.0;
/// Under threat, Bins are this much longer and this much more frequent, unless the config says.
const THREAT_FACTOR: f64 = 4.0;

/// What a group leaves unset comes from the top of the file, and then from the defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub bin_us: Option<f64>,
    pub target_us: Option<f64>,
    pub task_us: Option<f64>,
    pub bins_per_second: Option<f64>,
    pub threat_bin_us: Option<f64>,
    pub threat_bins_per_second: Option<f64>,
    pub ceiling_us: Option<f64>,
    pub max_queue: Option<usize>,
    pub policy: Option<Policy>,
}

impl Budget {
    pub fn or(self, wider: Self) -> Self {
        Self {
            bin_us: self.bin_us.or(wider.bin_us),
            target_us: self.target_us.or(wider.target_us),
            task_us: self.task_us.or(wider.task_us),
            bins_per_second: self.bins_per_second.or(wider.bins_per_second),
            threat_bin_us: self.threat_bin_us.or(wider.threat_bin_us),
            threat_bins_per_second: self.threat_bins_per_second.or(wider.threat_bins_per_second),
            ceiling_us: self.ceiling_us.or(wider.ceiling_us),
            max_queue: self.max_queue.or(wider.max_queue),
            policy: self.policy.or(wider.policy),
        }
    }

    pub fn bin_us(&self, threat: bool) -> f64 {
        let calm = self.bin_us.unwrap_or(Tuning::DEFAULT_BUDGET_NS as f64 / 1e3);
        let wanted = if threat { self.threat_bin_us.unwrap_or(calm * THREAT_FACTOR) } else { calm };
        wanted.min(self.ceiling_us.unwrap_or(CEILING_US))
    }

    pub fn bins_per_second(&self, threat: bool) -> f64 {
        let calm = self.bins_per_second.unwrap_or(BINS_PER_SECOND);
        if threat { self.threat_bins_per_second.unwrap_or(calm * THREAT_FACTOR) } else { calm }
    }

    pub fn bin_gap(&self, threat: bool) -> Duration {
        Duration::from_secs_f64(1.0 / self.bins_per_second(threat))
    }

    /// How many Tasks may wait before the DM holds back further Checks.
    pub fn max_queue(&self) -> usize {
        self.max_queue.unwrap_or(4096)
    }

    /// `scale` is 1, but for an emulated node, whose microseconds are not hardware's.
    pub fn tuning(&self, threat: bool, scale: f64) -> Tuning {
        let ns = |us: f64| (us * 1e3 * scale) as u64;
        let usual = Tuning::for_budget(ns(self.bin_us(threat)));
        let raised = self.bin_us(threat) / self.bin_us(false);
        Tuning {
            target_bin_ns: self.target_us.map_or(usual.target_bin_ns, |us| ns(us * raised)),
            task_ns: self.task_us.map_or(usual.task_ns, ns),
            policy: self.policy.unwrap_or_default(),
            ..usual
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let ceiling = self.ceiling_us.unwrap_or(CEILING_US);
        let (bin, rate) = (self.bin_us(false), self.bins_per_second(false));
        for (name, value, least, most, why) in [
            ("ceiling_us", self.ceiling_us, 1.0, 1e6, ""),
            ("bin_us", self.bin_us, 1.0, ceiling, " (ceiling_us)"),
            ("threat_bin_us", self.threat_bin_us, bin, ceiling, " (bin_us to ceiling_us)"),
            ("target_us", self.target_us, 1.0, bin, " (bin_us)"),
            ("task_us", self.task_us, 1.0, self.target_us.unwrap_or(bin), " (the Bin's size)"),
            ("bins_per_second", self.bins_per_second, 0.001, 1e4, ""),
            ("threat_bins_per_second", self.threat_bins_per_second, rate, 1e4, ""),
            ("max_queue", self.max_queue.map(|n| n as f64), 1.0, 1e6, ""),
        ] {
            if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
                let cause = format!("{name} is {value}, and must be from {least} to {most}{why}");
                return Err(Error::invalid(cause, ""));
            }
        }
        Ok(())
    }
}
