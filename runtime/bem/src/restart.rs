//! Notices a kernel that has started again in its own place, as kexec does without KASLR.
//!
//! Nothing but the kernel's own memory shows that, so it is a claim. A new start ends a session
//! and voids its open findings, and a kernel must not be able to do that again and again.

use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join};
use rimm_measure::Context;

/// After one such claim, another is not heard for so long.
const DOUBT: Duration = Duration::from_secs(600);

/// One start of a kernel.
#[derive(Clone, Copy)]
pub struct Start {
    /// None if it cannot be read, or the kernel has not finished starting.
    pub mark: Option<u64>,
    heard_from: Instant,
}

impl Start {
    pub async fn read(context: &Context) -> Self {
        let starting = context.bundle.plan.locate.starting.as_ref();
        let starting = OptionFuture::from(starting.map(|probe| context.holds(probe, None)));
        let (mark, starting) = join(mark(context), starting).await;
        Self { mark: mark.filter(|_| starting != Some(true)), heard_from: Instant::now() }
    }

    /// Notes that only the kernel's word tells this start from the one before.
    pub fn doubt(&mut self) {
        self.heard_from = Instant::now() + DOUBT;
    }

    /// Whether the kernel says that it has started again since.
    pub async fn is_over(self, context: &Context) -> bool {
        let Some(known) = self.mark.filter(|_| Instant::now() >= self.heard_from) else {
            return false;
        };
        mark(context).await.is_some_and(|mark| mark != known)
    }
}

async fn mark(context: &Context) -> Option<u64> {
    let probe = context.bundle.plan.locate.start_mark.as_ref()?;
    context.run(&probe.steps, None, None).await.complete().ok()?.evaluate(&probe.value).ok()
}
