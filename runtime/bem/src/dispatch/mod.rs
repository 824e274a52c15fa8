//! Turns requests into Tasks, Tasks into Bins, and Results back into answers. No I/O.
//!
//! - A request is answered once, when every byte of its span is in a record or a gap.
//! - Its tally counts a Task as measured only when the Task has reported its own completion.
//! - Spans are cut a few Bins ahead only, so each Task is sized by the latest costs and the queue
//!   stays short however large the Checks are.

mod order;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use order::Order;
pub use order::Submission;
use rimm_bundle::Cost;
use rimm_scheduler::{BinLimits, Queue};
use rimm_wire::{Bin, BinResult, NO_CPU, Status, Task, TaskResult};
use serde::Serialize;

use crate::Gap;
use crate::cost::{Costs, Ratio, Tuning};

const MAX_TASKS: usize = 512;
/// How many Bins' worth of one request are queued at a time.
const BINS_AHEAD: u64 = 2;
/// Past so many requests of one Check at once, each ranks one lower than the one before.
const FREE_BURST: i64 = 64;
/// Bounds on one request, so that a hostile structure cannot hold us or fill our memory.
const MAX_RESUMPTIONS: u32 = 100_000;
const MAX_STALLS: u32 = 32;
const MAX_RECORDS: usize = 1 << 20;
const MAX_GAPS: usize = 4096;

/// The latest Bin. Times are the Inspector's own.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct BinStats {
    pub tasks: usize,
    /// The bytes of span that it covered.
    pub bytes: u64,
    /// Entry to exit, with the previous Bin's sealing standing in for its own.
    pub total_ns: u64,
    pub budget_ns: u64,
    /// Whether work was left waiting when it was filled, or by its deadline.
    pub work_waited: bool,
    /// A bit for each CPU that ran a Task.
    pub workers: u64,
    pub other_smis: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub bins: u64,
    pub tasks: u64,
    pub bytes: u64,
    pub inspector_ns: u64,
    pub longest_bin_ns: u64,
    pub bins_over_budget: u64,
}

/// A Task, waiting or in flight.
struct Piece {
    order: u64,
    span: Range<u64>,
    cursor: Vec<u8>,
    cost_ns: u64,
    /// How many times in a row it has stopped just where it began.
    stalls: u32,
    /// The count of Bins when it began to wait.
    since: u64,
}

pub struct Dispatch {
    tuning: Tuning,
    costs: Costs,
    /// Task time done per unit of SMI time: under 1 for the overhead, over it for several CPUs.
    capacity: Ratio,
    /// The Inspector's index of each of the Bundle's primitives.
    primitives: Vec<u16>,
    queue: Queue<Piece>,
    orders: BTreeMap<u64, Order>,
    next_order: u64,
    /// How many requests each Check has made since the last Bin.
    burst: BTreeMap<Option<usize>, i64>,
    in_flight: Vec<Piece>,
    pub last: BinStats,
    pub totals: Totals,
}

impl Dispatch {
    pub fn new(tuning: Tuning, primitives: Vec<u16>, models: Vec<Cost>) -> Self {
        Self {
            tuning,
            costs: Costs::new(models),
            capacity: Ratio::default(),
            primitives,
            queue: Queue::new(tuning.policy),
            orders: BTreeMap::new(),
            next_order: 0,
            burst: BTreeMap::new(),
            in_flight: Vec::new(),
            last: BinStats::default(),
            totals: Totals::default(),
        }
    }

    pub fn tuning(&self) -> Tuning {
        self.tuning
    }

    pub fn set_tuning(&mut self, tuning: Tuning) {
        self.tuning = tuning;
        self.queue.set_policy(tuning.policy);
    }

    pub fn is_idle(&self) -> bool {
        self.orders.is_empty()
    }

    pub fn waiting_tasks(&self) -> usize {
        self.queue.len()
    }

    pub fn accept(&mut self, submission: Submission) {
        // Were a burst to age as one, every other Check would wait until all of it was done.
        let burst = self.burst.entry(submission.check).or_default();
        *burst += 1;
        let priority = submission.priority.saturating_sub((*burst - FREE_BURST).max(0));
        let submission = Submission { priority, ..submission };
        let mut order = Order::new(submission);
        let request = &order.submission.request;
        if request.parameters.len() + request.data.len() + Task::MAX_CURSOR + 64 > Bin::ROOM {
            order.lots.clear();
            order.measured.gaps.push(Gap::because("the Task does not fit in a Bin of 64 KiB"));
        }
        self.next_order += 1;
        self.orders.insert(self.next_order, order);
        self.advance(self.next_order);
    }

    /// Ends every open request with `reason`, keeping what it has measured so far.
    pub fn fail_all(&mut self, reason: &str) {
        self.queue = Queue::new(self.tuning.policy);
        self.in_flight.clear();
        for mut order in std::mem::take(&mut self.orders).into_values() {
            order.measured.gaps.push(Gap::because(reason));
            order.finish();
        }
    }

