//! A session, which measures one Bundle's Checks on one boot of one node.
//!
//! Only [`Session::measure`] and [`Session::acknowledge_events`] wait for the Oracle.

mod baselines;
mod engine;
mod primitives;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use baselines::{Baselines, LoadedBaseline};
use engine::Engine;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rimm_bundle::{Bundle, Expr, Step};
use rimm_error::{Error, Result};
use rimm_hcm::{Hcm, State, Transport};
use rimm_oracle::{CURRENT_BOOT, Oracle};
use rimm_wire::{Bin, Info};

use crate::dispatch::Dispatch;
use crate::evidence::Evidence;
use crate::judge::{SharedState, baseline};
use crate::locate::locate;
use crate::monitor::ChannelMonitor;
use crate::verdict;
use crate::{BinStats, CheckReport, Event, Keys, Link, LinkOptions, NodeReport, Totals, Tuning};
use rimm_measure::Job;
use rimm_measure::Kernel;
use rimm_measure::Outcome;
use rimm_measure::{Context, Run};

/// An emulated node's budget is this many of its empty Bins, which is about what hardware gets.
const EMULATED_BUDGET_FACTOR: u64 = 100;
/// How long a new session waits for the Oracle before it goes by what was last read.
const ORACLE_WAIT: Duration = Duration::from_secs(1);
/// The node state that holds the [`ChannelMonitor`].
const MONITOR_STATE: &str = "watch";

#[derive(Clone)]
pub struct Options {
    /// The node's name in the Oracle.
    pub node: String,
    /// None gives the default budget, or on an emulated node a calibrated one.
    pub tuning: Option<Tuning>,
    pub link: LinkOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self { node: "local".into(), tuning: None, link: LinkOptions::default() }
    }
}

type Finished = (CheckReport, Outcome, LoadedBaseline);

pub struct Session {
    engine: Engine,
    context: Context,
    anchors: Vec<String>,
    oracle: Oracle,
    baselines: Baselines,
    /// The Checks whose measurements have given the Oracle something to store.
    revised: HashSet<usize>,
    jobs: FuturesUnordered<BoxFuture<'static, Finished>>,
    judge_states: HashMap<usize, SharedState>,
    /// None until the Oracle has said what was reported before. Counts only rise, so none is missed.
    monitor: Option<ChannelMonitor>,
    events: Vec<Event>,
}

impl Session {
    /// Shakes hands, checks the firmware's primitives, and finds and confirms the Bundle's kernel.
    pub async fn open(
        hcm: Box<dyn Hcm>,
        keys: &Keys,
        bundle: Arc<Bundle>,
        oracle: Oracle,
        options: Options,
    ) -> Result<Self> {
        let mut link = Link::connect(hcm, keys, options.link).await?;
        let indexes = primitives::resolve(&bundle.plan.primitives, &link.info)?;
        let tuning = match options.tuning {
            Some(tuning) => tuning,
            None if link.status.emulated => Tuning::for_budget(calibrate(&mut link).await?),
            None => Tuning::default(),
        };
        let models = bundle.plan.primitives.iter().map(|primitive| primitive.cost).collect();
        let dispatch = Dispatch::new(capped(tuning, &link.info), indexes, models);
        let (cpus, boot) = (link.info.cpus, link.status.boot_id.clone());
        let mut engine = Engine { link, dispatch, inbox: Arc::default(), broken: None };

        let (kernel, inbox) = (Kernel::default(), engine.inbox.clone());
        let mut context =
            Context { bundle, kernel, cpus, priority: i64::MAX >> 2, check: None, inbox };
        let located = engine.complete(locate(context.clone()).boxed()).await;
        let anchors;
        (context.kernel, anchors) = engine.broken.clone().map_or(located, Err)?;

        // Another process may have had the node since its records were read.
        let records = oracle.node(&options.node);
        let _ = tokio::time::timeout(ORACLE_WAIT, records.reload()).await;
        records.set_state(CURRENT_BOOT, &boot);
        let kernel = context.bundle.plan.target.id.clone();
        let mut session = Self {
            engine,
            context,
            anchors,
            oracle,
            baselines: Baselines { records, node: options.node, kernel, boot },
            revised: HashSet::new(),
            jobs: FuturesUnordered::new(),
            judge_states: HashMap::new(),
            monitor: None,
            events: Vec::new(),
        };
        session.observe();
        Ok(session)
    }

