use futures_channel::oneshot::{self, Receiver};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use rimm_measure::{Measured, Request, Sieve};

const PAGE: u64 = 4096;

fn dispatch() -> Dispatch {
    Dispatch::new(Tuning::default(), vec![0], vec![Cost { fixed_ns: 100.0, per_kib_ns: 500.0 }])
}

fn submit(dispatch: &mut Dispatch, span: Range<u64>, priority: i64) -> Receiver<Measured> {
    let (reply, answer) = oneshot::channel();
    let request = Request { granule: PAGE, span: Some(span), split: true, ..Request::default() };
    dispatch.accept(Submission { request, priority, check: None, sieve: None, reply });
    answer
}

/// Answers a Bin as an Inspector would whose pages take `page_ns` each, stopping at the deadline.
fn answer(bin: &Bin, page_ns: u64) -> BinResult {
    let mut spent_ns = 0;
    let mut run = |task: &Task| {
        let (mut at, end, mut pages) = (task.start, task.start + task.length, 0);
        while at < end && (spent_ns == 0 || spent_ns + page_ns <= u64::from(bin.budget_us) * 1000) {
            at = ((at | (PAGE - 1)) + 1).min(end);
            (pages, spent_ns) = (pages + 1, spent_ns + page_ns);
        }
        let digests = Record {
            kind: RecordKind::Digests,
            code: 0,
            value_withheld: false,
            label_withheld: false,
            key: task.start,
            value: vec![7; 32 * pages],
            label: Vec::new(),
        };
        let status = match pages {
            0 => Status::NOT_RUN,
            _ if at < end => Status::PARTIAL,
            _ => Status::OK,
        };
        TaskResult {
            status,
            elapsed_ns: (pages as u64 * page_ns) as u32,
            done: at - task.start,
            elements: pages as u64,
            records: vec![digests],
            ..TaskResult::default()
        }
    };
    let tasks = bin.tasks.iter().map(&mut run).collect();
    BinResult { tasks, elapsed_ns: spent_ns as u32, ..BinResult::default() }
}

fn drain(dispatch: &mut Dispatch, page_ns: u64) -> Vec<(Bin, BinStats)> {
    let mut bins = Vec::new();
    while !dispatch.is_idle() {
        let bin = dispatch.fill();
        dispatch.absorb(answer(&bin, page_ns));
        bins.push((bin, dispatch.last));
    }
    bins
}

fn board(mailbox_size: usize, ns_per_kib: u32) -> Option<Board> {
    let (read_ns_per_kib, write_ns_per_kib) = (ns_per_kib, ns_per_kib);
    Some(Board { mailbox_size, read_ns_per_kib, write_ns_per_kib, ..Board::default() })
}

/// The length of the frame of each Bin that it takes to run Tasks with these amounts of data.
fn frames(board: Option<Board>, data: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut dispatch = dispatch().on(board);
    let submit = |(number, length): (usize, usize)| {
        let (reply, answer) = oneshot::channel();
        // Equal requests would share one Task.
        let (span, data) = (Some(0..PAGE), vec![number as u8; length]);
        let request = Request { granule: PAGE, span, data, ..Request::default() };
        dispatch.accept(Submission { request, priority: 0, check: None, sieve: None, reply });
        answer
    };
    let answers: Vec<_> = data.into_iter().enumerate().map(submit).collect();
    let bins = drain(&mut dispatch, 100);
    for mut answer in answers {
        assert_eq!(answer.try_recv().unwrap().unwrap().gaps, []);
    }
    let around = rimm_wire::MAX_FRAME - Bin::ROOM;
    let size = |bin: &Bin| around + bin.tasks.iter().map(Task::encoded_size).sum::<usize>();
    bins.iter().map(|(bin, _)| size(bin)).collect()
}

#[test]
fn a_bin_fits_a_small_mailbox_and_a_larger_task_goes_alone() {
    let mut sizes = frames(board(4096, 0), [[300; 50].as_slice(), &[9000], &[300; 50]].concat());
    sizes.sort();
    assert_eq!(sizes[sizes.len() - 2..], [1792, 112 + 36 + 9000]);
}

