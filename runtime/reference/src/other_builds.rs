//! Modules that say that they are another build than their file, as one from DKMS that replaces the
//! kernel's own does. Each is one finding, in place of one for every page that differs.

use std::ops::Range;

use futures_util::future::join_all;
use openssl::sha::sha256;
use rimm_bundle::{Judge, ReferenceJudge, Subject};
use rimm_error::Result;
use rimm_measure::{Job, Request};
use rimm_wire::Status;

use crate::node::{Module, Node};
use crate::placed::Placed;

const NOTE: &str = ".note.gnu.build-id";
/// The note's header, and the first bytes of the ID.
const NOTE_BYTES: u64 = 32;
/// A module that is unloaded just after the list was read has no note either.
const READINGS: usize = 16;

/// The Check that makes a finding of this module if it has no file, should one run.
pub fn reporting<'a>(job: &'a Job, module: &Module) -> Option<&'a str> {
    let mut checks = job.context.bundle.plan.checks.iter().enumerate();
    let (_, check) = checks.find(|(index, check)| {
        let Some(Judge::Reference(ReferenceJudge::Ready(rules))) = &check.judge else {
            return false;
        };
        let list = rules.lists.as_ref().and_then(|lists| lists.modules.as_ref());
        matches!(rules.subject, Subject::Modules)
            && !(check.imported || check.guard().is_some() || job.waivers.disabled.contains(index))
            && !rules.allows(&module.name)
            && list.is_some_and(|list| !list.problems.contains_key(&module.name))
    })?;
    Some(&check.name)
}

/// The loaded modules, in which such a one has no file. Its word can make it a finding, and can
/// never spare it one.
pub async fn modules(node: &Node<'_>) -> Result<Vec<Module>> {
    let mut modules = node.modules().await?;
    let reported = |module: &&Module| {
        module.approved.is_none()
            && !node.rules.allows(&module.name)
            && reporting(node.job, module).is_some()
    };
    let mut others =
        Vec::from_iter(modules.iter().filter(reported).flat_map(|one| one.placed.clone()));
    for reading in 0..READINGS {
        if reading > 0 && !others.is_empty() {
            let now = node.modules().await?;
            others.retain(|placed| now.iter().any(|one| one.placed.as_ref() == Some(placed)));
        }
        let asked = Vec::from_iter(others.iter().map(|placed| has_another_note(node, placed)));
        let mut answers = join_all(asked).await.into_iter();
        others.retain(|_| answers.next() == Some(true));
    }
    for module in &mut modules {
        module.placed.take_if(|placed| others.contains(placed));
    }
    Ok(modules)
}

async fn has_another_note(node: &Node<'_>, placed: &Placed) -> bool {
    let Some((span, note)) = note_of(placed) else { return false };
    let request = node.request(span);
    let span = request.granules().next().unwrap_or_default();
    let expected = sha256(&note[..(span.end - span.start) as usize]);
    let measured = node.job.context.measure(Request { span: Some(span), ..request }).await;
    match (&measured.items[..], &measured.gaps[..]) {
        ([digest], []) => digest.value != expected,
        (_, gaps) => gaps.iter().any(|gap| gap.status == Some(Status::UNMAPPED)),
    }
}

fn note_of(placed: &Placed) -> Option<(Range<u64>, Vec<u8>)> {
    let (start, bytes) = placed.object.data.unrelocated(placed, NOTE, NOTE_BYTES as usize)?;
    Some((start..start.checked_add(NOTE_BYTES)?, bytes.to_vec()))
}
