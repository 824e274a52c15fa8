//! Chooses where a drill is made: in the first, a middle and the last of what a Check measures.

use std::collections::HashSet;
use std::ops::Range;

use rimm_bem::{Item, Run};
use rimm_bundle::{Drill, Expr};
use rimm_error::Result;

use super::TestTarget;

const PAGE: u64 = 4096;

/// One element, and with a span, one address in it.
pub struct DrillSpot<'a> {
    pub position: &'static str,
    run: &'a Run,
    element: Element<'a>,
    address: Option<u64>,
}

type Element<'a> = Option<(usize, &'a Item)>;

impl DrillSpot<'_> {
    pub fn evaluate(&self, expr: &Expr) -> Result<u64> {
        self.run.evaluate_for(expr, self.element, self.address)
    }
}

fn elements(run: &Run, each: Option<usize>) -> Vec<Element<'_>> {
    match each {
        Some(step) => run.steps[step].items.iter().map(|item| Some((step, item))).collect(),
        None => vec![None],
    }
}

fn range(run: &Run, start: &Expr, length: &Expr, element: Element) -> Result<Range<u64>> {
    let spot = DrillSpot { position: "", run, element, address: None };
    let start = spot.evaluate(start)?;
    Ok(start..start.saturating_add(spot.evaluate(length)?))
}

fn without(parts: Vec<Range<u64>>, hole: &Range<u64>) -> Vec<Range<u64>> {
    let sides = |part: Range<u64>| match hole.is_empty() {
        true => [part, 0..0],
        false => [part.start..part.end.min(hole.start), part.start.max(hole.end)..part.end],
    };
    parts.into_iter().flat_map(sides).filter(|side| !side.is_empty()).collect()
}

/// The addresses of one element that may be chosen, as runs of a first address and a count.
async fn addresses(
    drill: &Drill,
    span: Range<u64>,
    (run, element): (&Run, Element<'_>),
    target: &mut TestTarget,
    root: u64,
) -> Result<Vec<(u64, u64)>> {
    let mut parts =
        if drill.mapped { target.mapped(root, &span).await? } else { vec![span.clone()] };
    for spare in &drill.spare {
        for of in elements(run, spare.each) {
            let hole = range(run, &spare.start, &spare.length, of.or(element))?;
            let pages = hole.start & !(PAGE - 1)..hole.end.saturating_add(PAGE - 1) & !(PAGE - 1);
            parts = without(parts, if drill.mapped && !hole.is_empty() { &pages } else { &hole });
        }
    }
    let unit = drill.unit.max(1);
    let units = |address: u64| (address - span.start).div_ceil(unit);
    let runs = parts.iter().map(|part| (units(part.start), units(part.end)));
    let runs = runs.filter(|(first, end)| first < end);
    Ok(runs.map(|(first, end)| (span.start + first * unit, end - first)).collect())
}

/// At most three spots, and none if there is nothing to make the drill in.
pub async fn spots<'a>(
    drill: &Drill,
    run: &'a Run,
    target: &mut TestTarget,
    root: u64,
) -> Result<Vec<DrillSpot<'a>>> {
    let mut elements = elements(run, drill.each);
    if let Some(among) = drill.among {
        let keys: HashSet<u64> = run.steps[among].items.iter().map(|item| item.key).collect();
        elements.retain(|element| element.is_some_and(|(_, item)| keys.contains(&item.key)));
    }
    let mut choices = Vec::new();
    for element in elements {
        match &drill.span {
            Some(span) => {
                let span = range(run, &span.start, &span.length, element)?;
                let runs = addresses(drill, span, (run, element), target, root).await?;
                choices.extend(runs.into_iter().map(|run| (element, Some(run))));
            }
            None => choices.push((element, None)),
        }
    }
    let mut chosen = HashSet::new();
    let places = [("first", 0), ("last", 2), ("middle", 1)].into_iter();
    let spots = places.filter_map(|(position, halves)| {
        let index = choices.len().checked_sub(1)? * halves / 2;
        let (element, addresses) = choices[index];
        let step = |count: u64| (u128::from(count - 1) * halves as u128 / 2) as u64;
        let address = addresses.map(|(first, count)| first + step(count) * drill.unit.max(1));
        chosen.insert((index, address)).then_some(DrillSpot { position, run, element, address })
    });
    Ok(spots.collect())
}
