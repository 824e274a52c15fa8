//! Turns requests into Tasks, Tasks into Bins, and Results back into answers. No I/O.
//!
//! - A request is answered once, when every byte of its span is in a record or a gap.
//! - Its tally counts a Task as measured only when the Task has reported its own completion.
//! - Spans are cut a few Bins ahead only, so each Task is sized by the latest costs and the queue
//!   stays short however large the Checks are.

mod joining;
mod open_request;
mod tagged;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use joining::Joinable;
use open_request::OpenRequest;
use rimm_bundle::Cost;
use rimm_measure::{Submission, Tags};
use rimm_scheduler::{BinLimits, Queue};
use rimm_wire::{Bin, BinResult, Board, Record, RecordKind, Status, Task, TaskResult};
use serde::Serialize;

use crate::cost::{Class, Costs, Ratio, Tuning, bin_room};
use crate::parts::Detour;
use rimm_measure::Gap;

const MAX_TASKS: usize = 512;
/// Hardly any Task has fewer bytes.
const SMALL_TASK: usize = 48;
/// How many Bins' worth of one request are queued at a time.
const BINS_AHEAD: u64 = 2;
/// Past so many requests of one Check at once, each ranks one lower than the one before.
const FREE_BURST: i64 = 64;
/// Bounds on one request, so that a hostile structure cannot hold us or fill our memory.
const MAX_RESUMPTIONS: u32 = 1 << 22;
/// Of those, the ones that came to no element.
const MAX_BARREN: u32 = 100_000;
const MAX_STALLS: u32 = 32;
/// How many more SMIs look for a CPU outside its guest.
const GUEST_RETRIES: u32 = 3;
const MAX_RECORDS: usize = 1 << 20;
const MAX_GAPS: usize = 4096;

/// The latest Bin. Times are the Inspector's own.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct BinStats {
    pub tasks: usize,
    /// The bytes of span that it read.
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
    /// Further SMIs, which carried the Parts of frames through a small mailbox.
    pub parts: u64,
}

/// What one Check has cost. A Task that several share counts for the first that asked.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spent {
    pub tasks: u64,
    pub task_ns: u64,
}

/// What the Inspector has refused one measurement of a Check.
#[derive(Debug, Default)]
pub struct Refusals {
    /// The first thing that a dump or a hypervisor did not have.
    pub lack: Option<Gap>,
    pub other: bool,
    /// Registers that a primitive did without, as the processor does not save them: the Bundle's
    /// index of the primitive, and the Inspector's of the register.
    pub unsaved: BTreeSet<(usize, u64)>,
}

/// A Task, waiting or in flight.
struct PendingTask {
    /// Its key in `Dispatch::requests`.
    request: u64,
    /// That of its request, unless it measures again a run whose tag was not known.
    class: Class,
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
    board: Option<Board>,
    costs: Costs,
    /// Task time done per unit of SMI time: under 1 for the overhead, over it for several CPUs.
    capacity: Ratio,
    /// The Inspector's index of each of the Bundle's primitives.
    primitives: Vec<u16>,
    queue: Queue<PendingTask>,
    requests: BTreeMap<u64, OpenRequest>,
    joinable: Joinable,
    next_id: u64,
    /// How many requests each Check has made since the last Bin.
    burst: BTreeMap<Option<usize>, i64>,
    in_flight: Vec<PendingTask>,
    /// By Check, since they were last taken.
    pub refusals: BTreeMap<usize, Refusals>,
    pub tags: Tags,
    pub last: BinStats,
    pub totals: Totals,
    /// By Check.
    pub spent: BTreeMap<usize, Spent>,
}

impl Dispatch {
    pub fn new(tuning: Tuning, primitives: Vec<u16>, models: Vec<Cost>) -> Self {
        Self {
            tuning,
            board: None,
            costs: Costs::new(models),
            capacity: Ratio::default(),
            primitives,
            queue: Queue::new(tuning.policy),
            requests: BTreeMap::new(),
            joinable: Joinable::default(),
            next_id: 0,
            burst: BTreeMap::new(),
            in_flight: Vec::new(),
            refusals: BTreeMap::new(),
            tags: Tags::default(),
            last: BinStats::default(),
            totals: Totals::default(),
            spent: BTreeMap::new(),
        }
    }

