//! RIMM-SIM (dissertation, chapter 9): Checks arrive, and the real queue forms Bins of them.

mod outcome;
mod settings;
mod workload;

pub use outcome::{BinRecord, Outcome, TaskRecord};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rimm_error::Result;
use settings::nanoseconds;
pub use settings::{Discipline, Load, MAX_EVENTS, Settings, Sizes};

use crate::{BinLimits, Queue};

struct Task {
    check: usize,
    cost_ns: u64,
    priority: i64,
}

struct Arrived {
    at_s: f64,
    waiting: usize,
}

/// One run. `on_bin` sees each Bin as it is formed. Fails with the setting that is out of range.
pub fn simulate(
    settings: &Settings,
    seed: u64,
    mut on_bin: impl FnMut(BinRecord),
) -> Result<Outcome> {
    settings.validate()?;
    let mut rng = StdRng::seed_from_u64(seed);
    let bin_ns = nanoseconds(settings.bin_us);
    let limits =
        BinLimits { target_ns: bin_ns, max_ns: bin_ns, max_tasks: settings.max_tasks_per_bin };
    let mut queue = Queue::new(settings.policy.into());
    let mut arrivals = workload::arrivals(settings).into_iter().peekable();
    let mut checks: Vec<Arrived> = Vec::new();
    let mut tally = outcome::Tally::default();

    let bins = (settings.seconds * settings.bins_per_second) as u64;
    for bin in 1..=bins + 1 {
        let now = (bin as f64 / settings.bins_per_second).min(settings.seconds);
        while let Some((at_s, load)) = arrivals.next_if(|(at_s, _)| *at_s <= now) {
            let (priority, costs) = workload::check(settings, load, checks.len(), &mut rng);
            for &cost_ns in &costs {
                queue.push(Task { check: checks.len(), cost_ns, priority }, priority, cost_ns);
            }
            checks.push(Arrived { at_s, waiting: costs.len() });
        }
        // The last turn only admits the Checks that came after the last Bin.
        if bin > bins || queue.is_empty() {
            continue;
        }
        let mut record = BinRecord { at_s: now, work_us: 0.0, tasks: Vec::new() };
        for Task { check, cost_ns, priority } in queue.fill(limits) {
            let waited_s = now - checks[check].at_s;
            checks[check].waiting -= 1;
            if checks[check].waiting == 0 {
                tally.check_s.add(waited_s);
            }
            tally.queue_s.add(waited_s);
            let cost_us = cost_ns as f64 / 1e3;
            record.work_us += cost_us;
            record.tasks.push(TaskRecord { check, cost_us, priority, waited_s });
        }
        tally.bin_us.add(record.work_us);
        on_bin(record);
    }
    let waiting = checks.iter().map(|check| (settings.seconds - check.at_s, check.waiting));
    Ok(tally.finish(settings, waiting.collect()))
}
