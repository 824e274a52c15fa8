//! The `programs` judge, for which each loaded BPF program must be approved by its instructions.
//!
//! The last step gives a record for each program. Its words are the address of its instructions,
//! their length in bytes, its type and its ID. The name and the ID only describe a finding.

mod instructions;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use futures_util::future::join_all;
use openssl::sha::sha256;
use rimm_bundle::ProgramsJudge;
use rimm_error::{Error, Result};
use rimm_measure::{Finding, Item, Job, Measured, Outcome, Request, Run, joined};
use rimm_wire::RecordKind;

/// The verifier admits a million instructions, and rewrites some of them as several.
const LONGEST: u64 = 32 << 20;
const MOST_IN_ALL: u64 = 4 << 30;
/// So many programs are measured at a time.
const BATCH: usize = 256;
const PAGE: u64 = 4096;
/// One Task reads this much, as four runs of the `code` primitive's table.
const PIECE: u64 = 4 * 255;

/// For the digests of a program's pages, the digest of its instructions in their lasting form.
/// With these, a program is read once in a boot, and after that only hashed.
pub type Known = HashMap<Vec<u8>, [u8; 32]>;

struct Programs<'a> {
    job: &'a Job,
    rules: &'a ProgramsJudge,
}

/// Adds a finding for each content, which the site file may then approve.
pub async fn judge(
    job: &Job,
    rules: &ProgramsJudge,
    run: &Run,
    known: &mut Known,
    outcome: &mut Outcome,
) {
    let (programs, listed) = (Programs { job, rules }, outcome.comparable(run));
    if listed.iter().map(|item| item.word(1).unwrap_or(0).min(LONGEST)).sum::<u64>() > MOST_IN_ALL {
        return outcome.errors.push("the programs are over the limit of 4 GiB in all".into());
    }
    let (mut earlier, mut judged) = (std::mem::take(known), Vec::new());
    for batch in listed.chunks(BATCH) {
        let digests = programs.digests(batch, &mut earlier, known).await;
        let contents = batch.iter().zip(digests).map(|(item, digest)| {
            (
                *item,
                digest.map(|digest| {
                    format!("{} sha256:{}", programs.kind(item), hex::encode(digest))
                }),
            )
        });
        judged.extend(contents);
    }

    // One that was unloaded meanwhile left memory that is unreadable, or holds something else.
    let is_approved =
        |content: &Result<String>| content.clone().is_ok_and(|one| job.approval(one).stands());
    if !judged.iter().all(|(_, content)| is_approved(content)) {
        let again = job.context.run(&job.check().steps, None, None).await;
        let loaded: HashSet<_> = again.items().iter().map(|item| (item.key, &item.value)).collect();
        outcome.errors.extend(again.gaps().map(|gap| gap.reason.clone()));
        judged.retain(|(item, one)| is_approved(one) || loaded.contains(&(item.key, &item.value)));
    }
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for (item, content) in judged {
        match content {
            Ok(content) => copies.entry(content).or_default().push(item),
            Err(error) => outcome.errors.push(format!("{}: {}", id(item), error.cause)),
        }
    }
    outcome.findings.extend(copies.into_iter().map(|(content, all)| finding(job, content, &all)));
}

fn id(item: &Item) -> String {
    format!("program {}", item.word(3).unwrap_or(0))
}

fn finding(job: &Job, content: String, copies: &[&Item]) -> Finding {
    let more = if copies.len() > 1 { format!(" and {} more", copies.len() - 1) } else { "".into() };
    Finding {
        found: Some(content.clone()),
        site: Some(id(copies[0]) + &more),
        approval: Some(job.approval(content)),
        ..job.finding(copies[0], "a BPF program with these instructions is loaded")
    }
}

fn code_of(item: &Item) -> Result<Range<u64>> {
    let (start, length) = (item.word(0).unwrap_or(0), item.word(1).unwrap_or(0));
    let end = start.checked_add(length).filter(|_| length <= LONGEST);
    end.map(|end| start..end).ok_or_else(|| Error::limit("it is over the limit of 32 MiB", ""))
}