#[test]
fn a_slow_mailbox_may_take_a_quarter_of_the_budget() {
    let longest = |ns_per_kib| frames(board(256 << 10, ns_per_kib), [300; 200]).into_iter().max();
    assert_eq!(longest(10_000), Some(112 + 11 * 336)); // 37.5 µs are 3,840 bytes
    assert!(longest(100) > Some(30_000));

    let mut dispatch = dispatch().on(board(4096, 10_000));
    dispatch.charge(Detour { smis: 2, sent: 1024, received: 512 });
    assert_eq!((dispatch.totals.parts, dispatch.totals.inspector_ns), (2, 15_000));
}

#[test]
fn a_slow_processor_gets_tasks_that_fill_its_four_lanes() {
    let mut dispatch = dispatch();
    let _answer = submit(&mut dispatch, 0..2000 * PAGE, 0);
    // A Task's share of the budget has room for two such pages.
    let bins = drain(&mut dispatch, 15_000);
    let tasks = bins.iter().flat_map(|(bin, _)| &bin.tasks);
    let mut pages = Vec::from_iter(tasks.map(|task| task.length / PAGE));
    pages.sort();
    assert_eq!(pages[pages.len() / 2], 4);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_byte_is_measured_exactly_once(start in 0..1u64 << 40, length in 1..4u64 << 20, page_ns in 200..400_000u64) {
        let mut dispatch = dispatch();
        let mut answer = submit(&mut dispatch, start..start + length, 0);
        drain(&mut dispatch, page_ns);
        let measured = answer.try_recv().unwrap().unwrap();
        let mut at = start;
        for item in &measured.items {
            prop_assert_eq!(item.key, at);
            at += item.length;
        }
        prop_assert_eq!(at, start + length);
        prop_assert!(measured.gaps.is_empty());
        let tally = measured.tally;
        prop_assert_eq!((tally.shortfall(), tally.bytes.measured), (None, length));
        prop_assert_eq!(tally.elements, measured.items.len() as u64);
    }
}

#[test]
fn bins_fill_the_budget_whatever_the_manifest_guessed() {
    for page_ns in [500, 2000, 6000] {
        let mut dispatch = dispatch();
        let _answer = submit(&mut dispatch, 0..64 << 20, 0);
        let bins = drain(&mut dispatch, page_ns);
        let steady = &bins[10..bins.len() - 3];
        let mean_ns =
            steady.iter().map(|(_, stats)| stats.total_ns).sum::<u64>() / steady.len() as u64;
        assert!(
            (135_000..=150_000).contains(&mean_ns),
            "{mean_ns} ns a Bin at {page_ns} ns a page"
        );
    }
}

#[test]
fn a_higher_priority_finishes_first() {
    let mut dispatch = dispatch();
    let mut low = submit(&mut dispatch, 0..8 << 20, 0);
    let mut high = submit(&mut dispatch, 1 << 30..(1 << 30) + (8 << 20), 100);
    while high.try_recv().unwrap().is_none() {
        let bin = dispatch.fill();
        dispatch.absorb(answer(&bin, 2000));
    }
    assert!(low.try_recv().unwrap().is_none());
}

#[test]
fn two_sweeps_take_the_pages_in_different_orders() {
    let sweep = || {
        let mut dispatch = dispatch();
        let _answer = submit(&mut dispatch, 0..16 << 20, 0);
        let bins = drain(&mut dispatch, 2000);
        bins.iter().flat_map(|(bin, _)| &bin.tasks).map(|task| task.start).collect::<Vec<_>>()
    };
    assert_ne!(sweep(), sweep());
}

#[test]
fn success_that_covers_less_than_the_span_is_a_gap() {
    let mut dispatch = dispatch();
    let mut answered = submit(&mut dispatch, 0..PAGE, 0);
    let mut result = answer(&dispatch.fill(), 2000);
    (result.tasks[0].done, result.tasks[0].records) = (0, Vec::new());
    dispatch.absorb(result);
    assert_eq!(answered.try_recv().unwrap().unwrap().gaps.len(), 1);
}

#[test]
fn a_lost_link_ends_a_request_with_its_reason() {
    let mut dispatch = dispatch();
    let mut answered = submit(&mut dispatch, 0..8 << 20, 0);
    dispatch.fill();
    dispatch.fail_all("silence");
    assert_eq!(answered.try_recv().unwrap().unwrap().gaps[0].reason, "silence");
    assert!(dispatch.is_idle());
}