    /// Bins are then made to suit this board's mailbox.
    pub fn on(self, board: Option<Board>) -> Self {
        Self { board, ..self }
    }

    pub fn tuning(&self) -> Tuning {
        self.tuning
    }

    pub fn set_tuning(&mut self, tuning: Tuning) {
        self.tuning = tuning;
        self.queue.set_policy(tuning.policy);
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty()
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
        let equal = self.joinable.candidate(&submission).and_then(|id| self.requests.get_mut(&id));
        if let Some(open) = equal.filter(|open| open.can_serve(&submission)) {
            return open.joined.push((submission.check, submission.reply));
        }
        let hashing = self.tags.hashing_for(&submission.request);
        let mut open = OpenRequest::new(submission, hashing);
        if open.submission.request.largest_task() + 64 > Bin::ROOM {
            open.chunks.clear();
            open.measured.gaps.push(Gap::because("the Task does not fit in a Bin of 64 KiB"));
        }
        self.next_id += 1;
        self.joinable.insert(self.next_id, &open.submission);
        self.requests.insert(self.next_id, open);
        self.advance(self.next_id);
    }

    /// Ends every open request with `reason`, keeping what it has measured so far.
    pub fn fail_all(&mut self, reason: &str) {
        self.queue = Queue::new(self.tuning.policy);
        self.in_flight.clear();
        self.joinable = Joinable::default();
        for mut open in std::mem::take(&mut self.requests).into_values() {
            open.measured.gaps.push(Gap::because(reason));
            open.finish();
        }
    }

    /// The next Bin. Its Result goes to [`Dispatch::absorb`].
    pub fn fill(&mut self) -> Bin {
        self.burst.clear();
        // A Bin whose exchange was cancelled never came back.
        std::mem::take(&mut self.in_flight).into_iter().for_each(|pending| self.requeue(pending));
        let limits = self.limits();
        let target_ns = limits.target_ns;
        let mut batch = self.queue.fill(limits);
        let used_ns: u64 = batch.iter().map(|pending| self.weight_ns(pending)).sum();
        batch.extend(self.top_up(target_ns.saturating_sub(used_ns)));

        let (mut tasks, mut room) = (Vec::new(), self.room_bytes());
        for pending in batch {
            let task = self.task(&pending);
            // A Task that is larger than the room goes alone, in Parts if need be.
            if tasks.is_empty() || task.encoded_size() <= room {
                room = room.saturating_sub(task.encoded_size());
                tasks.push(task);
                self.requests.entry(pending.request).and_modify(|open| open.tasks_sent += 1);
                self.in_flight.push(pending);
            } else {
                self.requeue(pending);
            }
        }
        self.last.work_waited = !self.queue.is_empty();
        let budget_us = u32::try_from(self.tuning.max_bin_ns / 1000).unwrap_or(u32::MAX).max(1);
        Bin { budget_us, options: self.tuning.bin_options, tasks }
    }

    pub fn absorb(&mut self, result: BinResult) {
        self.account(&result);
        let batch = std::mem::take(&mut self.in_flight);
        let mut touched: Vec<u64> = batch.iter().map(|pending| pending.request).collect();
        for (pending, answer) in batch.into_iter().zip(result.tasks) {
            self.settle(pending, answer);
        }
        self.totals.bytes = self.totals.bytes.saturating_add(self.last.bytes);
        touched.dedup();
        touched.into_iter().for_each(|open| self.advance(open));
    }

    /// Counts the SMIs that only carried Parts.
    pub fn charge(&mut self, detour: Detour) {
        self.totals.parts += u64::from(detour.smis);
        let transfer = |board: Board| board.transfer_ns(detour.sent, detour.received);
        self.totals.inspector_ns += self.board.map_or(0, transfer);
    }

    fn room_bytes(&self) -> usize {
        bin_room(self.board.as_ref(), self.tuning.max_bin_ns)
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
        let max_tasks = (self.room_bytes() / SMALL_TASK).clamp(1, MAX_TASKS);
        BinLimits { target_ns, max_ns, max_tasks }
    }

