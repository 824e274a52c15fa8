// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Digests for primitives. Memory is hashed where it lies, without a copy.

#include "task.h"

// Enough to fill the lanes, and short enough to stop close to the deadline.
#define BYTES_A_UNIT ((uint64_t)RIMM_LANES * RIMM_PAGE_SIZE)
#define CACHE_LINE 64U
#define PREFETCHED_BYTES 192U
#define ROOM_A_GRANULE (RIMM_RECORD_SIZE + RIMM_DIGEST_SIZE)

// What is left of the span that is being digested, and the run of it that was located last.
typedef struct {
  rimm_space space;
  uint64_t next, end;
  uint64_t run_start;
  rimm_bytes run;
} reader;

// A speculation barrier must come before the piece is read.
static rimm_status locate(rimm_worker *worker, reader *from, uint64_t address, uint64_t length,
                          rimm_bytes *piece) {
  if (address - from->run_start >= from->run.length) {
    uint64_t wanted = address < from->end ? from->end - address : length;
    rimm_status status = rimm_locate_run(worker, from->space, address, wanted, &from->run);
    from->run_start = address;
    if (status != RIMM_OK) {
      from->run.length = 0;
      return status;
    }
  }
  uint64_t offset = address - from->run_start;
  *piece = (rimm_bytes){from->run.bytes + offset, rimm_min(length, from->run.length - offset)};
  return RIMM_OK;
}

static void check_batch(rimm_worker *worker, size_t count) {
  rimm_charge(worker, 0);
  if (count > RIMM_MAX_BATCH) {
    rimm_end_task(worker, RIMM_TOO_LARGE, count);
  }
}

// The CPU's own prefetcher starts afresh on each page, and only after some misses.
static void prefetch(rimm_bytes piece) {
  for (size_t at = 0; at < rimm_min(piece.length, PREFETCHED_BYTES); at += CACHE_LINE) {
    __asm__ volatile("prefetcht0 %0" ::"m"(piece.bytes[at]));
  }
}

// Starts to fetch these messages, and the pages of the span that follow them. All are located
// first, as the accessor's barrier would wait for each fetch in turn.
static void look_ahead(rimm_worker *worker, reader from, const rimm_bytes *messages, size_t count) {
  uint64_t length = from.end - from.next;
  rimm_bytes next[RIMM_LANES];
  size_t found = 0;
  for (uint64_t at = 0; at < rimm_min(length, BYTES_A_UNIT); at += RIMM_PAGE_SIZE) {
    found += locate(worker, &from, from.next + at, length - at, &next[found]) == RIMM_OK;
  }
  rimm_speculation_barrier();
  for (size_t i = 0; i < count; i++) {
    prefetch(messages[i]);
  }
  for (size_t i = 0; i < found; i++) {
    prefetch(next[i]);
  }
}

// For a granule that lies in more than one page.
static rimm_status hash_pages(rimm_worker *worker, rimm_space space, rimm_granule *granule) {
  SHA256_CTX context;
  SHA256_Init(&context);
  for (uint64_t done = 0; done < granule->length;) {
    rimm_bytes piece;
    rimm_status status =
        rimm_locate(worker, space, granule->address + done, granule->length - done, &piece);
    if (status != RIMM_OK) {
      return status;
    }
    SHA256_Update(&context, piece.bytes, piece.length);
    done += piece.length;
  }
  SHA256_Final(granule->digest.bytes, &context);
  return RIMM_OK;
}

