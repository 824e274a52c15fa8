//! Turns the tags in a Task's answer into the digests that they stand for.

use std::ops::Range;

use rimm_measure::{Gap, Hashing, Request};
use rimm_wire::{Record, RecordKind, TAG_RUN, TaskResult};

use super::{Dispatch, PendingTask};
use crate::cost::Class;

impl Dispatch {
    /// Puts digests in the place of the tags that are known. The other runs go out again, for
    /// digests this time, and count as measured only then. Gives how many bytes they have.
    pub(super) fn resolve_tags(&mut self, pending: &PendingTask, answer: &mut TaskResult) -> u64 {
        let Some(open) = self.requests.get_mut(&pending.request) else { return 0 };
        let (request, hashing) = (&open.submission.request, pending.class.hashing);
        if hashing == Hashing::Digests
            && answer.records.iter().any(|record| record.kind == RecordKind::Digests)
        {
            self.tags.note_digests(request);
        }
        let mut unknown: Vec<Range<u64>> = Vec::new();
        for run in std::mem::take(&mut answer.tagged) {
            let end = (run.start | (TAG_RUN - 1)).saturating_add(1).min(pending.span.end);
            let (span, asked) = (run.start..end, pending.span.contains(&run.start));
            match asked.then(|| self.tags.digests_of(request, &span, run)) {
                Some(Some(digests)) => answer.records.push(record(span.start, &digests)),
                Some(None) if hashing == Hashing::Tags => match unknown.last_mut() {
                    Some(last) if last.end == span.start => last.end = span.end,
                    _ => unknown.push(span),
                },
                _ => open
                    .measured
                    .gaps
                    .push(Gap::because("the Inspector gave a tag that was not asked for")),
            }
        }

        let (class, mut bytes) = (Class { hashing: Hashing::Both, ..pending.class }, 0);
        let mut again = Vec::new();
        for span in unknown {
            let cost_ns =
                self.costs.of(class, span.end - span.start).min(self.tuning.target_bin_ns);
            bytes += span.end - span.start;
            answer.elements = answer.elements.saturating_sub(granules(request, &span));
            open.measured.tally.tasks.asked += 1;
            open.queued += 1;
            open.queued_ns += cost_ns;
            again.push(PendingTask {
                class,
                span,
                cursor: Vec::new(),
                cost_ns,
                stalls: 0,
                ..*pending
            });
        }
        again.into_iter().for_each(|task| self.requeue(task));
        bytes
    }
}

fn granules(request: &Request, span: &Range<u64>) -> u64 {
    span.end.div_ceil(request.granule) - span.start / request.granule
}

fn record(key: u64, digests: &[[u8; 32]]) -> Record {
    Record {
        kind: RecordKind::Digests,
        code: 0,
        value_withheld: false,
        label_withheld: false,
        key,
        value: digests.as_flattened().to_vec(),
        label: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use futures_channel::oneshot;
    use openssl::sha::sha256;
    use rimm_bundle::Cost;
    use rimm_measure::{Submission, Tags};
    use rimm_wire::{BinResult, Status, TaggedRun, Task};

    use super::*;
    use crate::Tuning;

    const SPAN: Range<u64> = 5000..300_000;

    /// An Inspector that stops each Task after three runs. Its tags are cut from SHA-256.
    fn answer(task: &Task, memory: &[u8]) -> TaskResult {
        let pieces = |span: Range<u64>, granule| {
            Vec::from_iter(Request { span: Some(span), granule, ..Request::default() }.granules())
        };
        let hash = |at: &Range<u64>| sha256(&memory[at.start as usize..at.end as usize]);
        let mut result = TaskResult { elapsed_ns: 9000, ..TaskResult::default() };
        for run in pieces(task.start..task.start + task.length, TAG_RUN).iter().take(3) {
            let digests = Vec::from_iter(pieces(run.clone(), 4096).iter().map(hash));
            let (start, tag) = (run.start, hash(run).as_chunks().0[0].into());
            result.done += run.end - start;
            result.elements += digests.len() as u64;
            match task.flags {
                Task::TAGS => result.tagged.push(TaggedRun { start, tag, digests: Vec::new() }),
                Task::TAGGED_DIGESTS => result.tagged.push(TaggedRun { start, tag, digests }),
                _ => result.records.push(record(start, &digests)),
            }
        }
        result.status = if result.done < task.length { Status::PARTIAL } else { Status::OK };
        result
    }

    /// Asserts that the judge gets the digests of `memory`. Gives the bytes that were read for
    /// digests, for tags and for both.
    fn sweep(dispatch: &mut Dispatch, memory: &[u8]) -> [u64; 3] {
        let request =
            Request { granule: 4096, span: Some(SPAN), split: true, ..Request::default() };
        let expected = request
            .granules()
            .map(|at| (at.start, sha256(&memory[at.start as usize..at.end as usize]).to_vec()));
        let expected = Vec::from_iter(expected);
        let ((reply, mut measured), mut read) = (oneshot::channel(), [0; 3]);
        dispatch.accept(Submission { request, priority: 0, check: None, sieve: None, reply });
        while !dispatch.is_idle() {
            let bin = dispatch.fill();
            let tasks = Vec::from_iter(bin.tasks.iter().map(|task| answer(task, memory)));
            for (task, result) in bin.tasks.iter().zip(&tasks) {
                read[usize::from(task.flags / Task::TAGS)] += result.done;
            }
            dispatch.absorb(BinResult { tasks, elapsed_ns: 100_000, ..BinResult::default() });
        }
        let measured = measured.try_recv().unwrap().unwrap();
        assert_eq!((measured.gaps, measured.tally.shortfall()), (Vec::new(), None));
        assert_eq!(measured.tally.elements, expected.len() as u64);
        assert_eq!(Vec::from_iter(measured.items.into_iter().map(|x| (x.key, x.value))), expected);
        read
    }

    #[test]
    fn judges_get_the_true_digests_whenever_a_page_changes() {
        let costs = vec![Cost { fixed_ns: 100.0, per_kib_ns: 500.0 }];
        let mut dispatch = Dispatch::new(Tuning::default(), vec![0], costs);
        dispatch.tags = Tags::new([1; 32]);
        let (mut memory, all) = (vec![0; SPAN.end as usize], SPAN.end - SPAN.start);
        assert_eq!(sweep(&mut dispatch, &memory), [all, 0, 0]);
        // Between the page's first digest and its first tag.
        memory[100_000] = 1;
        assert_eq!(sweep(&mut dispatch, &memory), [0, 0, all]);
        assert_eq!(sweep(&mut dispatch, &memory), [0, all, 0]);
        memory[100_000] = 0;
        assert_eq!(sweep(&mut dispatch, &memory), [0, all, TAG_RUN]);
        assert_eq!(sweep(&mut dispatch, &memory), [0, all, 0]);
        memory.fill(2);
        assert_eq!(sweep(&mut dispatch, &memory), [0, all, all]);
    }
}