    /// The room that a Task takes. One that cannot be split may end long before its estimate, so
    /// a few of those must not make a Bin by themselves.
    fn weight_ns(&self, pending: &PendingTask) -> u64 {
        if self.overfills() { pending.cost_ns.min(self.tuning.task_ns) } else { pending.cost_ns }
    }

    /// Queues more of a request's span, or answers it if nothing is left.
    fn advance(&mut self, id: u64) {
        let ahead_ns = self.room_ns() * BINS_AHEAD;
        while let Some(open) = self.requests.get(&id) {
            // Until one Task of its class has been timed, one is all that goes out.
            let enough = !self.costs.is_calibrated(open.class) || open.queued_ns >= ahead_ns;
            if open.queued > 0 && (enough || open.chunks.is_empty() || open.queued >= MAX_TASKS) {
                return;
            }
            match self.cut(id, self.tuning.task_ns) {
                Some(pending) => self.requeue(pending),
                None => {
                    self.requests.remove(&id).into_iter().for_each(|open| self.answer(id, open))
                }
            }
        }
    }

    fn answer(&mut self, id: u64, open: OpenRequest) {
        self.joinable.remove(id, &open.submission);
        let checks = open.joined.iter().filter_map(|one| one.0).chain(open.submission.check);
        for (check, gap) in checks.flat_map(|n| open.measured.gaps.iter().map(move |gap| (n, gap)))
        {
            let refusals = self.refusals.entry(check).or_default();
            match gap.status {
                Some(status) if status.is_lack() => _ = refusals.lack.get_or_insert(gap.clone()),
                Some(Status::CPU_PARKED | Status::CPU_VACANT) => {}
                _ => refusals.other = true,
            }
        }
        open.finish();
    }

    fn cut(&mut self, id: u64, time_ns: u64) -> Option<PendingTask> {
        let open = self.requests.get_mut(&id)?;
        let span = open.cut(self.costs.bytes_within(open.class, time_ns))?;
        let cost_ns = self.costs.of(open.class, span.end - span.start);
        open.queued += 1;
        open.queued_ns += cost_ns;
        Some(PendingTask {
            request: id,
            class: open.class,
            span,
            cursor: Vec::new(),
            cost_ns,
            stalls: 0,
            since: self.totals.bins,
        })
    }

    /// A Task cut to fit what the queue left free in a Bin.
    fn top_up(&mut self, free_ns: u64) -> Option<PendingTask> {
        let fits = |open: &OpenRequest| {
            open.splits()
                && !open.chunks.is_empty()
                && self.costs.is_calibrated(open.class)
                && self.costs.of(open.class, open.submission.request.granule) <= free_ns
        };
        let (&id, _) = self.requests.iter().take(64).find(|(_, open)| fits(open))?;
        self.tuning.policy.backfill.then(|| self.cut(id, free_ns))?
    }

    fn requeue(&mut self, pending: PendingTask) {
        let priority = self.requests[&pending.request].submission.priority;
        let cost_ns = self.weight_ns(&pending);
        // One that the deadline cut off keeps its age, or it could be last in every Bin.
        let age = (self.totals.bins - pending.since) as i64 * i64::from(self.tuning.policy.aging);
        self.queue.push(pending, priority.saturating_add(age), cost_ns);
    }

    fn task(&self, pending: &PendingTask) -> Task {
        let request = &self.requests[&pending.request].submission.request;
        let task = request.task(self.primitives[request.primitive], &pending.span, &pending.cursor);
        Task { flags: task.flags | pending.class.hashing.task_flags(), ..task }
    }

