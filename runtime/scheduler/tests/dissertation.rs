//! The worked examples and the results of the dissertation's chapter 9.

use rimm_scheduler::sim::Discipline::{self, Fcfs, Pq, Pqa, Pqb, Pqba};
use rimm_scheduler::sim::{Load, Outcome, Settings, Sizes, simulate};
use rimm_scheduler::{BinLimits, Queue};

/// A queue whose items are their own costs, with the figures' Bins of 150 µs.
struct Figure(Queue<u64>);

impl Figure {
    fn new(discipline: Discipline) -> Self {
        Self(Queue::new(discipline.into()))
    }

    fn arrive(&mut self, priority: i64, costs: &[u64]) {
        costs.iter().for_each(|&cost| self.0.push(cost, priority, cost));
    }

    fn bin(&mut self) -> Vec<u64> {
        self.0.fill(BinLimits { target_ns: 150, max_ns: 150, max_tasks: 99 })
    }
}

#[test]
fn figure_9_1_first_come_first_served() {
    let mut figure = Figure::new(Fcfs);
    figure.arrive(10, &[33; 5]);
    assert_eq!(figure.bin(), [33; 4]);
    figure.arrive(11, &[91; 3]);
    assert_eq!(figure.bin(), [33, 91]);
}

#[test]
fn figure_9_2_first_come_first_served_wastes_room() {
    let mut figure = Figure::new(Fcfs);
    figure.arrive(10, &[130, 50, 20, 20]);
    assert_eq!(figure.bin(), [130]);
    figure.arrive(10, &[100, 80]);
    // The text stops at 70 µs, though its own rule admits the second 20 µs Task too.
    assert_eq!(figure.bin(), [50, 20, 20]);
    assert_eq!(figure.0.waiting_ns(), 180);
}

#[test]
fn figure_9_3_priority_queue() {
    let mut figure = Figure::new(Pq);
    figure.arrive(10, &[33; 5]);
    assert_eq!(figure.bin(), [33; 4]);
    figure.arrive(11, &[91; 3]);
    assert_eq!(figure.bin(), [91]);
}

#[test]
fn figure_9_4_backfilling() {
    let mut figure = Figure::new(Pqb);
    figure.arrive(10, &[130, 50, 20, 20]);
    assert_eq!(figure.bin(), [130, 20]);
    figure.arrive(10, &[100, 80]);
    assert_eq!(figure.bin(), [50, 20, 80]);
    assert_eq!(figure.0.len(), 1);
}

#[test]
fn figure_9_5_aging() {
    let mut figure = Figure::new(Pqa);
    figure.arrive(10, &[150; 3]);
    assert_eq!(figure.bin(), [150]);
    figure.arrive(10, &[100, 50]);
    assert_eq!(figure.bin(), [150]);
    // The last of the first Tasks is now at 12, and the second Check at 11.
    figure.arrive(12, &[149]);
    figure.arrive(13, &[148]);
    let order = [figure.bin(), figure.bin(), figure.bin(), figure.bin()];
    assert_eq!(order, [vec![148], vec![150], vec![149], vec![100, 50]]);
}

fn mean(policy: Discipline, sizes: Sizes) -> Outcome {
    let settings = Settings { policy, sizes, ..Settings::default() };
    let runs: Vec<_> = (0..20).map(|seed| simulate(&settings, seed, drop).unwrap()).collect();
    Outcome::mean(&runs)
}

#[test]
fn tables_9_4_to_9_8_are_reproduced() {
    // Tasks a Bin, oldest age in cycles, waiting Tasks, work a Bin.
    for (sizes, policy, tasks, oldest, waiting, work) in [
        (Sizes::Uniform, Fcfs, 1.51, 1.147e11, 1910.0, 77.8),
        (Sizes::Uniform, Pq, 1.52, 1.792e11, 1909.0, 75.8),
        (Sizes::Uniform, Pqa, 1.55, 1.135e11, 1883.0, 77.5),
        (Sizes::Uniform, Pqb, 2.38, 1.789e11, 1287.0, 94.3),
        (Sizes::Uniform, Pqba, 2.20, 1.013e11, 1416.0, 96.7),
        (Sizes::Normal, Fcfs, 1.51, 1.147e11, 1909.0, 73.4),
        (Sizes::Normal, Pq, 1.50, 1.798e11, 1919.0, 73.1),
        (Sizes::Normal, Pqa, 1.49, 1.163e11, 1928.0, 73.7),
        (Sizes::Normal, Pqb, 2.30, 1.795e11, 1343.0, 93.5),
        (Sizes::Normal, Pqba, 2.15, 1.002e11, 1449.0, 96.0),
    ] {
        let got = mean(policy, sizes);
        let near = |got: f64, want: f64| (got / want - 1.0).abs() <= 0.08;
        assert!(
            (got.work_per_bin_us - work).abs() <= 4.0
                && near(got.tasks_per_bin, tasks)
                && near(got.waiting_tasks, waiting)
                && near(got.oldest_task_age_cycles, oldest),
            "{policy:?} {sizes:?}: {got:?}"
        );
        assert!((got.tasks_processed + got.waiting_tasks - 3000.0).abs() < 1e-6);
    }
}

#[test]
fn a_given_check_is_cut_at_the_decomposition_target() {
    let loads = vec![Load { costs_us: vec![250.0], priority: None, every_s: Some(10.0) }];
    let settings = Settings { loads, ..Settings::default() };
    let mut work = Vec::new();
    let outcome = simulate(&settings, 1, |bin| work.push(bin.work_us)).unwrap();
    assert_eq!(work, [100.0, 100.0, 50.0].repeat(6));
    assert_eq!((outcome.checks_completed, outcome.waiting_tasks), (6.0, 0.0));
}

#[test]
fn impossible_settings_are_refused_by_name() {
    let base = Settings::default;
    for (settings, word) in [
        (Settings { bin_us: f64::NAN, ..base() }, "bin-us"),
        (Settings { bins_per_second: 0.0, ..base() }, "bins-per-second"),
        (Settings { task_us: Some(101.0), ..base() }, "fits no Bin"),
        (Settings { seconds: 1e9, ..base() }, "over the limit"),
    ] {
        assert!(simulate(&settings, 0, drop).unwrap_err().cause.contains(word));
    }
}