#[test]
fn a_task_that_the_deadline_cuts_off_still_ages() {
    let mut dispatch = dispatch();
    let _endless = submit(&mut dispatch, 1 << 30..1 << 40, 20);
    let mut low = submit(&mut dispatch, 0..PAGE, 0);
    for _ in 0..30 {
        let bin = dispatch.fill();
        dispatch.absorb(answer(&bin, 2000));
    }
    assert!(low.try_recv().unwrap().is_some());
}

#[test]
fn a_task_that_never_advances_ends_as_a_gap() {
    let mut dispatch = dispatch();
    let mut stuck = submit(&mut dispatch, 0..PAGE, 0);
    for _ in 0..MAX_STALLS {
        let mut result = answer(&dispatch.fill(), 2000);
        let task = &mut result.tasks[0];
        (task.status, task.done, task.records) = (Status::PARTIAL, 0, Vec::new());
        dispatch.absorb(result);
    }
    assert!(stuck.try_recv().unwrap().unwrap().gaps[0].reason.contains("no progress"));
}

#[test]
fn tasks_that_are_guessed_dear_still_share_a_bin() {
    let models = vec![
        Cost { fixed_ns: 100.0, per_kib_ns: 500.0 },
        Cost { fixed_ns: 140e3, per_kib_ns: 0.0 },
    ];
    let mut dispatch = Dispatch::new(Tuning::default(), vec![0, 1], models);
    let _sweep = submit(&mut dispatch, 0..4 << 20, 0);
    drain(&mut dispatch, 2000);
    for check in 0..20 {
        let data = vec![check as u8];
        let request = Request { primitive: 1, granule: PAGE, data, ..Request::default() };
        let (reply, _) = oneshot::channel();
        dispatch.accept(Submission {
            request,
            priority: 0,
            check: Some(check),
            sieve: None,
            reply,
        });
    }
    assert!(dispatch.fill().tasks.len() >= 6);
}

#[test]
fn a_burst_of_requests_from_one_check_starves_no_other() {
    let mut dispatch = dispatch();
    let mut sweep: Vec<_> =
        (0..5000).map(|page| submit(&mut dispatch, page * PAGE..(page + 1) * PAGE, 0)).collect();
    let mut run = |dispatch: &mut Dispatch| {
        let bin = dispatch.fill();
        dispatch.absorb(answer(&bin, 2000));
        sweep.retain_mut(|one| one.try_recv().unwrap().is_none());
        sweep.len()
    };
    assert!((0..5).all(|_| run(&mut dispatch) > 0));
    let mut register = submit(&mut dispatch, 0..PAGE, 0);
    assert!((0..3).all(|_| run(&mut dispatch) > 0));
    assert!(register.try_recv().unwrap().is_some());
}

#[test]
fn a_task_whose_cpu_ran_a_guest_is_sent_again_a_few_times() {
    for (in_guest_for, gaps) in [(GUEST_RETRIES, 0), (GUEST_RETRIES + 1, 1)] {
        let mut dispatch = dispatch();
        let mut answered = submit(&mut dispatch, 0..PAGE, 0);
        for _ in 0..in_guest_for {
            assert_eq!(dispatch.fill().tasks.len(), 1);
            let tasks = vec![TaskResult { status: Status::CPU_IN_GUEST, ..TaskResult::default() }];
            dispatch.absorb(BinResult { tasks, ..BinResult::default() });
        }
        drain(&mut dispatch, 100);
        assert_eq!(answered.try_recv().unwrap().unwrap().gaps.len(), gaps);
    }
}

#[test]
fn only_bytes_that_were_read_are_counted() {
    for (translates, unmapped, read) in
        [(false, 0, 4 * PAGE), (false, PAGE, 3 * PAGE), (true, 0, 0)]
    {
        let (mut dispatch, (reply, _)) = (dispatch(), oneshot::channel());
        let request =
            Request { granule: PAGE, span: Some(0..4 * PAGE), translates, ..Request::default() };
        dispatch.accept(Submission { request, priority: 0, check: None, sieve: None, reply });
        let mut result = answer(&dispatch.fill(), 100);
        let records = &mut result.tasks[0].records;
        let value = unmapped.to_le_bytes().into();
        records.push(Record { kind: RecordKind::Gap, value, ..records[0].clone() });
        dispatch.absorb(result);
        assert_eq!((dispatch.last.bytes, dispatch.totals.bytes), (read, read));
    }
}

