//! The judge of a span against reference bytes that the Bundle holds.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rimm_bundle::BytesJudge;
use rimm_error::{Error, Result};
use rimm_measure::{Job, Outcome, Run};
use rimm_wire::RecordKind;

use crate::crypto::sha256;

fn damaged() -> Error {
    Error::damaged("the Bundle lacks this Check's reference bytes: compile the pack again", "")
}

/// The reference as it must be in this boot.
fn relocated<'a>(job: &'a Job, judge: &BytesJudge) -> Result<Cow<'a, [u8]>> {
    let bundle = &job.context.bundle;
    let slide = job.context.kernel.base.wrapping_sub(bundle.plan.target.link_base);
    if judge.pinned && slide != 0 {
        let cause = "the kernel has moved, and its file has no relocations: give the bzImage";
        return Err(Error::unsupported(cause, ""));
    }
    let mut content = Cow::Borrowed(bundle.section(&judge.section).ok_or_else(damaged)?);
    let Some(name) = &judge.moved else { return Ok(content) };
    let words = bundle.section(name).ok_or_else(damaged)?.as_chunks::<8>().0;
    for row in words.as_chunks::<3>().0 {
        let [offset, linked, width] = row.map(i64::from_le_bytes);
        let moved = if width < 0 { slide.wrapping_neg() } else { slide };
        let bytes = (linked as u64).wrapping_add(moved).to_le_bytes();
        // A number may straddle either end of the span.
        for (index, byte) in (0..width.unsigned_abs()).zip(bytes) {
            let at = (offset as u64).wrapping_add(index) as usize;
            if let Some(place) = content.to_mut().get_mut(at) {
                *place = byte;
            }
        }
    }
    Ok(content)
}

/// Compares each granule's digest with that of the reference's bytes at the same offset.
pub fn compare(job: &Job, runs: &[Run], judge: &BytesJudge, outcome: &mut Outcome) -> Result<()> {
    let reference = relocated(job, judge)?;
    let step = job.check().steps.last().ok_or_else(damaged)?;
    let span = step.span.as_ref().ok_or_else(damaged)?;
    let message = match &judge.message[..] {
        "" => "the bytes differ from the reference",
        message => message,
    };
    for run in runs.iter().filter(|run| !run.items().is_empty()) {
        let start = run.evaluate(&span.start)?;
        if run.evaluate(&span.length)? != reference.len() as u64 {
            return Err(damaged());
        }
        let mut compared = BTreeMap::new();
        for item in outcome.comparable(run).into_iter().filter(|x| x.kind == RecordKind::Digests) {
            let from = reference.get(item.key.wrapping_sub(start) as usize..);
            let is_granule = item.key == start || item.key.is_multiple_of(step.granule);
            let bytes = from.and_then(|rest| rest.get(..item.length as usize));
            let Some(bytes) = bytes.filter(|_| is_granule) else {
                let cause = format!("the digest at {:#x} is of no granule of the span", item.key);
                return Err(Error::unmeasured(cause, ""));
            };
            compared.insert(item.key, item.length);
            let expected = sha256(&[bytes]);
            if item.value != expected {
                let mut finding = job.finding(item, message);
                finding.expected = Some(hex::encode(expected));
                outcome.findings.push(finding);
            }
        }
        // The Inspector vouches that the span was read, and not that each granule has a digest.
        let asked = run.steps.last().map_or(0, |last| last.tally.bytes.asked);
        let covered: u64 = compared.values().sum();
        if covered != asked && run.gaps().next().is_none() {
            outcome
                .errors
                .push(format!("the primitive gave digests of {covered} of {asked} bytes"));
        }
    }
    Ok(())
}
