//! When Checks arrive, and what they cost.

use std::f64::consts::TAU;

use rand::{Rng, RngExt};

use super::settings::nanoseconds;
use super::{Load, Settings, Sizes};

/// Every arrival of the run, in order. A synthetic Check has no load.
pub fn arrivals(settings: &Settings) -> Vec<(f64, Option<&Load>)> {
    let times = |first: f64, period: f64| {
        (0u32..).map(move |n| first + f64::from(n) * period).take_while(|&at| at < settings.seconds)
    };
    let turn = 1.0 / settings.checks_per_second;
    if settings.loads.is_empty() {
        return times(0.0, turn).map(|at| (at, None)).collect();
    }
    let mut all = Vec::new();
    for (n, load) in settings.loads.iter().enumerate() {
        let first = if load.every_s.is_some() { 0.0 } else { n as f64 * turn };
        all.extend(times(first, settings.period_s(load)).map(|at| (at, Some(load))));
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all
}

/// The priority and the Task costs of the `number`th arrival.
pub fn check(
    settings: &Settings,
    load: Option<&Load>,
    number: usize,
    rng: &mut impl Rng,
) -> (i64, Vec<u64>) {
    // Drawn even when unused, so that one seed gives every policy the same sizes.
    let drawn = rng.random_range(1..=settings.max_priority);
    let given = load.and_then(|load| load.priority).or(settings.priority);
    let priority = if settings.new_lowest { -(number as i64) } else { given.unwrap_or(drawn) };
    let Some(load) = load else {
        let size = size_us(settings.sizes, settings.task_us(), rng);
        return (priority, vec![nanoseconds(size); settings.tasks_per_check]);
    };
    let target = nanoseconds(settings.task_us());
    let tasks =
        load.costs_us.iter().map(|&us| nanoseconds(us)).flat_map(|cost| {
            (0..cost.div_ceil(target)).map(move |n| target.min(cost - n * target))
        });
    (priority, tasks.collect())
}

/// Whole microseconds from 1 to `most`, as in section 9.2.1.7.
fn size_us(sizes: Sizes, most: f64, rng: &mut impl Rng) -> f64 {
    match sizes {
        Sizes::Uniform if most >= 1.0 => rng.random_range(1..=most as u64) as f64,
        Sizes::Normal if most >= 1.0 => loop {
            // Box-Muller, with the mean and the deviation of the uniform sizes.
            let radius = (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
            let normal = radius * (TAU * rng.random::<f64>()).cos();
            let size = (most / 2.0 + normal * most / 12f64.sqrt()).round();
            if (1.0..=most).contains(&size) {
                break size;
            }
        },
        _ => most,
    }
}
