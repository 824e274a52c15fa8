//! A channel to a node whose kernel is not known yet. One handshake serves to try many Bundles.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use rimm_bundle::Bundle;
use rimm_error::{Error, Result};
use rimm_hcm::capture::Dump;
use rimm_hcm::{Hcm, Transport};
use rimm_measure::{Context, Kernel};
use rimm_wire::{Bin, Info, Platform};

use super::engine::Engine;
use super::{primitives, require_fit};
use crate::dispatch::Dispatch;
use crate::locate::{Located, locate, probe};
use crate::search::{Sightings, by_cpus, choose, optional};
use crate::{Keys, Link, LinkOptions, Tuning, crypto, release};

/// An emulated node's budget is this many of its empty Bins, which is about what hardware gets.
const EMULATED_BUDGET_FACTOR: u64 = 100;
/// Linux lets a module wait for half of this for another, and a driver may take as long to start.
const PATIENCE: Duration = Duration::from_secs(60);

/// Its methods need only a Bundle's [outline](Bundle::outline).
pub struct Opening {
    pub(super) engine: Engine,
    /// The digest of the Bundle whose primitives the engine has.
    prepared_for: Option<[u8; 32]>,
}

impl Opening {
    /// Shakes hands. With no `tuning`, the budget is the default or, in an emulator, a calibrated one.
    pub async fn connect(
        hcm: Box<dyn Hcm>,
        keys: &Keys,
        options: LinkOptions,
        tuning: Option<Tuning>,
    ) -> Result<Self> {
        let mut link = Link::connect(hcm, keys, options).await?;
        link.info.board.iter().try_for_each(require_fit)?;
        let tuning = match tuning {
            Some(tuning) => tuning,
            None if link.status.emulated => Tuning::for_budget(calibrate(&mut link).await?),
            None => Tuning::default(),
        };
        let dispatch = Dispatch::new(capped(tuning, &link.info), Vec::new(), Vec::new());
        let dispatch = dispatch.on(link.info.board);
        let engine = Engine { link, dispatch, inbox: Arc::default(), broken: None };
        Ok(Self { engine, prepared_for: None })
    }

    /// Finds and confirms the Bundle's kernel. If the node runs another, the error's kind says so.
    pub async fn locate(&mut self, bundle: &Arc<Bundle>) -> Result<Located> {
        let context = self.context(bundle, Kernel::default())?;
        let located = match self.engine.link.dump() {
            Some(dump) => self.locate_in(dump, context).await,
            None => self.engine.complete(locate(context).boxed()).await,
        };
        self.engine.broken.clone().map_or(located, Err)
    }

    async fn locate_in(&mut self, dump: Arc<Dump>, context: Context) -> Result<Located> {
        if let Some(located) = self.engine.complete(by_cpus(context.clone(), &dump).boxed()).await?
        {
            return Ok(located);
        }
        let seen = Sightings::in_dump(dump.clone(), &context).await?;
        self.engine.complete(choose(context, &dump, seen).boxed()).await
    }

    /// Names for the boot that a dump is of, and for its moment in that boot.
    pub(super) async fn date(&mut self, context: &Context) -> (String, String) {
        let (search, Kernel { base, root, .. }) =
            (&context.bundle.plan.locate.search, context.kernel);
        let [boot, clock] = [
            search.as_ref().and_then(|s| s.boot.as_ref()),
            search.as_ref().and_then(|s| s.clock.as_ref()),
        ];
        let both = join(optional(context, boot), optional(context, clock));
        let (boot, clock) = self.engine.complete(both.boxed()).await;
        let words = [base, root, boot.unwrap_or_default()].map(u64::to_le_bytes);
        (
            hex::encode(&crypto::sha256(&[words.as_flattened()])[..16]),
            clock.unwrap_or_default().to_string(),
        )
    }

    /// The release that the node's kernel gives for itself, if it is of the Bundle's kind.
    pub async fn claimed_release(&mut self, bundle: &Arc<Bundle>) -> Option<String> {
        let context = self.context(bundle, Kernel::default()).ok()?;
        self.engine.complete(release::claimed(context).boxed()).await
    }

    /// Whether the kernel says that it has not finished starting, and so is still patching itself.
    pub async fn is_starting(&mut self, bundle: &Arc<Bundle>, located: &Located) -> Result<bool> {
        let context = self.context(bundle, located.kernel)?;
        let Some(starting) = &bundle.plan.locate.starting else { return Ok(false) };
        let said = self.engine.complete(probe(&context, starting, 0).boxed()).await;
        self.engine.broken.clone().map_or(Ok(said.is_ok_and(|word| word != 0)), Err)
    }

    /// Why nothing more can be tried on this channel.
    pub fn broken(&self) -> Option<&Error> {
        self.engine.broken.as_ref()
    }

    /// Fails if the firmware lacks one of the Bundle's primitives.
    pub(super) fn context(&mut self, bundle: &Arc<Bundle>, kernel: Kernel) -> Result<Context> {
        let Engine { link, dispatch, inbox, .. } = &mut self.engine;
        if self.prepared_for != Some(bundle.digest) {
            let indexes = primitives::resolve(&bundle.plan.primitives, &link.info)?;
            let models = bundle.plan.primitives.iter().map(|primitive| primitive.cost).collect();
            *dispatch = Dispatch::new(dispatch.tuning(), indexes, models).on(link.info.board);
            dispatch.tags = link.new_tags();
            self.prepared_for = Some(bundle.digest);
        }
        let (bundle, cpus, inbox) = (bundle.clone(), link.info.cpus, inbox.clone());
        let is_running =
            link.info.platform == Platform::Smm || link.status.transport == Transport::Hypervisor;
        let patience = if is_running { PATIENCE } else { Duration::ZERO };
        Ok(Context {
            bundle,
            kernel,
            cpus,
            priority: i64::MAX >> 2,
            check: None,
            inbox,
            patience,
            tags: dispatch.tags.clone(),
        })
    }
}

pub(super) fn capped(tuning: Tuning, info: &Info) -> Tuning {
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
