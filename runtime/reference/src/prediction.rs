//! Makes a first sweep cheap, by working out beforehand what each page should hold.
//!
//! Only the sites are read for that. A prediction verifies nothing: it says that a page with a
//! certain digest would be valid, and the sweep must still measure that digest, or its tag.

use std::ops::Range;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rimm_measure::Request;
use rimm_wire::TAG_RUN;

use crate::node::Node;
use crate::page::Page;
use crate::placed::Placed;
use crate::validated::ValidatedPages;

/// So many runs keep a Bin full.
const AT_ONCE: usize = 40;

/// Predicts those of `spans` in which no page has passed. It gives up at the first that cannot be
/// read, and leaves it to the sweep to say why.
pub async fn predict(
    node: &Node<'_>,
    known: &mut ValidatedPages,
    spans: Vec<(Arc<Placed>, Range<u64>)>,
) {
    if node.sample.is_some() {
        return;
    }
    let mut runs = Vec::new();
    for (placed, span) in spans {
        let in_reference = placed.offsets(&span).end <= placed.object.content.len() as u64;
        let (whole, page) = (node.request(span), |span| Page { placed: placed.clone(), span });
        if in_reference && !whole.granules().any(|span| known.has_passed(&page(span))) {
            runs.extend(Request { granule: TAG_RUN, ..whole }.granules().map(page));
        }
    }
    runs.reverse();
    let mut open = FuturesUnordered::new();
    loop {
        while open.len() < AT_ONCE
            && let Some(run) = runs.pop()
        {
            open.push(run.predict(node));
        }
        match open.next().await {
            Some(Ok(pages)) => {
                for (page, found) in pages {
                    if found.suspect_sites.iter().all(|suspect| !suspect.options.is_empty()) {
                        known.insert(&page, found);
                    }
                }
            }
            Some(Err(_)) => runs.clear(),
            None => return,
        }
    }
}

/// The range that an image's Check is about to measure, unless its guard rules that out.
pub async fn span_of_image(node: &Node<'_>) -> Option<Range<u64>> {
    let check = node.job.check();
    let (last, before) = check.steps.split_last().filter(|_| !check.per_cpu)?;
    let run = node.job.context.run(before, None, None).await.complete().ok()?;
    let (span, value) = (last.span.as_ref()?, |expr| run.evaluate(expr).ok());
    let start = value(&span.start).filter(|_| last.only.as_ref().and_then(value) != Some(0))?;
    Some(start..start.checked_add(value(&span.length)?)?)
}