fn whole(measured: Measured) -> Result<Vec<Item>> {
    if measured.items.iter().any(|item| item.value_withheld) {
        return Err(Error::unmeasured("the firmware withheld its instructions", ""));
    }
    measured.gaps.first().map(|gap| gap.error()).map_or(Ok(measured.items), Err)
}

impl Programs<'_> {
    fn kind(&self, item: &Item) -> String {
        let number = item.word(2).unwrap_or(0);
        self.rules.types.get(number as usize).cloned().unwrap_or(format!("type {number}"))
    }

    /// `known` gets the programs that are still in use, from `earlier` or by reading them.
    async fn digests(
        &self,
        batch: &[&Item],
        earlier: &mut Known,
        known: &mut Known,
    ) -> Vec<Result<[u8; 32]>> {
        let hashed = join_all(batch.iter().map(|item| self.hash(item)).collect::<Vec<_>>()).await;
        let mut unread = HashMap::new();
        for (code, pages) in hashed.iter().flatten() {
            known.extend(earlier.remove_entry(pages));
            if !known.contains_key(pages) {
                unread.entry(pages).or_insert(code);
            }
        }
        let learn = |(pages, code): (&Vec<u8>, &Range<u64>)| {
            let (pages, code) = (pages.clone(), code.clone());
            async move { Some((pages.clone(), self.read(code, &pages).await.ok()?)) }
        };
        known.extend(
            join_all(Vec::from_iter(unread.into_iter().map(learn))).await.into_iter().flatten(),
        );
        let mut digests = Vec::new();
        for one in hashed {
            digests.push(match one {
                Ok((_, pages)) if known.contains_key(&pages) => Ok(known[&pages]),
                // The copy that was read may have gone, and this one not.
                Ok((code, pages)) => self.read(code, &pages).await,
                Err(error) => Err(error),
            });
        }
        digests
    }

    fn request(&self, span: Range<u64>) -> Request {
        let kernel = self.job.context.kernel;
        let (primitive, root) = (self.rules.primitive, kernel.task_root(kernel.root));
        Request { primitive, root, granule: PAGE, span: Some(span), ..Request::default() }
    }

    /// Where a program's instructions are, and the digests of their pages.
    async fn hash(&self, item: &Item) -> Result<(Range<u64>, Vec<u8>)> {
        let (code, mut pages) = (code_of(item)?, Vec::new());
        if !code.is_empty() {
            let request = Request { split: true, ..self.request(code.clone()) };
            let count = request.granules().count();
            pages = whole(self.job.context.measure(request).await)?;
            if pages.len() != count {
                return Err(Error::unmeasured("not all of it was hashed", ""));
            }
        }
        pages.sort_by_key(|page| page.key);
        Ok((code, pages.into_iter().flat_map(|page| page.value).collect()))
    }

    /// The digest of the instructions in their lasting form, if they are those that gave `pages`.
    async fn read(&self, code: Range<u64>, pages: &[u8]) -> Result<[u8; 32]> {
        let pieces = code.clone().step_by(PIECE as usize).map(|start| {
            let length = PIECE.min(code.end - start);
            let runs =
                (0..length).step_by(255).flat_map(|done| [0, (length - done).min(255) as u8]);
            let data = [0; 4].into_iter().chain(runs).collect();
            self.job.context.measure(Request { data, ..self.request(start..start + length) })
        });
        let items = whole(joined(join_all(pieces.collect::<Vec<_>>()).await))?;
        let values = items.into_iter().filter(|item| item.kind == RecordKind::Value);
        let bytes: Vec<_> = values.flat_map(|item| item.value).collect();
        let part = |span: Range<u64>| {
            bytes.get((span.start - code.start) as usize..(span.end - code.start) as usize)
        };
        let request = self.request(code.clone());
        if !request.granules().filter_map(part).flat_map(sha256).eq(pages.iter().copied()) {
            return Err(Error::unmeasured("it changed while it was read", ""));
        }
        let calls = self.job.context.kernel.base.wrapping_add(self.rules.calls);
        Ok(instructions::digest(&bytes, calls, |address| self.job.symbol_at(address)))
    }
}
