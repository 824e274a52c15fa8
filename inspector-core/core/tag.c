// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Keyed tags, by which the BEM knows again bytes that it has verified. docs/threat-model.md gives
// the argument, which rests on these rules:
//
// - Digests go out with a tag only if both are of one copy in SMRAM.
// - A tag goes out only in an unsigned Result, as a signed one may become evidence.
// - A confined build gives none. Whoever has the key could work out a page from its tags.

#include "channel.h"
#include "reader.h"

#define PAGES_A_RUN (WIRE_TAG_RUN / RIMM_PAGE_SIZE)

_Static_assert(WIRE_TAG_RUN == RIMM_BYTES_A_UNIT, "a run is one unit of work");

static const rimm_tagger *tagger; // of the running Bin

// The granules that one tag covers.
typedef struct {
  uint64_t start, length;
  size_t count;
  rimm_granule granules[PAGES_A_RUN];
  rimm_bytes pieces[PAGES_A_RUN];
  rimm_bytes next; // the page that follows them in the span, if there is one and it can be read
} run;

// GHASH without PCLMUL is slow, and looks up tables by secret indexes.
bool rimm_offers_tags(void) { return rimm_cpu_has.pclmul && !rimm_confined(); }

void rimm_use_tagger(const rimm_tagger *chosen) { tagger = rimm_offers_tags() ? chosen : NULL; }

rimm_manner rimm_manner_of(const wire_task *wire) {
  if (!tagger || 1ULL << wire->granule_shift != RIMM_PAGE_SIZE) {
    return RIMM_BY_DIGESTS;
  }
  if (wire->flags & WIRE_TASK_FLAG_TAGGED_DIGESTS) {
    return RIMM_BY_BOTH;
  }
  return wire->flags & WIRE_TASK_FLAG_TAGS ? RIMM_BY_TAGS : RIMM_BY_DIGESTS;
}

static void lay_out(const rimm_task *task, uint64_t done, run *one) {
  one->start = task->start + done;
  one->length = rimm_min(WIRE_TAG_RUN - one->start % WIRE_TAG_RUN, task->length - done);
  one->count = 0;
  for (uint64_t at = 0; at < one->length; at += one->granules[one->count++].length) {
    one->granules[one->count].address = one->start + at;
    one->granules[one->count].length = rimm_granule_at(task, one->start + at);
  }
}

// False unless all of it can be read.
static bool find(rimm_worker *worker, rimm_reader *from, run *one) {
  uint64_t started = rimm_phase_clock(worker);
  for (size_t i = 0; i < one->count; i++) {
    const rimm_granule *granule = &one->granules[i];
    rimm_bytes *piece = &one->pieces[i];
    if (rimm_find_piece(worker, from, granule->address, granule->length, piece) != RIMM_OK ||
        piece->length < granule->length) {
      return false;
    }
  }
  rimm_charge(worker, one->length);
  rimm_note_look(worker, one->start, one->length);
  uint64_t ahead = rimm_min(from->end - from->next, RIMM_PAGE_SIZE);
  if (!ahead || rimm_find_piece(worker, from, from->next, ahead, &one->next) != RIMM_OK) {
    one->next = RIMM_NO_BYTES;
  }
  rimm_speculation_barrier();
  worker->translate_ns += rimm_phase_clock(worker) - started;
  return true;
}

// A device, or a CPU that is late for the SMI, can write to memory between two readings of it.
static void copy_in(rimm_worker *worker, run *one) {
  for (size_t i = 0; i < one->count; i++) {
    uint8_t *copy = worker->run_copy + i * RIMM_PAGE_SIZE;
    rimm_copy(copy, one->pieces[i].bytes, one->pieces[i].length);
    one->pieces[i].bytes = copy;
  }
}

static void report(rimm_worker *worker, run *one) {
  struct {
    uint8_t tag[WIRE_TAG_SIZE];
    rimm_digest digests[PAGES_A_RUN];
  } value;
  size_t digested = worker->manner == RIMM_BY_BOTH ? one->count : 0;
  if (digested) {
    copy_in(worker, one);
    rimm_digest_buffers(&worker->task, one->pieces, value.digests, digested);
  }
  uint64_t started = rimm_phase_clock(worker);
  rimm_tag(tagger, worker->number, one->start, one->pieces, one->count, one->next, value.tag);
  worker->hash_ns += rimm_phase_clock(worker) - started;
  rimm_bytes bytes = {(const uint8_t *)&value, sizeof value.tag + digested * RIMM_DIGEST_SIZE};
  rimm_emit_tag(worker, one->start, one->length, bytes);
}

rimm_status rimm_tag_span(rimm_worker *worker, rimm_reader from) {
  rimm_task *task = &worker->task;
  for (uint64_t done = 0; done < task->length;) {
    run one;
    lay_out(task, done, &one);
    if (rimm_should_stop(task, WIRE_TAG_SIZE + one.count * RIMM_ROOM_A_GRANULE)) {
      return rimm_suspend(task, done, NULL, 0);
    }
    done += one.length;
    from.next = task->start + done;
    if (find(worker, &from, &one)) {
      report(worker, &one);
    } else {
      rimm_report_granules(worker, &from, one.granules, one.count);
    }
    rimm_settle(task, one.length);
  }
  return RIMM_OK;
}
