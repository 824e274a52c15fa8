//! The node under measurement, and what only a hosted one can do.

use std::ops::Range;
use std::sync::Arc;

use rimm_bem::{Keys, NodeReport, Options, Session, Tuning};
use rimm_bundle::{Bundle, Expr};
use rimm_error::{Error, Explain, Result};
use rimm_hcm::{Hcm, Hosted, HostedHandle, operation};
use rimm_oracle::Oracle;
use rimm_wire::{Bin, NO_CPU, Task};
use tempfile::TempDir;

use super::Args;

pub const PAGE: u64 = 4096;

/// The Checks of the benchmark's pack, in its order.
pub const MEMORY: usize = 0;
pub const CODE: usize = 1;
const PLACE: usize = 2;

const FEATURES: [&str; 5] = ["sha-ni", "aes-ni", "multi-block", "rdseed", "tags"];

#[derive(Clone, Copy)]
pub enum OtherDesign {
    OneStream,
    Prototype,
    MultiBlock,
}

#[derive(Clone, Copy)]
pub enum Cpus {
    One,
    All,
}

pub struct BenchNode {
    pub keys: Keys,
    pub bundle: Arc<Bundle>,
    pub node: NodeReport,
    pub features: Vec<&'static str>,
    pub tuning: Tuning,
    /// A Task of `memory` over all of the kernel's text.
    pub text: Task,
    text_physical: u64,
    hosted: Option<HostedHandle>,
    /// The benchmark's baselines are nobody else's.
    oracle: Oracle,
    _folder: TempDir,
}

async fn reach(args: &Args, keys: &Keys) -> Result<(Box<dyn Hcm>, Option<HostedHandle>)> {
    match (&args.node, &args.snapshot, &args.hosted) {
        (Some(folder), ..) => Ok((rimm_hcm::connect(folder).await?, None)),
        (_, Some(snapshot), Some(program)) => {
            let mut options = vec!["--workers", "2"];
            options.extend(args.without.iter().flat_map(|name| ["--without", name]));
            let hosted = Hosted::start_with(program, snapshot, &keys.root, &options).await?;
            let handle = hosted.handle();
            Ok((Box::new(hosted), Some(handle)))
        }
        _ => Err(Error::invalid("there is nothing to measure", "Give --node or --snapshot.")),
    }
}

/// The Task over the kernel's text, and the text's physical address.
async fn find_text(session: &mut Session) -> Result<(Task, u64)> {
    let bundle = session.bundle().clone();
    let foreign = || Error::invalid("this is not the benchmark's Bundle", "Run `rimm bench`.");
    let place = bundle.plan.checks.get(PLACE).ok_or_else(foreign)?;
    let step = bundle.plan.checks[MEMORY].steps.last().ok_or_else(foreign)?;
    let span = step.span.clone().ok_or_else(foreign)?;
    let wanted = [span.start, span.length, Expr::Word { step: 0, index: 0 }];
    let values = session.evaluate(&place.steps, 0, &wanted).await?;
    let name = &bundle.plan.primitives[step.primitive].name;
    let index = session.info().primitives.iter().position(|primitive| primitive.name == *name);
    let task = Task {
        primitive: index.ok_or_else(foreign)? as u16,
        cpu: NO_CPU,
        granule_shift: PAGE.trailing_zeros() as u8,
        root: session.kernel().root,
        start: values[0],
        length: values[1] - values[1] % PAGE,
        parameters: step.parameters.clone(),
        ..Task::default()
    };
    Ok((task, values[2]))
}

impl BenchNode {
    pub async fn start(args: &Args, bundle: Arc<Bundle>) -> Result<(Self, Box<dyn Hcm>)> {
        let keys = Keys::load_or_create(&Keys::default_folder())?;
        let (hcm, hosted) = reach(args, &keys).await?;
        let folder = TempDir::new().explain("cannot make a temporary folder", "Check TMPDIR.")?;
        let oracle = Oracle::open(&folder.path().join("oracle.sqlite").to_string_lossy()).await?;
        let tuning = args.budget_us.map(|us| Tuning::for_budget(us * 1000));
        let options = Options { tuning, ..Options::default() };
        let mut session =
            Session::open(hcm, &keys, bundle.clone(), oracle.clone(), options).await?;
        let (text, text_physical) = find_text(&mut session).await?;
        let present = |bit: &usize| session.info().features >> bit & 1 != 0;
        let bench = Self {
            keys,
            bundle,
            node: session.node(),
            features: (0..FEATURES.len()).filter(present).map(|bit| FEATURES[bit]).collect(),
            tuning: session.tuning(),
            text,
            text_physical,
            hosted,
            oracle,
            _folder: folder,
        };
        Ok((bench, session.into_hcm()))
    }

