//! A session, which measures one Bundle's Checks on one boot of one node.
//!
//! Only [`Session::measure`] and [`Session::acknowledge_events`] wait for the Oracle.

mod baselines;
mod board;
mod captured;
mod engine;
mod opening;
mod primitives;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use baselines::{Baselines, LoadedBaseline};
pub use board::require_fit;
use engine::Engine;
use futures_util::future::{BoxFuture, join};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
pub use opening::Opening;
use opening::capped;
use rimm_bundle::{Bundle, Expr, Step};
use rimm_error::{Error, ErrorKind, Result};
use rimm_hcm::capture::Dump;
use rimm_hcm::{Hcm, State, Transport};
use rimm_oracle::{CURRENT_BOOT, Oracle};
use rimm_site::Waivers;
use rimm_wire::Info;

use crate::evidence::Evidence;
use crate::judge::{SharedState, baseline};
use crate::locate::{Located, is_gone};
use crate::monitor::ChannelMonitor;
use crate::restart::Start;
use crate::verdict;
use crate::{
    BinStats, CheckReport, Event, Keys, Link, LinkOptions, NodeReport, Spent, Totals, Tuning,
};
use rimm_measure::Job;
use rimm_measure::Kernel;
use rimm_measure::Outcome;
use rimm_measure::{CheckStatus, Context, Run};

/// How long a new session waits for the Oracle before it goes by what was last read.
const ORACLE_WAIT: Duration = Duration::from_secs(1);
/// The node state that holds the [`ChannelMonitor`].
const MONITOR_STATE: &str = "watch";
const GONE: &str = "the kernel stopped running while it was measured, as it does at a kexec";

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

struct Finished {
    /// None for a job that only looked for the kernel.
    check: Option<(CheckReport, Outcome, LoadedBaseline)>,
    kernel_is_gone: bool,
}