    fn settle(&mut self, pending: PendingTask, mut answer: TaskResult) {
        if answer.status == Status::NOT_RUN {
            self.requests.entry(pending.request).and_modify(|open| open.tasks_sent -= 1);
            return self.requeue(pending);
        }
        if answer.status == Status::CPU_IN_GUEST && pending.stalls < GUEST_RETRIES {
            return self.requeue(PendingTask { stalls: pending.stalls + 1, ..pending });
        }
        let unknown = self.resolve_tags(&pending, &mut answer);
        let Some(open) = self.requests.get_mut(&pending.request) else { return };
        open.queued -= 1;
        open.queued_ns -= pending.cost_ns;
        let length = pending.span.end - pending.span.start;
        let done = answer.done.min(length);
        self.costs.learn(pending.class, done, answer.elapsed_ns);
        let Submission { request, sieve, .. } = &open.submission;
        let translated = if request.translates { done } else { 0 };
        let read =
            answer.records.iter().map(gap_length).fold(done - translated, u64::saturating_sub);
        self.last.bytes = self.last.bytes.saturating_add(read);
        for record in answer.records {
            if record.kind == RecordKind::Gap && Status(record.code.into()) == Status::NOT_SAVED {
                for check in open.joined.iter().filter_map(|one| one.0).chain(open.submission.check)
                {
                    let unsaved = &mut self.refusals.entry(check).or_default().unsaved;
                    unsaved.insert((request.primitive, record.key));
                }
                continue;
            }
            open.measured.add(request, record, sieve.as_ref());
        }
        let tally = &mut open.measured.tally;
        tally.translated += translated;
        tally.bytes.measured += done.saturating_sub(unknown);
        tally.elements = tally.elements.saturating_add(answer.elements);
        let stalls =
            if done == 0 && answer.cursor == pending.cursor { pending.stalls + 1 } else { 0 };
        match answer.status {
            Status::OK if done < length => {
                let stop = pending.span.start + done;
                open.measured
                    .gaps
                    .push(Gap::because(format!("the primitive stopped at {stop:#x}")));
            }
            Status::OK => tally.tasks.measured += 1,
            Status::PARTIAL if stalls >= MAX_STALLS => {
                open.measured.gaps.push(Gap::because("the primitive makes no progress"));
            }
            Status::PARTIAL
                if open.resumptions < MAX_RESUMPTIONS
                    && open.barren < MAX_BARREN
                    && open.measured.items.len() < MAX_RECORDS =>
            {
                open.resumptions += u32::from(done == 0);
                open.barren += u32::from(done == 0 && answer.elements == 0);
                let cost_ns =
                    self.costs.of(pending.class, length - done).min(self.tuning.target_bin_ns);
                open.queued += 1;
                open.queued_ns += cost_ns;
                let span = pending.span.start + done..pending.span.end;
                let (cursor, since) = (answer.cursor, self.totals.bins);
                return self.requeue(PendingTask {
                    span,
                    cursor,
                    cost_ns,
                    stalls,
                    since,
                    ..pending
                });
            }
            Status::PARTIAL => {
                open.measured.gaps.push(Gap::because("the measurement does not come to an end"));
            }
            status => open.measured.gaps.push(Gap::refused(status, answer.detail)),
        }
        if open.measured.items.len() >= MAX_RECORDS || open.measured.gaps.len() >= MAX_GAPS {
            open.chunks.clear();
            let reason =
                format!("stopped at the limit of {MAX_RECORDS} records or {MAX_GAPS} gaps");
            open.measured.gaps.push(Gap { address: u64::MAX, ..Gap::because(reason) });
        }
    }

    fn account(&mut self, result: &BinResult) {
        for (pending, task) in self.in_flight.iter().zip(&result.tasks) {
            let check = self.requests.get(&pending.request).and_then(|open| open.submission.check);
            if let Some(check) = check.filter(|_| task.status != Status::NOT_RUN) {
                let spent = self.spent.entry(check).or_default();
                spent.tasks += 1;
                spent.task_ns += u64::from(task.elapsed_ns);
            }
        }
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
            bytes: 0,
            total_ns,
            budget_ns: self.tuning.max_bin_ns,
            work_waited: self.last.work_waited,
            workers: ran().fold(0, |mask, task| mask | 1 << task.worker.min(63)),
            other_smis: result.other_smis,
        };
        let totals = &mut self.totals;
        totals.bins += 1;
        totals.tasks += self.last.tasks as u64;
        totals.inspector_ns += total_ns;
        totals.longest_bin_ns = totals.longest_bin_ns.max(total_ns);
        totals.bins_over_budget += u64::from(total_ns > self.tuning.max_bin_ns);
    }
}

/// How many bytes a record says could not be read.
fn gap_length(record: &Record) -> u64 {
    let length = record.value.first_chunk().filter(|_| record.kind == RecordKind::Gap);
    length.map_or(0, |length| u64::from_le_bytes(*length))
}
