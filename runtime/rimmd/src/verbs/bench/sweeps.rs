//! Whole Checks through the BEM, as a scan runs them.

use rimm_bem::{BinStats, CheckReport, CheckStatus, Session};
use rimm_error::{Error, Result};
use rimm_hcm::Hcm;
use serde::Serialize;

use super::bench_node::{BenchNode, CODE, Cpus, MEMORY, OtherDesign, PAGE};
use super::figures::{Samples, Throughput};

/// One for each core. They differ in speed, as on a virtual machine each may have a busy neighbour.
const STEADY_SWEEPS: usize = 2;

/// Bytes a second. The other designs are timed only on a hosted Inspector.
#[derive(Serialize)]
pub struct Speed {
    pub memory: f64,
    memory_all_cpus: Option<f64>,
    cpus_used: u32,
    memory_first_sweep: Option<f64>,
    code: Option<f64>,
    code_first_sweep: Option<f64>,
    multi_block: Option<f64>,
    one_stream: Option<f64>,
    prototype: Option<f64>,
}

/// A Bin, whose `total_ns` leaves out any time for which a hosted Inspector was descheduled.
pub struct TimedBin {
    pub stats: BinStats,
    pub by_clock_ns: u64,
}

/// Runs the session once. Gives the Bin, if it raised an SMI, and the Checks that finished.
pub async fn step(
    bench: &BenchNode,
    session: &mut Session,
) -> Result<(Option<TimedBin>, Vec<CheckReport>)> {
    let before = session.totals().bins;
    let reports = session.run_bin().await;
    if let Some(error) = session.broken() {
        return Err(error.clone());
    }
    if session.totals().bins == before {
        return Ok((None, reports));
    }
    let bin = session.last_bin();
    let total_ns = bench.last_smi_ns().await?.unwrap_or(bin.total_ns);
    let by_clock_ns = bin.total_ns.max(total_ns);
    Ok((Some(TimedBin { stats: BinStats { total_ns, ..bin }, by_clock_ns }), reports))
}

#[derive(Default)]
struct OtherDesigns {
    multi_block: Throughput,
    one_stream: Throughput,
    prototype: Throughput,
    turns: u64,
}

impl OtherDesigns {
    /// Gives another design as much text as a Bin just had, so that both see the same state of the machine.
    async fn take_turn(&mut self, bench: &BenchNode, bytes: u64) -> Result<()> {
        self.turns += 1;
        let (design, rate, bytes) = match self.turns % 4 {
            0 => (OtherDesign::Prototype, &mut self.prototype, bytes / 8),
            2 => (OtherDesign::MultiBlock, &mut self.multi_block, bytes),
            _ => (OtherDesign::OneStream, &mut self.one_stream, bytes),
        };
        let bytes = bytes.next_multiple_of(PAGE).clamp(PAGE, bench.text_bytes());
        let start = self.turns % (bench.text_bytes() / bytes) * bytes;
        if let Some(ns) = bench.time_other_design(design, start..start + bytes).await? {
            rate.add(bytes, ns, bench.tuning.max_bin_ns);
        }
        Ok(())
    }
}

/// One measurement of a Check, from cold memory. A sweep that is not steady yet has no `others`.
/// That of `code` comes to a page twice, so the memory is made cold again after each Bin.
async fn sweep(
    bench: &BenchNode,
    session: &mut Session,
    check: usize,
    mut others: Option<&mut OtherDesigns>,
) -> Result<Vec<BinStats>> {
    let mut bins = Vec::new();
    bench.evict(0..bench.text_bytes()).await?;
    session.submit(check, 0);
    while session.has_work() {
        let (bin, reports) = step(bench, session).await?;
        if let Some(TimedBin { stats: bin, .. }) = bin {
            match &mut others {
                Some(others) if bin.work_waited && bin.workers.count_ones() == 1 => {
                    others.take_turn(bench, bin.bytes).await?;
                }
                None if check == CODE => bench.evict(0..bench.text_bytes()).await?,
                _ => {}
            }
            bins.push(bin);
        }
        let unmeasured = [CheckStatus::Error, CheckStatus::Skipped];
        if let Some(report) = reports.iter().find(|report| unmeasured.contains(&report.status)) {
            let cause = format!("{} was not measured: {}", report.name, report.reason);
            return Err(Error::unmeasured(
                cause,
                "Its speed would mean nothing. Try `rimm scan` first.",
            ));
        }
    }
    Ok(bins)
}

#[derive(Default)]
struct Rates {
    first_sweeps: Samples,
    one_cpu: Throughput,
    all_cpus: Throughput,
    /// A bit for each CPU that has run a Task.
    workers: u64,
}

impl Rates {
    async fn add_round(
        &mut self,
        bench: &BenchNode,
        session: &mut Session,
        check: usize,
        others: &mut OtherDesigns,
    ) -> Result<()> {
        let first = sweep(bench, session, check, None).await?;
        self.first_sweeps.add_rate(bench.text_bytes(), first.iter().map(|bin| bin.total_ns).sum());
        let ways: &[Cpus] = if check == MEMORY {
            // Its second sweep takes the tags.
            sweep(bench, session, check, None).await?;
            &[Cpus::All, Cpus::One]
        } else {
            &[Cpus::One]
        };
        for _ in 0..STEADY_SWEEPS {
            for &cpus in ways {
                bench.use_cpus(session, cpus).await?;
                let rates = match cpus {
                    Cpus::One => &mut self.one_cpu,
                    Cpus::All => &mut self.all_cpus,
                };
                for bin in sweep(bench, session, check, Some(others)).await? {
                    self.workers |= bin.workers;
                    rates.add(bin.bytes, bin.total_ns, bin.budget_ns);
                }
            }
            bench.change_cores().await?;
        }
        Ok(())
    }
}

pub async fn speed(
    bench: &BenchNode,
    mut hcm: Box<dyn Hcm>,
    rounds: u32,
) -> Result<(Speed, Box<dyn Hcm>)> {
    let (mut memory, mut code) = (Rates::default(), Rates::default());
    let mut others = OtherDesigns::default();
    for _ in 0..rounds {
        for (check, rates) in [(MEMORY, &mut memory), (CODE, &mut code)] {
            let mut session = bench.open(hcm, &bench.bundle).await?;
            rates.add_round(bench, &mut session, check, &mut others).await?;
            hcm = session.into_hcm();
        }
        bench.change_cores().await?;
    }
    let speed = Speed {
        memory: memory.one_cpu.get().unwrap_or_default(),
        memory_all_cpus: memory.all_cpus.get(),
        cpus_used: memory.workers.count_ones(),
        code: code.one_cpu.get(),
        memory_first_sweep: memory.first_sweeps.median(),
        code_first_sweep: code.first_sweeps.median(),
        multi_block: others.multi_block.get(),
        one_stream: others.one_stream.get(),
        prototype: others.prototype.get(),
    };
    Ok((speed, hcm))
}
