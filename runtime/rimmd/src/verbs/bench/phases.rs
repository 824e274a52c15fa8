//! Single Bins of known sizes, with the Inspector timing each phase.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rimm_bem::{Link, LinkOptions};
use rimm_error::Result;
use rimm_hcm::{Attestation, Hcm, Nonce, Reply, Status, async_trait};
use rimm_wire::{Bin, BinResult, Header, Task};
use serde::Serialize;

use super::bench_node::{BenchNode, OtherDesign, PAGE};
use super::figures::{Percentiles, Samples};

/// None is a full Bin.
const SIZES: [Option<u64>; 5] = [Some(0), Some(0x200), Some(PAGE), Some(0x10000), None];
const GUIDELINES_US: [u32; 2] = [150, 1500];
const REPEATS: u32 = 60;
const EMULATED_REPEATS: u32 = 5;

/// The parts of an SMI that the Inspector cannot time, as the user gave them.
#[derive(Clone, Copy, Serialize)]
pub struct Outside {
    pub entry_us: f64,
    pub exit_us: f64,
}

impl Outside {
    pub fn total_us(self) -> f64 {
        self.entry_us + self.exit_us
    }
}

#[derive(Serialize)]
struct BinCost {
    bytes: u64,
    full: bool,
    signed: bool,
    /// Medians.
    phases_us: BTreeMap<&'static str, Option<f64>>,
    total_us: Option<Percentiles>,
}

#[derive(Serialize)]
pub struct Costs {
    bins: Vec<BinCost>,
    /// By the microseconds that an unsigned Bin may take, entry and exit included.
    largest_task_bytes: BTreeMap<u32, u64>,
    /// Medians, on a hosted Inspector.
    small_us: BTreeMap<&'static str, Option<f64>>,
}

#[derive(Default)]
struct Timings {
    bytes: Samples,
    total: Samples,
    phases: BTreeMap<&'static str, Samples>,
}

impl Timings {
    /// A Result cannot hold the time of its own sealing; the `next` one does.
    fn add(&mut self, result: &BinResult, next: &BinResult, outside: Outside) {
        let timed = [
            ("open", result.open_ns),
            ("verify", result.verify_ns),
            ("translate", result.translate_ns),
            ("hash", result.hash_ns),
            ("sign", next.last_sign_ns),
            ("seal", next.last_seal_ns),
        ];
        let other = timed.iter().fold(next.last_total_ns, |left, (_, ns)| left.saturating_sub(*ns));
        let inside = timed.into_iter().chain([("other", other)]).map(|(name, ns)| (name, us(ns)));
        for (name, time) in inside.chain([("entry", outside.entry_us), ("exit", outside.exit_us)]) {
            self.phases.entry(name).or_default().add(time);
        }
        self.total.add(us(next.last_total_ns) + outside.total_us());
        self.bytes.add(result.tasks.iter().map(|task| task.done as f64).sum());
    }

    fn cost(self, full: bool, signed: bool) -> BinCost {
        BinCost {
            bytes: self.bytes.median().unwrap_or_default() as u64,
            full,
            signed,
            phases_us: self.phases.iter().map(|(name, times)| (*name, times.median())).collect(),
            total_us: self.total.percentiles(),
        }
    }
}

fn us(ns: impl Into<u64>) -> f64 {
    ns.into() as f64 / 1000.0
}

/// Remembers the last frame that was sent.
struct FrameRecorder(Box<dyn Hcm>, Arc<Mutex<Vec<u8>>>);

#[async_trait]
impl Hcm for FrameRecorder {
    async fn status(&mut self) -> Result<Status> {
        self.0.status().await
    }

    async fn exchange(&mut self, frame: &[u8]) -> Result<Reply> {
        frame.clone_into(&mut self.1.lock().expect("nothing panics under this lock"));
        self.0.exchange(frame).await
    }

    async fn reset(&mut self) -> Result<()> {
        self.0.reset().await
    }

    async fn attest(&mut self, nonce: &Nonce) -> Result<Attestation> {
        self.0.attest(nonce).await
    }

    fn attestation_key(&self) -> Option<&Path> {
        self.0.attestation_key()
    }
}

