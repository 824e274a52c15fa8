//! What Tasks cost on this node, learnt from their Results, and how much fits in a Bin.

use std::collections::HashMap;

use rimm_bundle::Cost;
use rimm_measure::Hashing;
use rimm_scheduler::Policy;
use rimm_wire::{Bin, Board, MAX_FRAME};

/// The sizes of Bins and Tasks. They can be changed between any two Bins.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// How long an SMI should last.
    pub target_bin_ns: u64,
    /// The deadline at which the Inspector stops.
    pub max_bin_ns: u64,
    /// The cost that Checks are split down to.
    pub task_ns: u64,
    pub policy: Policy,
    /// The Bin's options of the wire format.
    pub bin_options: u16,
}

impl Tuning {
    pub const DEFAULT_BUDGET_NS: u64 = 150_000;

    pub fn for_budget(budget_ns: u64) -> Self {
        Self {
            target_bin_ns: budget_ns - budget_ns / 32,
            max_bin_ns: budget_ns,
            task_ns: budget_ns / 4,
            policy: Policy::default(),
            bin_options: 0,
        }
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self::for_budget(Self::DEFAULT_BUDGET_NS)
    }
}

/// How many bytes of Tasks a Bin should have: it then passes the mailbox in one SMI, and reading it
/// leaves three quarters of the budget for measuring.
pub fn bin_room(board: Option<&Board>, budget_ns: u64) -> usize {
    let Some(board) = board else { return Bin::ROOM };
    let in_time = (budget_ns / 4).saturating_mul(1024) / u64::from(board.read_ns_per_kib.max(1));
    let frame = in_time.min(board.layout().window as u64) as usize;
    frame.saturating_sub(MAX_FRAME - Bin::ROOM)
}

/// A ratio of two sums in which old samples fade.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ratio {
    above: f64,
    below: f64,
}

impl Ratio {
    const KEEP: f64 = 0.9;

    pub fn add(&mut self, above: f64, below: f64) {
        // One stall of the node must not shrink Bins for long.
        let above = self.get().map_or(above, |ratio| above.min(4.0 * ratio * below));
        self.above = self.above * Self::KEEP + above;
        self.below = self.below * Self::KEEP + below;
    }

    pub fn get(&self) -> Option<f64> {
        (self.above > 0.0 && self.below > 0.0).then(|| self.above / self.below)
    }
}

/// Tasks that are expected to cost alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    pub primitive: usize,
    pub has_data: bool,
    pub differences_only: bool,
    pub hashing: Hashing,
    /// The Check, for Tasks that are not split: what a walk costs depends on what it walks.
    pub check: Option<usize>,
}

/// The manifests' cost models, each scaled by what this node really took.
#[derive(Default)]
pub struct Costs {
    models: Vec<Cost>,
    scales: HashMap<Class, Ratio>,
}

impl Costs {
    pub fn new(models: Vec<Cost>) -> Self {
        Self { models, scales: HashMap::new() }
    }

    pub fn is_calibrated(&self, class: Class) -> bool {
        self.scales.contains_key(&class)
    }

    pub fn of(&self, class: Class, bytes: u64) -> u64 {
        (self.nominal(class, bytes) * self.scale(class)).ceil() as u64
    }

    /// How many bytes a Task can cover in `time_ns`.
    pub fn bytes_within(&self, class: Class, time_ns: u64) -> u64 {
        let model = self.models[class.primitive];
        let variable_ns = time_ns as f64 / self.scale(class) - model.fixed_ns;
        (variable_ns / model.per_kib_ns.max(1e-6) * 1024.0) as u64
    }

    pub fn learn(&mut self, class: Class, bytes: u64, elapsed_ns: u32) {
        let nominal = self.nominal(class, bytes);
        self.scales.entry(class).or_default().add(elapsed_ns.into(), nominal);
    }

    fn nominal(&self, class: Class, bytes: u64) -> f64 {
        let model = self.models[class.primitive];
        (model.fixed_ns + model.per_kib_ns * bytes as f64 / 1024.0).max(1.0)
    }

    fn scale(&self, class: Class) -> f64 {
        self.scales.get(&class).and_then(Ratio::get).unwrap_or(1.0)
    }
}
