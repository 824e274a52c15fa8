//! Adds to confirmed findings what helps a reader: names, owners, bytes, and the Check's own words.
//!
//! It runs after the verdict, and never changes one. What cannot be read is left out.

mod message;
mod owners;
mod references;

use std::collections::BTreeSet;

use futures_util::future::join_all;
use rimm_measure::{Excerpt, Explanation, Finding, Job, parse_address};

use owners::{KERNEL, NOBODY, Owners};
use references::Reference;

/// Memory that nothing owns is read for this many findings of a Check.
const EXCERPTS: usize = 8;
/// The upper half of the address space, less the top, where small negative numbers lie.
const KERNEL_HALF: std::ops::Range<u64> = 0xff00 << 48..0xffff_ffff_ff00_0000;

/// The addresses that one finding has to have named.
struct Addresses {
    place: Option<u64>,
    leads_to: Option<u64>,
    others: BTreeSet<u64>,
}

pub async fn explain(job: &Job, findings: &mut [Finding]) {
    // A judge that names an owner has said all that there is to say.
    let mut open: Vec<_> = findings.iter_mut().filter(|one| one.owner.is_none()).collect();
    let wanted: Vec<_> = open.iter().map(|finding| addresses(job, finding)).collect();
    let all =
        wanted.iter().flat_map(|one| one.place.iter().chain(&one.leads_to).chain(&one.others));
    let mut owners = Owners::new(job);
    owners.prepare(all.copied().collect()).await;
    for (finding, wanted) in open.iter_mut().zip(wanted) {
        name(finding, wanted, &owners);
    }

    let unowned = open.iter_mut().filter_map(|finding| {
        let explanation = finding.explanation.as_mut()?;
        let named = explanation.leads_to.as_ref().or(explanation.place.as_ref())?;
        let address = named.address;
        (named.owner.as_deref() == Some(NOBODY) && owners.may_own(address))
            .then_some((explanation, address))
    });
    let unowned: Vec<_> = unowned.take(EXCERPTS).collect();
    let read = join_all(unowned.iter().map(|(_, at)| owners.read(*at)).collect::<Vec<_>>()).await;
    for ((explanation, address), found) in unowned.into_iter().zip(read) {
        let Some(found) = found else { continue };
        let excerpt = Excerpt { address, code: true, expected: Vec::new(), found };
        let targets = references::all(&excerpt).map(|address| owners.name(address));
        explanation.names.extend(targets.filter(|named| named.name.is_some()));
        explanation.excerpts.push(excerpt);
    }

    if let Some(template) = &job.check().message {
        for finding in findings.iter_mut().filter(|finding| !finding.of_a_bound) {
            let own = message::fill(template, finding);
            finding.cause = Some(std::mem::replace(&mut finding.message, own));
        }
    }
}

fn addresses(job: &Job, finding: &Finding) -> Addresses {
    let excerpts = finding.explanation.as_ref().map_or(&[][..], |known| &known.excerpts);
    let exact = excerpts.first().and_then(|one| Some(one.address + one.first_change()? as u64));
    let place = exact.or_else(|| parse_address(finding.address.as_ref()?));
    let is_code = |address: u64| {
        let owners = job.context.bundle.plan.owners.as_ref();
        job.offset_of(address).is_some() || owners.is_some_and(|owners| owners.may_own(address))
    };
    let starts_symbol = |address| job.symbol_at(address).is_some_and(|name| !name.contains('+'));
    let leads_to = match finding.words[..] {
        [] => excerpts.iter().find_map(|excerpt| match references::changed(excerpt)? {
            Reference { to, was: None } => Some(to),
            Reference { to, was: Some(was) } => starts_symbol(was).then_some(to),
        }),
        [word] => Some(word),
        ref words => words.iter().copied().find(|word| is_code(*word)),
    };
    let in_kernel = |address: &u64| KERNEL_HALF.contains(address);
    let starts = excerpts.iter().map(|excerpt| excerpt.address);
    Addresses {
        place: place.filter(|address| is_code(*address)),
        leads_to: leads_to.filter(in_kernel),
        others: excerpts.iter().flat_map(references::all).chain(starts).filter(in_kernel).collect(),
    }
}

fn name(finding: &mut Finding, wanted: Addresses, owners: &Owners) {
    let [place, leads_to] = [wanted.place, wanted.leads_to].map(|at| Some(owners.name(at?)));
    finding.owner = match (&leads_to, &place) {
        (Some(target), _) => target.owner.clone(),
        (None, Some(place)) => place.owner.clone().filter(|owner| owner != KERNEL),
        (None, None) => return,
    };
    let names = wanted.others.into_iter().map(|address| owners.name(address));
    let names = names.filter(|named| named.owner.is_some()).collect();
    let known = finding.explanation.take().unwrap_or_default();
    finding.explanation = Some(Explanation { place, leads_to, names, ..known });
}