async fn time_sizes(
    bench: &BenchNode,
    link: &mut Link,
    outside: Outside,
    repeats: u32,
) -> Result<[Timings; SIZES.len()]> {
    let mut timings: [Timings; SIZES.len()] = Default::default();
    let budget_us = (bench.tuning.max_bin_ns / 1000) as u32;
    for repeat in 0..u64::from(repeats) {
        for (size, timings) in SIZES.into_iter().zip(&mut timings) {
            let length =
                size.unwrap_or(u64::from(link.info.max_task_bytes)).min(bench.text_bytes());
            let offset = repeat * 17 * PAGE % (bench.text_bytes() - length + PAGE) / PAGE * PAGE;
            let task = Task { start: bench.text.start + offset, length, ..bench.text.clone() };
            let bin = Bin {
                budget_us: size.map_or(budget_us, |_| link.info.max_bin_us),
                options: Bin::TIME_PHASES | Bin::ONE_CPU,
                tasks: (length > 0).then_some(task).into_iter().collect(),
            };
            bench.evict(offset..offset + length).await?;
            let result = link.run(&bin).await?;
            timings.add(&result, &link.run(&Bin::default()).await?, outside);
        }
    }
    Ok(timings)
}

/// An empty Bin beside the hashing of a page, and a forged Bin beside the opening of a good one.
async fn time_small(
    bench: &BenchNode,
    link: &mut Link,
    sent: &Mutex<Vec<u8>>,
    repeats: u32,
) -> Result<BTreeMap<&'static str, Option<f64>>> {
    let mut times: BTreeMap<_, Samples> = BTreeMap::new();
    let mut note = |name, ns: Option<u64>| ns.map(|ns| times.entry(name).or_default().add(us(ns)));
    let padded = Task { primitive: u16::MAX, data: vec![0; 8192], ..Task::default() };
    let good = Bin { tasks: vec![padded], ..Bin::default() };
    for _ in 0..repeats {
        link.run(&Bin::default()).await?;
        if note("empty_bin", bench.last_smi_ns().await?).is_none() {
            break;
        }
        note("hash_4_kib", bench.time_other_design(OtherDesign::OneStream, 0..PAGE).await?);
        note("open_good_bin", Some(link.run(&good).await?.open_ns.into()));
        // With a fresh counter it passes every check but the last.
        let frame = sent.lock().expect("nothing panics under this lock").clone();
        let (header, body) = Header::parse(&frame)?;
        let forged = [&Header { counter: u64::MAX, ..header }.encode(), body].concat();
        note("reject_forged_bin", bench.time_frame(&forged).await?);
    }
    Ok(times.iter().map(|(name, times)| (*name, times.median())).collect())
}

/// From the straight line through the empty Bin and the full one.
fn largest_tasks(empty: &BinCost, full: &BinCost, cap: u64) -> BTreeMap<u32, u64> {
    let time = |cost: &BinCost| cost.total_us.as_ref().map_or(0.0, |total| total.p50);
    let bytes_per_us = full.bytes as f64 / (time(full) - time(empty));
    let within = |limit: u32| ((f64::from(limit) - time(empty)) * bytes_per_us) as u64;
    GUIDELINES_US.into_iter().map(|limit| (limit, within(limit).min(cap) / PAGE * PAGE)).collect()
}

pub async fn measure(
    bench: &BenchNode,
    hcm: Box<dyn Hcm>,
    outside: Outside,
    rounds: u32,
) -> Result<Costs> {
    let repeats = rounds * if bench.node.emulated { EMULATED_REPEATS } else { REPEATS };
    let sent = Arc::new(Mutex::default());
    let mut hcm: Box<dyn Hcm> = Box::new(FrameRecorder(hcm, sent.clone()));
    let mut bins = Vec::new();
    for sign in [false, true] {
        let mut link =
            Link::connect(hcm, &bench.keys, LinkOptions { sign, evidence: false }).await?;
        let timings = time_sizes(bench, &mut link, outside, repeats).await?;
        bins.extend(timings.into_iter().zip(SIZES).map(|(t, size)| t.cost(size.is_none(), sign)));
        hcm = link.into_hcm();
    }
    let mut link = Link::connect(hcm, &bench.keys, LinkOptions::default()).await?;
    let cap = link.info.max_task_bytes.into();
    Ok(Costs {
        largest_task_bytes: largest_tasks(&bins[0], &bins[SIZES.len() - 1], cap),
        small_us: time_small(bench, &mut link, &sent, repeats).await?,
        bins,
    })
}