static void digest_granules(rimm_worker *worker, reader *from, rimm_granule *granules,
                            size_t count) {
  rimm_bytes messages[RIMM_MAX_BATCH];
  rimm_digest *digests[RIMM_MAX_BATCH];
  bool in_pages[RIMM_MAX_BATCH];
  size_t whole = 0;
  check_batch(worker, count);

  uint64_t started = rimm_phase_clock(worker);
  for (size_t i = 0; i < count; i++) {
    rimm_granule *granule = &granules[i];
    if (!granule->length) {
      rimm_end_task(worker, RIMM_BAD_PARAMETERS, granule->address);
    }
    rimm_charge(worker, granule->length);
    rimm_note_look(worker, granule->address, granule->length);
    granule->digest = (rimm_digest){{0}};
    // Digests of spans that differ by a byte would give that byte away.
    bool confined = (granule->address | granule->length) % RIMM_PAGE_SIZE && rimm_confined();
    granule->status =
        confined ? RIMM_CONFINED
                 : locate(worker, from, granule->address, granule->length, &messages[whole]);
    in_pages[i] = granule->status == RIMM_OK && messages[whole].length < granule->length;
    if (granule->status == RIMM_OK && !in_pages[i]) {
      digests[whole++] = &granule->digest;
    }
  }
  look_ahead(worker, *from, messages, whole);

  uint64_t translated = rimm_phase_clock(worker);
  rimm_sha256_each(messages, digests, whole);
  for (size_t i = 0; i < count; i++) {
    if (in_pages[i]) {
      granules[i].status = hash_pages(worker, from->space, &granules[i]);
    }
    rimm_note_refusal(worker, granules[i].status, granules[i].address);
  }
  worker->translate_ns += translated - started;
  worker->hash_ns += rimm_phase_clock(worker) - translated;
}

void rimm_digest_granules(rimm_task *task, rimm_space space, rimm_granule *granules, size_t count) {
  digest_granules(rimm_worker_of(task), &(reader){.space = space}, granules, count);
}

void rimm_digest_buffers(rimm_task *task, const rimm_bytes *buffers, rimm_digest *digests,
                         size_t count) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_digest *outputs[RIMM_MAX_BATCH];
  check_batch(worker, count);
  for (size_t i = 0; i < count; i++) {
    // These bytes were charged when they were read, so they cost steps alone.
    rimm_charge(worker, buffers[i].length);
    worker->bytes -= buffers[i].length;
    outputs[i] = &digests[i];
  }
  uint64_t started = rimm_phase_clock(worker);
  rimm_sha256_each(buffers, outputs, count);
  worker->hash_ns += rimm_phase_clock(worker) - started;
}

rimm_status rimm_digest_span(rimm_task *task, rimm_space space) {
  rimm_worker *worker = rimm_worker_of(task);
  reader from = {.space = space, .end = task->start + task->length};
  uint64_t done = 0;
  if (!task->length) {
    return rimm_fail(task, RIMM_BAD_PARAMETERS, task->start);
  }
  rimm_owe(task, task->length);
  while (done < task->length) {
    rimm_granule batch[RIMM_MAX_BATCH];
    size_t count = 0;
    uint64_t bytes = 0;
    // Without SHA-NI, two granules take as long as four.
    uint64_t most = BYTES_A_UNIT >> (rimm_cpu_has.sha_ni && rimm_halve_unit(worker));
    while (count < RIMM_MAX_BATCH && done + bytes < task->length) {
      uint64_t address = task->start + done + bytes;
      uint64_t length = rimm_granule_at(task, address);
      if (count && bytes + length > most) {
        break;
      }
      batch[count].address = address;
      batch[count++].length = length;
      bytes += length;
    }
    if (rimm_should_stop(task, count * ROOM_A_GRANULE)) {
      return rimm_suspend(task, done, NULL, 0);
    }
    done += bytes;
    from.next = task->start + done;
    digest_granules(worker, &from, batch, count);
    for (size_t i = 0; i < count; i++) {
      if (batch[i].status == RIMM_OK) {
        rimm_emit_digests(task, batch[i].address, &batch[i].digest, 1);
      } else {
        rimm_emit_gap(task, batch[i].status, batch[i].address, batch[i].length);
      }
    }
    rimm_settle(task, bytes);
  }
  return RIMM_OK;
}
