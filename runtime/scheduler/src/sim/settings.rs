//! The inputs of Table 9.1. The defaults are Table 9.6's.

use rimm_error::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Policy;

/// The most Tasks, and the most Bins, in one run.
pub const MAX_EVENTS: f64 = 1e7;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Discipline {
    Fcfs,
    Pq,
    Pqb,
    Pqa,
    Pqba,
}

impl From<Discipline> for Policy {
    fn from(discipline: Discipline) -> Self {
        use Discipline::{Fcfs, Pqa, Pqb, Pqba};
        Self {
            priority: discipline != Fcfs,
            backfill: matches!(discipline, Pqb | Pqba),
            aging: matches!(discipline, Pqa | Pqba),
        }
    }
}

/// How a synthetic Check's Task size is drawn. Its Tasks all share that size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sizes {
    Uniform,
    Normal,
    /// Always the decomposition target.
    Fixed,
}

/// A given Check, in place of synthetic ones.
#[derive(Debug, Clone, PartialEq)]
pub struct Load {
    /// The costs of its parts. Each is cut into Tasks of the decomposition target.
    pub costs_us: Vec<f64>,
    pub priority: Option<i64>,
    /// With no schedule of their own, Checks take turns at `checks_per_second`.
    pub every_s: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Settings {
    pub policy: Discipline,
    pub sizes: Sizes,
    pub seconds: f64,
    /// Only turns seconds into the cycles that the dissertation reports.
    pub cpu_hz: f64,
    pub tasks_per_check: usize,
    pub checks_per_second: f64,
    pub bins_per_second: f64,
    pub bin_us: f64,
    /// The decomposition target, and the largest random size. `None` follows `bin_us`.
    pub task_us: Option<f64>,
    pub max_tasks_per_bin: usize,
    /// Every Check's priority. `None` draws each from 1 to `max_priority`.
    pub priority: Option<i64>,
    pub max_priority: i64,
    /// Each new Check ranks below all before it.
    pub new_lowest: bool,
    #[serde(skip)]
    pub loads: Vec<Load>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Discipline::Pqba,
            sizes: Sizes::Uniform,
            seconds: 60.0,
            cpu_hz: 3e9,
            tasks_per_check: 5,
            checks_per_second: 10.0,
            bins_per_second: 12.0,
            bin_us: 100.0,
            task_us: None,
            max_tasks_per_bin: 1000,
            priority: None,
            max_priority: 10,
            new_lowest: false,
            loads: Vec::new(),
        }
    }
}

impl Settings {
    pub(super) fn task_us(&self) -> f64 {
        self.task_us.unwrap_or(self.bin_us)
    }

    /// How often a load arrives.
    pub(super) fn period_s(&self, load: &Load) -> f64 {
        load.every_s.unwrap_or(self.loads.len() as f64 / self.checks_per_second)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let own = [
            ("seconds", self.seconds),
            ("cpu-hz", self.cpu_hz),
            ("tasks-per-check", self.tasks_per_check as f64),
            ("checks-per-second", self.checks_per_second),
            ("bins-per-second", self.bins_per_second),
            ("bin-us", self.bin_us),
            ("task-us", self.task_us()),
            ("max-tasks-per-bin", self.max_tasks_per_bin as f64),
            ("max-priority", self.max_priority as f64),
        ];
        let costs = self.loads.iter().flat_map(|load| &load.costs_us).map(|&us| ("check-us", us));
        for (name, value) in own.into_iter().chain(costs) {
            if !(value > 0.0 && value <= 1e12) {
                let cause = format!("{name} is {value}, and must be above 0 and at most 1e12");
                return Err(Error::invalid(cause, ""));
            }
        }
        if self.task_us() > self.bin_us {
            let cause =
                format!("a Task of {} µs fits no Bin of {} µs", self.task_us(), self.bin_us);
            return Err(Error::invalid(cause, ""));
        }
        let tasks = if self.loads.is_empty() {
            (self.seconds * self.checks_per_second).ceil() * self.tasks_per_check as f64
        } else {
            let each = self.loads.iter().map(|load| {
                let parts = load.costs_us.iter().map(|us| (us / self.task_us()).ceil());
                parts.sum::<f64>().max(1.0) * (self.seconds / self.period_s(load)).ceil()
            });
            each.sum()
        };
        for (name, count) in [("Tasks", tasks), ("Bins", self.seconds * self.bins_per_second)] {
            if count > MAX_EVENTS {
                let cause = format!("that makes {count:.0} {name}, over the limit of {MAX_EVENTS}");
                return Err(Error::limit(cause, ""));
            }
        }
        Ok(())
    }
}

pub(super) fn nanoseconds(microseconds: f64) -> u64 {
    ((microseconds * 1e3).round() as u64).max(1)
}