    /// The next Bin. Its Result goes to [`Dispatch::absorb`].
    pub fn fill(&mut self) -> Bin {
        self.burst.clear();
        // A Bin whose exchange was cancelled never came back.
        std::mem::take(&mut self.in_flight).into_iter().for_each(|piece| self.requeue(piece));
        let limits = self.limits();
        let target_ns = limits.target_ns;
        let mut pieces = self.queue.fill(limits);
        let used_ns: u64 = pieces.iter().map(|piece| self.weight_ns(piece)).sum();
        pieces.extend(self.top_up(target_ns.saturating_sub(used_ns)));

        let (mut tasks, mut room) = (Vec::new(), Bin::ROOM);
        for piece in pieces {
            let task = self.task(&piece);
            if let Some(left) = room.checked_sub(task.encoded_size()) {
                room = left;
                tasks.push(task);
                self.in_flight.push(piece);
            } else {
                self.requeue(piece);
            }
        }
        self.last.work_waited = !self.queue.is_empty();
        let budget_us = u32::try_from(self.tuning.max_bin_ns / 1000).unwrap_or(u32::MAX).max(1);
        Bin { budget_us, options: self.tuning.bin_options, tasks }
    }

    pub fn absorb(&mut self, result: BinResult) {
        self.account(&result);
        let pieces = std::mem::take(&mut self.in_flight);
        let mut touched: Vec<u64> = pieces.iter().map(|piece| piece.order).collect();
        for (piece, answer) in pieces.into_iter().zip(result.tasks) {
            self.settle(piece, answer);
        }
        touched.dedup();
        touched.into_iter().for_each(|order| self.advance(order));
    }

    /// How much Task time fits in a Bin of the target length.
    fn room_ns(&self) -> u64 {
        (self.tuning.target_bin_ns as f64 * self.capacity.get().unwrap_or(0.8)) as u64
    }

    /// Near the deadline, the Inspector's clock cuts a Bin more exactly than costs can predict, so
    /// it is given more than it can do.
    fn overfills(&self) -> bool {
        let deadline_ns = self.tuning.max_bin_ns;
        self.tuning.target_bin_ns >= deadline_ns - deadline_ns / 16 && self.capacity.get().is_some()
    }

    fn limits(&self) -> BinLimits {
        let room_ns = self.room_ns();
        let (target_ns, max_ns) =
            if self.overfills() { (room_ns * 2, room_ns * 3) } else { (room_ns, room_ns) };
        BinLimits { target_ns, max_ns, max_tasks: MAX_TASKS }
    }

    /// The room that a Task takes. One that cannot be split may end long before its estimate, so
    /// a few of those must not make a Bin by themselves.
    fn weight_ns(&self, piece: &Piece) -> u64 {
        if self.overfills() { piece.cost_ns.min(self.tuning.task_ns) } else { piece.cost_ns }
    }

    /// Queues more of an order's span, or answers it if nothing is left.
    fn advance(&mut self, id: u64) {
        let ahead_ns = self.room_ns() * BINS_AHEAD;
        while let Some(order) = self.orders.get(&id) {
            // Until one Task of its class has been timed, one is all that goes out.
            let enough = !self.costs.is_calibrated(order.class) || order.queued_ns >= ahead_ns;
            if order.queued > 0 && (enough || order.lots.is_empty() || order.queued >= MAX_TASKS) {
                return;
            }
            match self.cut(id, self.tuning.task_ns) {
                Some(piece) => self.requeue(piece),
                None => self.orders.remove(&id).into_iter().for_each(Order::finish),
            }
        }
    }

    fn cut(&mut self, id: u64, time_ns: u64) -> Option<Piece> {
        let order = self.orders.get_mut(&id)?;
        let span = order.cut(self.costs.bytes_within(order.class, time_ns))?;
        let cost_ns = self.costs.of(order.class, span.end - span.start);
        order.queued += 1;
        order.queued_ns += cost_ns;
        Some(Piece {
            order: id,
            span,
            cursor: Vec::new(),
            cost_ns,
            stalls: 0,
            since: self.totals.bins,
        })
    }

    /// A Task cut to fit what the queue left free in a Bin.
    fn top_up(&mut self, free_ns: u64) -> Option<Piece> {
        let fits = |order: &Order| {
            order.splits()
                && !order.lots.is_empty()
                && self.costs.is_calibrated(order.class)
                && self.costs.of(order.class, order.submission.request.granule) <= free_ns
        };
        let (&id, _) = self.orders.iter().take(64).find(|(_, order)| fits(order))?;
        self.tuning.policy.backfill.then(|| self.cut(id, free_ns))?
    }