    /// Starts a measurement of the Bundle's Check `index`. [`Session::run_bin`] gives its report.
    pub fn submit(&mut self, index: usize, priority: i64) {
        let check = &self.context.bundle.plan.checks[index];
        let loaded = self.baselines.load(check);
        let baselining = loaded.key.is_some()
            && baseline::needs_all(&loaded.stored, check, &self.baselines.boot, self.context.cpus);
        let job = Job {
            context: Context { priority, check: Some(index), ..self.context.clone() },
            index,
            boot: self.baselines.boot.clone(),
            stored: loaded.stored.clone(),
            sample: check.sample.filter(|percent| *percent < 100.0 && !baselining),
        };
        let run = verdict::run(job, self.judge_states.entry(index).or_default().clone());
        self.jobs.push(run.map(move |(report, outcome)| (report, outcome, loaded)).boxed());
    }

    pub fn has_work(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// Raises at most one SMI, and gives the reports of the Checks that are then finished.
    ///
    /// With no work it sends an empty Bin, which still brings the Inspector's counts. If the link
    /// fails, every open Check ends as an error, and [`Session::broken`] says why.
    pub async fn run_bin(&mut self) -> Vec<CheckReport> {
        let mut finished = self.finished_jobs();
        if finished.is_empty() || !self.engine.dispatch.is_idle() {
            self.engine.exchange().await;
            finished.extend(self.finished_jobs());
        }
        self.observe();
        let mut reports = Vec::new();
        for (mut report, outcome, loaded) in finished {
            let check = &self.context.bundle.plan.checks[report.index];
            if self.baselines.conclude(check, &loaded, outcome, &mut report) {
                self.revised.insert(report.index);
            }
            report.in_band = self.engine.link.status.transport == Transport::InBand;
            reports.push(report);
        }
        reports
    }

    /// Measures these Checks once each, and gives their reports in the same order.
    ///
    /// It ends when their baselines are on disk. A Check whose baseline is not says so.
    pub async fn measure(&mut self, checks: &[usize]) -> Result<Vec<CheckReport>> {
        if !self.baselines.records.is_read() {
            self.baselines.records.reload().await?;
        }
        self.revised.clear();
        let mut submitted = HashSet::new();
        for &index in checks.iter().filter(|index| submitted.insert(**index)).collect::<Vec<_>>() {
            self.submit(index, self.context.bundle.plan.checks[index].priority);
        }
        let mut reports = HashMap::new();
        while self.has_work() {
            reports.extend(self.run_bin().await.into_iter().map(|report| (report.index, report)));
        }
        if !self.revised.is_empty()
            && let Err(error) = self.oracle.flush().await
        {
            for report in reports.values_mut().filter(|one| self.revised.contains(&one.index)) {
                baselines::unverified(report, format!("not stored, as {error}. {}", error.cure));
            }
        }
        Ok(checks.iter().map(|index| reports[index].clone()).collect())
    }

    /// Runs `steps` for `cpu`, and gives their records.
    pub async fn run_steps(&mut self, steps: &[Step], cpu: u16) -> Run {
        self.engine.complete(self.context.run(steps, Some(cpu), None).boxed()).await
    }

    /// Runs `steps` for `cpu`, and works out `values` from their records.
    pub async fn evaluate(
        &mut self,
        steps: &[Step],
        cpu: u16,
        values: &[Expr],
    ) -> Result<Vec<u64>> {
        let run = self.run_steps(steps, cpu).await;
        let run = run.complete()?;
        values.iter().map(|value| run.evaluate(value)).collect()
    }

    /// What has happened to the node or the channel since this was last called.
    ///
    /// Until [`Session::acknowledge_events`], a later session reports the same counts again.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.observe();
        std::mem::take(&mut self.events)
    }

    /// Notes that the events taken so far have reached someone. It is stored in the background.
    pub fn note_events_delivered(&mut self) {
        if let Some(monitor) = self.monitor.as_ref().filter(|_| self.events.is_empty()) {
            self.baselines
                .records
                .set_state(MONITOR_STATE, &serde_json::json!(monitor).to_string());
        }
    }

