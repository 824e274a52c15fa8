// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Digests for primitives. Memory is hashed where it lies, without a copy.

#include "reader.h"

static void check_batch(rimm_worker *worker, size_t count) {
  rimm_charge(worker, 0);
  if (count > RIMM_MAX_BATCH) {
    rimm_end_task(worker, RIMM_TOO_LARGE, count);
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

static void digest_granules(rimm_worker *worker, rimm_reader *from, rimm_granule *granules,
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
    granule->status = confined ? RIMM_CONFINED
                               : rimm_find_piece(worker, from, granule->address, granule->length,
                                                 &messages[whole]);
    in_pages[i] = granule->status == RIMM_OK && messages[whole].length < granule->length;
    if (granule->status == RIMM_OK && !in_pages[i]) {
      digests[whole++] = &granule->digest;
    }
  }
  rimm_look_ahead(worker, *from, messages, whole);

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
  digest_granules(rimm_worker_of(task), &(rimm_reader){.space = space}, granules, count);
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

void rimm_report_granules(rimm_worker *worker, rimm_reader *from, rimm_granule *granules,
                          size_t count) {
  digest_granules(worker, from, granules, count);
  for (const rimm_granule *one = granules; one < granules + count; one++) {
    if (one->status == RIMM_OK) {
      rimm_emit_digests(&worker->task, one->address, &one->digest, 1);
    } else {
      rimm_emit_gap(&worker->task, one->status, one->address, one->length);
    }
  }
}

rimm_status rimm_digest_span(rimm_task *task, rimm_space space) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_reader from = {.space = space, .end = task->start + task->length};
  uint64_t done = 0;
  if (!task->length) {
    return rimm_fail(task, RIMM_BAD_PARAMETERS, task->start);
  }
  rimm_owe(task, task->length);
  if (worker->manner != RIMM_BY_DIGESTS) {
    return rimm_tag_span(worker, from);
  }
  while (done < task->length) {
    rimm_granule batch[RIMM_MAX_BATCH];
    size_t count = 0;
    uint64_t bytes = 0;
    // Without SHA-NI, two granules take as long as four.
    uint64_t most = RIMM_BYTES_A_UNIT >> (rimm_cpu_has.sha_ni && rimm_halve_unit(worker));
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
    if (rimm_should_stop(task, count * RIMM_ROOM_A_GRANULE)) {
      return rimm_suspend(task, done, NULL, 0);
    }
    done += bytes;
    from.next = task->start + done;
    rimm_report_granules(worker, &from, batch, count);
    rimm_settle(task, bytes);
  }
  return RIMM_OK;
}