    fn requeue(&mut self, piece: Piece) {
        let priority = self.orders[&piece.order].submission.priority;
        let cost_ns = self.weight_ns(&piece);
        // One that the deadline cut off keeps its age, or it could be last in every Bin.
        let age = (self.totals.bins - piece.since) as i64 * i64::from(self.tuning.policy.aging);
        self.queue.push(piece, priority.saturating_add(age), cost_ns);
    }

    fn task(&self, piece: &Piece) -> Task {
        let request = &self.orders[&piece.order].submission.request;
        Task {
            primitive: self.primitives[request.primitive],
            cpu: request.cpu.unwrap_or(NO_CPU),
            granule_shift: request.granule.trailing_zeros() as u8,
            root: request.root,
            start: piece.span.start,
            length: piece.span.end - piece.span.start,
            parameters: request.parameters.clone(),
            data: request.data.clone(),
            cursor: piece.cursor.clone(),
        }
    }

    fn settle(&mut self, piece: Piece, answer: TaskResult) {
        if answer.status == Status::NOT_RUN {
            return self.requeue(piece);
        }
        let Some(order) = self.orders.get_mut(&piece.order) else { return };
        order.queued -= 1;
        order.queued_ns -= piece.cost_ns;
        let length = piece.span.end - piece.span.start;
        let done = answer.done.min(length);
        self.costs.learn(order.class, done, answer.elapsed_ns);
        for record in answer.records {
            order.measured.add(&order.submission.request, record);
        }
        let tally = &mut order.measured.tally;
        tally.bytes.measured += done;
        tally.elements = tally.elements.saturating_add(answer.elements);
        let stalls = if done == 0 && answer.cursor == piece.cursor { piece.stalls + 1 } else { 0 };
        match answer.status {
            Status::OK if done < length => {
                let stop = piece.span.start + done;
                order
                    .measured
                    .gaps
                    .push(Gap::because(format!("the primitive stopped at {stop:#x}")));
            }
            Status::OK => tally.tasks.measured += 1,
            Status::PARTIAL if stalls >= MAX_STALLS => {
                order.measured.gaps.push(Gap::because("the primitive makes no progress"));
            }
            Status::PARTIAL
                if order.resumptions < MAX_RESUMPTIONS
                    && order.measured.items.len() < MAX_RECORDS =>
            {
                order.resumptions += u32::from(done == 0);

                let cost_ns =
                    self.costs.of(order.class, length - done).min(self.tuning.target_bin_ns);
                order.queued += 1;
                order.queued_ns += cost_ns;
                let span = piece.span.start + done..piece.span.end;
                let (cursor, since) = (answer.cursor, self.totals.bins);
                return self.requeue(Piece { span, cursor, cost_ns, stalls, since, ..piece });
            }
            Status::PARTIAL => {
                order.measured.gaps.push(Gap::because("the measurement does not come to an end"));
            }
            status => order.measured.gaps.push(Gap::refused(status, answer.detail)),
        }
        if order.measured.items.len() >= MAX_RECORDS || order.measured.gaps.len() >= MAX_GAPS {
            order.lots.clear();
            let reason =
                format!("stopped at the limit of {MAX_RECORDS} records or {MAX_GAPS} gaps");
            order.measured.gaps.push(Gap { address: u64::MAX, ..Gap::because(reason) });
        }
    }

    fn account(&mut self, result: &BinResult) {
        let ran = || result.tasks.iter().filter(|task| task.status != Status::NOT_RUN);
        let work_ns: u64 = ran().map(|task| u64::from(task.elapsed_ns)).sum();
        let total_ns = (u64::from(result.elapsed_ns) + u64::from(result.last_seal_ns))
            .saturating_sub(result.verify_ns.into());
        let cut_off = |task: &TaskResult| [Status::NOT_RUN, Status::PARTIAL].contains(&task.status);
        self.last.work_waited |= result.tasks.iter().any(cut_off);
        if self.last.work_waited && work_ns > 0 {
            // A Bin that stalled, waiting for a CPU, counts for no more than any other.
            let weight = (self.tuning.max_bin_ns as f64 / total_ns as f64).min(1.0);
            self.capacity.add(work_ns as f64 * weight, total_ns as f64 * weight);
        }
        self.last = BinStats {
            tasks: ran().count(),
            bytes: ran().fold(0, |sum, task| task.done.saturating_add(sum)),
            total_ns,
            budget_ns: self.tuning.max_bin_ns,
            work_waited: self.last.work_waited,
            workers: ran().fold(0, |mask, task| mask | 1 << task.worker.min(63)),
            other_smis: result.other_smis,
        };
        let totals = &mut self.totals;
        totals.bins += 1;
        totals.tasks += self.last.tasks as u64;
        totals.bytes = totals.bytes.saturating_add(self.last.bytes);
        totals.inspector_ns += total_ns;
        totals.longest_bin_ns = totals.longest_bin_ns.max(total_ns);
        totals.bins_over_budget += u64::from(total_ns > self.tuning.max_bin_ns);
    }
}