    /// The same, and waits until that is on disk.
    pub async fn acknowledge_events(&mut self) -> Result<()> {
        self.note_events_delivered();
        self.oracle.flush().await
    }

    /// Asks the HCM for its own alerts, and whether this boot is still the current one.
    pub async fn refresh_status(&mut self) {
        if let Err(error) = self.engine.link.refresh_status().await {
            self.engine.broken.get_or_insert(error);
        }
    }

    /// Why this session can measure no more. A new one may.
    pub fn broken(&self) -> Option<&Error> {
        self.engine.broken.as_ref()
    }

    pub fn tuning(&self) -> Tuning {
        self.engine.dispatch.tuning()
    }

    /// Takes effect from the next Bin, within the firmware's caps.
    pub fn set_tuning(&mut self, tuning: Tuning) {
        self.engine.dispatch.set_tuning(capped(tuning, self.info()));
    }

    pub fn bundle(&self) -> &Arc<Bundle> {
        &self.context.bundle
    }

    pub fn kernel(&self) -> Kernel {
        self.context.kernel
    }

    pub fn info(&self) -> &Info {
        &self.engine.link.info
    }

    pub fn last_bin(&self) -> BinStats {
        self.engine.dispatch.last
    }

    pub fn totals(&self) -> Totals {
        self.engine.dispatch.totals
    }

    pub fn waiting_tasks(&self) -> usize {
        self.engine.dispatch.waiting_tasks()
    }

    pub fn node(&self) -> NodeReport {
        let Link { info, status, attested_by, .. } = &self.engine.link;
        NodeReport {
            platform: info.platform,
            transport: status.transport,
            caveats: status.transport.caveats(),
            attested_by: attested_by.clone(),
            emulated: status.emulated,
            cpus: info.cpus,
            boot_id: status.boot_id.clone(),
            identity: match &status.state {
                State::Ready { key } => Keys::fingerprint(key),
                _ => String::new(),
            },
            kernel: self.context.bundle.plan.target.name.clone(),
            kernel_base: format!("{:#x}", self.kernel().base),
            page_table_root: format!("{:#x}", self.kernel().root),
            anchors: self.anchors.clone(),
        }
    }

    pub fn take_evidence(&mut self) -> Option<Evidence> {
        self.engine.link.evidence.take()
    }

    /// Ends the session, and gives back the connection that owns the node.
    pub fn into_hcm(self) -> Box<dyn Hcm> {
        self.engine.link.into_hcm()
    }

    fn finished_jobs(&mut self) -> Vec<Finished> {
        std::iter::from_fn(|| self.engine.advance(pin!(self.jobs.next())).flatten()).collect()
    }

    fn observe(&mut self) {
        let link = &mut self.engine.link;
        if self.monitor.is_none()
            && let Ok(saved) = self.baselines.records.state(MONITOR_STATE)
        {
            self.monitor =
                Some(saved.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default());
        }
        if let Some(monitor) = &mut self.monitor {
            monitor.on_status(&link.status, &mut self.events);
            monitor.on_counts(link.counts, &mut self.events);
        }
        self.events.append(&mut link.events);
    }
}

fn capped(tuning: Tuning, info: &Info) -> Tuning {
    let max_bin_ns = tuning.max_bin_ns.min(u64::from(info.max_bin_us) * 1000);
    let target_bin_ns = tuning.target_bin_ns.min(max_bin_ns);
    Tuning { max_bin_ns, target_bin_ns, task_ns: tuning.task_ns.min(target_bin_ns), ..tuning }
}

/// A budget for an emulated node, whose times say nothing of hardware's.
async fn calibrate(link: &mut Link) -> Result<u64> {
    let empty = Bin { budget_us: link.info.max_bin_us, ..Bin::default() };
    let mut least = u64::MAX;
    for _ in 0..4 {
        let result = link.run(&empty).await?;
        let own_ns = result.elapsed_ns.saturating_sub(result.verify_ns);
        least = least.min(u64::from(own_ns) + u64::from(result.last_seal_ns));
    }
    let budget_ns = (least * EMULATED_BUDGET_FACTOR).max(20 * Tuning::DEFAULT_BUDGET_NS);
    Ok(budget_ns.min(u64::from(link.info.max_bin_us) * 1000))
}