#[test]
fn a_walk_may_give_any_number_of_records_that_its_sieve_takes() {
    let (mut dispatch, (reply, mut answered)) = (dispatch(), oneshot::channel());
    let (bins, each) = (u64::from(MAX_BARREN) + 1, 11);
    assert!(bins * each > MAX_RECORDS as u64);
    let sieve: Option<Sieve> = Some(std::sync::Arc::new(|item| item.key != 7 * PAGE));
    let request = Request { granule: PAGE, ..Request::default() };
    dispatch.accept(Submission { request, priority: 0, check: None, sieve, reply });
    for n in 1..=bins {
        let pages = Task { start: n % bins * each * PAGE, length: each * PAGE, ..Task::default() };
        assert_eq!(dispatch.fill().tasks.len(), 1);
        let mut result = answer(&Bin { budget_us: 150, options: 0, tasks: vec![pages] }, 1);
        let task = &mut result.tasks[0];
        task.status = if n == bins { Status::OK } else { Status::PARTIAL };
        task.cursor = n.to_le_bytes().into();
        dispatch.absorb(result);
    }
    let measured = answered.try_recv().unwrap().unwrap();
    let kept = Vec::from_iter(measured.items.iter().map(|item| item.key / PAGE));
    assert_eq!((kept, measured.tally.sifted), (vec![each, 7], bins * each - 2));
    assert_eq!(measured.gaps, []);
}

fn ask_whole(dispatch: &mut Dispatch, check: usize, priority: i64, data: u8) -> Receiver<Measured> {
    let (reply, answer) = oneshot::channel();
    let request =
        Request { granule: PAGE, span: Some(0..2 * PAGE), data: vec![data], ..Request::default() };
    dispatch.accept(Submission { request, priority, check: Some(check), sieve: None, reply });
    answer
}

#[test]
fn equal_requests_that_wait_together_are_measured_once() {
    let mut dispatch = dispatch();
    let asked = [(0, 1), (0, 1), (-1, 1), (0, 2), (5, 1)].into_iter().enumerate();
    let answers = asked.map(|(n, (priority, data))| ask_whole(&mut dispatch, n, priority, data));
    let answers: Vec<_> = answers.collect();
    drain(&mut dispatch, 1000);
    for mut answer in answers {
        let measured = answer.try_recv().unwrap().unwrap();
        assert_eq!((measured.items.len(), measured.tally.shortfall()), (2, None));
    }
    // Other data make another request, and an urgent one waits for no other.
    assert_eq!(dispatch.spent.keys().collect::<Vec<_>>(), [&0, &3, &4]);
    assert_eq!(dispatch.totals.tasks, 3);
}

#[test]
fn no_request_gets_what_was_measured_before_it_was_made() {
    let mut dispatch = dispatch();
    let _begun = ask_whole(&mut dispatch, 0, 0, 1);
    let bin = dispatch.fill();
    dispatch.absorb(answer(&bin, 100_000));
    let _later = ask_whole(&mut dispatch, 1, 0, 1);
    drain(&mut dispatch, 1000);
    let _again = ask_whole(&mut dispatch, 2, 0, 1);
    drain(&mut dispatch, 1000);
    assert_eq!(Vec::from_iter(dispatch.spent.values().map(|spent| spent.tasks)), [2, 1, 1]);
}

#[test]
fn a_refusal_reaches_every_check_that_shared_the_request() {
    let mut dispatch = dispatch();
    let answers = [0, 1].map(|check| ask_whole(&mut dispatch, check, 0, 1));
    assert_eq!(dispatch.fill().tasks.len(), 1);
    let tasks = vec![TaskResult { status: Status::UNMAPPED, ..TaskResult::default() }];
    dispatch.absorb(BinResult { tasks, ..BinResult::default() });
    for (check, mut answer) in answers.into_iter().enumerate() {
        assert_eq!(answer.try_recv().unwrap().unwrap().gaps[0].status, Some(Status::UNMAPPED));
        assert!(dispatch.refusals[&check].other);
    }
}
