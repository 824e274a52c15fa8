//! The outputs of Table 9.2.

use serde::Serialize;

use super::Settings;

#[derive(Debug, Clone, Serialize)]
pub struct BinRecord {
    pub at_s: f64,
    pub work_us: f64,
    pub tasks: Vec<TaskRecord>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskRecord {
    /// Checks are numbered in order of arrival.
    pub check: usize,
    pub cost_us: f64,
    pub priority: i64,
    pub waited_s: f64,
}

macro_rules! outcome {
    ($($field:ident),* $(,)?) => {
        /// Counts are fractional, as they may be means over seeds.
        #[derive(Debug, Clone, Default, PartialEq, Serialize)]
        pub struct Outcome {
            $(pub $field: f64,)*
        }

        impl Outcome {
            pub fn mean(runs: &[Self]) -> Self {
                Self { $($field: runs.iter().map(|run| run.$field).sum::<f64>() / runs.len() as f64,)* }
            }
        }
    };
}

outcome! {
    tasks_per_bin, work_per_bin_us, waiting_tasks, oldest_task_age_s, cumulative_task_age_s,
    oldest_task_age_cycles, cumulative_task_age_cycles, min_bin_us, max_bin_us, bin_filled_percent,
    tasks_processed, bins_processed, check_arrivals, checks_completed,
    mean_check_completion_s, max_check_completion_s, mean_queue_time_s, max_queue_time_s,
}

#[derive(Default)]
pub(super) struct Series {
    count: f64,
    sum: f64,
    min: Option<f64>,
    max: f64,
}

impl Series {
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        self.sum += value;
        self.min = Some(self.min.map_or(value, |min| min.min(value)));
        self.max = self.max.max(value);
    }

    fn mean(&self) -> f64 {
        self.sum / self.count.max(1.0)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub bin_us: Series,
    pub queue_s: Series,
    pub check_s: Series,
}

impl Tally {
    /// `checks` holds each Check's age at the end, and how many of its Tasks still wait.
    pub fn finish(self, settings: &Settings, checks: Vec<(f64, usize)>) -> Outcome {
        let oldest = checks.iter().find(|(_, waiting)| *waiting > 0).map_or(0.0, |(age, _)| *age);
        let cumulative = checks.iter().fold(0.0, |sum, (age, waiting)| sum + age * *waiting as f64);
        Outcome {
            tasks_per_bin: self.queue_s.count / self.bin_us.count.max(1.0),
            work_per_bin_us: self.bin_us.mean(),
            waiting_tasks: checks.iter().map(|(_, waiting)| waiting).sum::<usize>() as f64,
            oldest_task_age_s: oldest,
            cumulative_task_age_s: cumulative,
            oldest_task_age_cycles: oldest * settings.cpu_hz,
            cumulative_task_age_cycles: cumulative * settings.cpu_hz,
            min_bin_us: self.bin_us.min.unwrap_or(0.0),
            max_bin_us: self.bin_us.max,
            bin_filled_percent: 100.0 * self.bin_us.mean() / settings.bin_us,
            tasks_processed: self.queue_s.count,
            bins_processed: self.bin_us.count,
            check_arrivals: checks.len() as f64,
            checks_completed: self.check_s.count,
            mean_check_completion_s: self.check_s.mean(),
            max_check_completion_s: self.check_s.max,
            mean_queue_time_s: self.queue_s.mean(),
            max_queue_time_s: self.queue_s.max,
        }
    }
}