pub struct Session {
    engine: Engine,
    context: Context,
    anchors: Vec<String>,
    start: Start,
    caveats: Vec<String>,
    /// The dump that is measured, and a name for the moment at which it was taken.
    dump: Option<(Arc<Dump>, String)>,
    oracle: Oracle,
    baselines: Baselines,
    waivers: Arc<Waivers>,
    /// The Checks whose measurements have given the Oracle something to store.
    revised: HashSet<usize>,
    jobs: FuturesUnordered<BoxFuture<'static, Finished>>,
    /// One of `jobs` is that of [`Session::confirm_kernel`].
    confirming: bool,
    /// See [`Session::freeze_baselines`].
    frozen: bool,
    /// One for each Check.
    judge_states: Vec<SharedState>,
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
        let mut opening = Opening::connect(hcm, keys, options.link, options.tuning).await?;
        let is_dump = opening.engine.link.dump().is_some();
        match opening.locate(&bundle).await {
            // Dumps of one boot share their baselines, and no others do.
            Ok(located) if is_dump => {
                let context = opening.context(&bundle, located.kernel)?;
                let node = format!("dump-{}", opening.date(&context).await.0);
                Self::begin(opening, bundle, located, oracle, node).await
            }
            Ok(located) => Self::begin(opening, bundle, located, oracle, options.node).await,
            Err(mut error) if error.kind == ErrorKind::OtherKernel && !is_dump => {
                if let Some(release) = opening.claimed_release(&bundle).await {
                    error.cause += &format!("; it gives its release as {release}");
                }
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Starts on the kernel that `opening` has located. `node` is the node's name in the Oracle.
    pub async fn begin(
        mut opening: Opening,
        bundle: Arc<Bundle>,
        Located { kernel, anchors, caveats, .. }: Located,
        oracle: Oracle,
        node: String,
    ) -> Result<Self> {
        let context = opening.context(&bundle, kernel)?;
        let dump = match opening.engine.link.dump() {
            Some(dump) => Some((dump, opening.date(&context).await.1)),
            None => None,
        };
        let start = opening.engine.complete(Start::read(&context).boxed()).await;
        let (boot, engine) = (opening.engine.link.status.boot_id.clone(), opening.engine);

        // Another process may have had the node since its records were read.
        let records = oracle.node(&node);
        let _ = tokio::time::timeout(ORACLE_WAIT, records.reload()).await;
        let kernel = context.bundle.plan.target.id.clone();
        let mut session = Self {
            engine,
            context,
            anchors,
            start,
            caveats,
            dump,
            oracle,
            waivers: Arc::new(Waivers::new(&bundle.plan, None)?),
            baselines: Baselines { records, node, kernel, boot },
            revised: HashSet::new(),
            jobs: FuturesUnordered::new(),
            confirming: false,
            frozen: false,
            judge_states: bundle.plan.checks.iter().map(|_| SharedState::default()).collect(),
            monitor: None,
            events: Vec::new(),
        };
        session.observe();
        Ok(session)
    }

    /// Starts a measurement of the Bundle's Check `index`. [`Session::run_bin`] gives its report.
    pub fn submit(&mut self, index: usize, priority: i64) {
        self.start_monitor();
        let check = &self.context.bundle.plan.checks[index];
        let loaded = self.baselines.load(check);
        let baselining = loaded.key.is_some()
            && baseline::needs_all(&loaded.stored, check, &self.baselines.boot, self.context.cpus);
        let job = Job {
            context: Context { priority, check: Some(index), ..self.context.clone() },
            index,
            boot: self.baselines.boot.clone(),
            stored: loaded.stored.clone(),
            waivers: self.waivers.clone(),
            sample: check.sample.filter(|percent| *percent < 100.0 && !baselining),
        };
        let frozen = self.dump.is_some();
        // Boxed, or the future below would have room for it twice.
        let run = verdict::run(job, self.judge_states[index].clone(), frozen).boxed();
        let is_over = self.is_over();
        self.jobs.push(Box::pin(async move {
            let (report, outcome) = run.await;
            // What differs from a kernel that no longer runs is no finding.
            let differs = matches!(report.status, CheckStatus::Changed | CheckStatus::Error);
            let kernel_is_gone = differs && !frozen && is_over.await;
            Finished { check: Some((report, outcome, loaded)), kernel_is_gone }
        }));
    }

    /// Starts a test that the kernel still runs, which breaks the session if it fails. A kernel
    /// that kexec has replaced can stay in memory, and would go on looking clean.
    pub fn confirm_kernel(&mut self) {
        if self.dump.is_none() && !std::mem::replace(&mut self.confirming, true) {
            let test = self.is_over();
            self.jobs.push(test.map(|gone| Finished { check: None, kernel_is_gone: gone }).boxed());
        }
    }

    /// While they are frozen, no baseline learns from what is measured. What a drill has written
    /// must not be held against the node once it is undone.
    pub fn freeze_baselines(&mut self, frozen: bool) {
        self.frozen = frozen;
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
        if finished.iter().any(|job| job.kernel_is_gone) {
            let cure = "Scan it again, with the kernel that it runs now.";
            self.engine.broken.get_or_insert(Error::other_kernel(GONE, cure));
        }
        self.confirming &= finished.iter().all(|job| job.check.is_some());
        let gone = self.broken().is_some_and(|error| error.kind == ErrorKind::OtherKernel);
        for (mut report, mut outcome, loaded) in finished.into_iter().filter_map(|job| job.check) {
            if self.frozen {
                (outcome.update.first_seen, outcome.update.grown) = (None, None);
            }
            let check = &self.context.bundle.plan.checks[report.index];
            let refusals = self.engine.dispatch.refusals.remove(&report.index).unwrap_or_default();
            if self.engine.link.status.transport.is_partial() {
                captured::allow_for_lack(&mut report, &mut outcome, &refusals);
            }
            if let Some((dump, _)) = &self.dump {
                captured::allow_for_dump(&mut report, &outcome, check, dump);
            }
            if gone {
                report = CheckReport::bare(report.index, check, CheckStatus::Error, GONE);
            } else if self.baselines.conclude(check, &loaded, outcome, &mut report) {
                self.revised.insert(report.index);
            }
            if let Some((_, moment)) = &self.dump
                && captured::refuse_own_baseline(
                    &mut report,
                    check,
                    &self.baselines.records,
                    moment,
                )
            {
                self.revised.insert(report.index);
            }
            board::note_unsaved(&mut report, check, &refusals);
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
        self.engine.complete(self.context.run_numbered(steps, Some(cpu), None).boxed()).await
    }

    /// Runs `steps` once for each of `turns`: a CPU and a given word, either of which may be none.
    pub async fn run_each(
        &mut self,
        steps: &[Step],
        turns: &[(Option<u16>, Option<u64>)],
    ) -> Vec<Run> {
        let context = &self.context;
        let runs = turns.iter().map(|&(cpu, given)| match cpu {
            Some(_) => context.run_numbered(steps, cpu, None).boxed(),
            None => context.run_given(steps, None, None, given).boxed(),
        });
        self.engine.complete(futures_util::future::join_all(runs)).await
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

    /// Until [`Session::set_waivers`], those of the site file that the Bundle was compiled with.
    pub fn waivers(&self) -> &Arc<Waivers> {
        &self.waivers
    }

    /// Takes effect for the Checks that are submitted from now on.
    pub fn set_waivers(&mut self, waivers: Arc<Waivers>) {
        self.waivers = waivers;
    }

    pub fn bundle(&self) -> &Arc<Bundle> {
        &self.context.bundle
    }

    /// Names this start of the kernel. It is the HCM's boot id, unless kexec started the kernel.
    pub fn kernel_run(&self) -> &str {
        &self.baselines.boot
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

    /// What each Check has cost in this session, by its index.
    pub fn spent(&self) -> impl Iterator<Item = (usize, Spent)> {
        self.engine.dispatch.spent.iter().map(|(index, spent)| (*index, *spent))
    }

    pub fn waiting_tasks(&self) -> usize {
        self.engine.dispatch.waiting_tasks()
    }

    pub fn node(&self) -> NodeReport {
        let Link { info, status, attested_by, .. } = &self.engine.link;
        let dump = self.dump.as_ref().map(|(dump, _)| &**dump);
        let known = status.transport.caveats().iter().copied();
        let known = known.chain(dump.into_iter().flat_map(captured::caveats)).map(String::from);
        NodeReport {
            platform: info.platform,
            transport: status.transport,
            dump_format: dump.map(|dump| dump.format),
            caveats: known.chain(self.caveats.clone()).collect(),
            attested_by: attested_by.clone(),
            emulated: status.emulated,
            cpus: if dump.is_none_or(Dump::has_cpus) { info.cpus } else { 0 },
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

    /// Tests whether the kernel has given way to another, or to a new start of itself. Until it
    /// is awaited it is small, as every open Check holds one.
    fn is_over(&self) -> impl Future<Output = bool> + use<> {
        let (context, start) = (self.context.clone(), self.start);
        async move {
            let (gone, restarted) =
                Box::pin(join(is_gone(context.clone()), start.is_over(&context))).await;
            gone || restarted
        }
    }

    fn finished_jobs(&mut self) -> Vec<Finished> {
        std::iter::from_fn(|| self.engine.advance(pin!(self.jobs.next())).flatten()).collect()
    }

    /// Does nothing until the Oracle has been read, and no baseline is used before then.
    fn start_monitor(&mut self) {
        if self.monitor.is_some() {
            return;
        }
        let Ok(saved) = self.baselines.records.state(MONITOR_STATE) else { return };
        let saved = saved.and_then(|text| serde_json::from_str(&text).ok());
        let monitor = self.monitor.insert(saved.unwrap_or_default());
        monitor.on_status(&self.engine.link.status, &mut self.events);
        let (plan, Kernel { base, root, .. }) = (&self.context.bundle.plan, self.context.kernel);
        // Unlike a Target's id, this is the same whichever file of one build was compiled for.
        let build = plan.locate.identity.first().map(|identity| identity.digests.concat());
        let place = format!("{:.16} {base:#x} {root:#x}", build.unwrap_or_default());
        let mark = self.start.mark;
        if monitor.claims_restart(&place, mark) {
            self.start.doubt();
        }
        self.baselines.boot = monitor.on_kernel(&plan.target.name, place, mark, &mut self.events);
        if self.engine.link.status.transport == Transport::Hypervisor {
            captured::call_kexec_a_reboot(&mut self.events);
        }
        self.baselines.records.set_state(CURRENT_BOOT, &self.baselines.boot);
    }

    fn observe(&mut self) {
        self.start_monitor();
        let link = &mut self.engine.link;
        if let Some(monitor) = &mut self.monitor {
            monitor.on_status(&link.status, &mut self.events);
            monitor.on_counts(link.counts, &mut self.events);
        }
        self.events.append(&mut link.events);
    }
}