    /// A session on one CPU that has learnt nothing yet: no costs, and no validated pages.
    pub async fn open(&self, hcm: Box<dyn Hcm>, bundle: &Arc<Bundle>) -> Result<Session> {
        let options = Options { tuning: Some(self.tuning), ..Options::default() };
        let mut session =
            Session::open(hcm, &self.keys, bundle.clone(), self.oracle.clone(), options).await?;
        self.use_cpus(&mut session, Cpus::One).await?;
        Ok(session)
    }

    pub async fn use_cpus(&self, session: &mut Session, cpus: Cpus) -> Result<()> {
        // Gathering a thread that the Bin will not use only makes the benchmark slow.
        let (bin_options, workers) = match cpus {
            Cpus::One => (Bin::ONE_CPU, 1),
            Cpus::All => (0, 2),
        };
        session.set_tuning(Tuning { bin_options, ..self.tuning });
        self.ask(operation::USE_WORKERS, &[workers], &[]).await.map(drop)
    }

    /// The two CPUs of a hosted Inspector swap the cores that they run on.
    pub async fn change_cores(&self) -> Result<()> {
        self.ask(operation::CHANGE_CORES, &[], &[]).await.map(drop)
    }

    pub fn text_bytes(&self) -> u64 {
        self.text.length
    }

    /// An operation of the hosted Inspector that answers with a number. None on any other node.
    async fn ask(&self, operation: u8, head: &[u8], tail: &[u8]) -> Result<Option<u64>> {
        let Some(hosted) = &self.hosted else { return Ok(None) };
        let reply = hosted.call(operation, head, tail).await?;
        Ok(reply.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)))
    }

    /// The kernel's image is contiguous in physical memory.
    fn pages(&self, part: Range<u64>) -> Vec<u8> {
        part.step_by(PAGE as usize).flat_map(|at| (self.text_physical + at).to_le_bytes()).collect()
    }

    /// Flushes this part of the text from the CPU's caches.
    pub async fn evict(&self, part: Range<u64>) -> Result<()> {
        self.ask(operation::EVICT, &[], &self.pages(part)).await.map(drop)
    }

    /// The nanoseconds that another design takes for this part of the text, from cold memory.
    pub async fn time_other_design(
        &self,
        design: OtherDesign,
        part: Range<u64>,
    ) -> Result<Option<u64>> {
        self.ask(operation::COMPARE, &[design as u8], &self.pages(part)).await
    }

    /// The last SMI's time, less any for which the process was descheduled.
    pub async fn last_smi_ns(&self) -> Result<Option<u64>> {
        self.ask(operation::SMI_TIME, &[], &[]).await
    }

    /// While it has a twin, a hosted Inspector can only serve unsigned Bins on one CPU.
    pub async fn use_twin(&self, wanted: bool) -> Result<()> {
        self.ask(operation::USE_TWIN, &[wanted.into()], &[]).await.map(drop)
    }

    /// The machine's longest pause in each SMI since the last call. None on any other node.
    pub async fn find_pauses_ns(&self) -> Result<Option<Vec<u64>>> {
        let Some(hosted) = &self.hosted else { return Ok(None) };
        let reply = hosted.call(operation::FIND_PAUSES, &[], &[]).await?;
        Ok(Some(reply.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()))
    }

    /// How long a frame that no channel accounts for takes. A real node would raise an alert.
    pub async fn time_frame(&self, frame: &[u8]) -> Result<Option<u64>> {
        self.ask(operation::SMI, &[], frame).await?;
        self.last_smi_ns().await
    }
}
