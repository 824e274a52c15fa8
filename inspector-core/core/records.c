// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Records: the only way out of SMM, and so where the policy on what is revealed is enforced.

#include "task.h"

_Static_assert(sizeof(wire_record) == RIMM_RECORD_SIZE, "rimm_plugin.h has the size of a record");

static void require_room(rimm_worker *worker, size_t length) {
  if (!rimm_claim_room(worker, length)) {
    // A modest Task that others have crowded out is not at fault, and fits in a later Bin.
    bool modest = length <= RIMM_FIRST_TASK_ROOM - rimm_min(worker->written, RIMM_FIRST_TASK_ROOM);
    rimm_end_task(worker, modest ? RIMM_NOT_RUN : RIMM_RESULT_FULL, 0);
  }
}

static void append(rimm_worker *worker, const void *bytes, size_t length) {
  if (length) {
    rimm_copy(worker->output + worker->output_used + worker->written, bytes, length);
  }
  worker->written += length;
}

static void emit(rimm_worker *worker, wire_record record, rimm_bytes value, rimm_bytes label) {
  uint8_t *place = worker->output + worker->output_used + worker->written;
  record.value_length = (uint16_t)value.length;
  record.label_length = (uint8_t)label.length;
  require_room(worker, sizeof record + value.length + label.length);
  append(worker, &record, sizeof record);
  append(worker, value.bytes, value.length);
  append(worker, label.bytes, label.length);
  worker->last_record = (wire_record *)place;
}

static bool continues(const rimm_worker *worker, uint8_t kind, uint8_t code, uint64_t address) {
  const wire_record *last = worker->last_record;
  return last && last->kind == kind && last->code == code && worker->last_record_end == address;
}

void rimm_emit_digests(rimm_task *task, uint64_t address, const rimm_digest *digests,
                       size_t count) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_bytes value = {(const uint8_t *)digests, rimm_min(count, WIRE_MAX_FRAME) * sizeof *digests};
  rimm_charge(worker, 0);
  if (!count) {
    return;
  }
  if (continues(worker, WIRE_RECORD_DIGESTS, 0, address)) {
    require_room(worker, value.length);
    append(worker, value.bytes, value.length);
    worker->last_record->value_length += (uint16_t)value.length;
  } else {
    emit(worker, (wire_record){.kind = WIRE_RECORD_DIGESTS, .key = address}, value, RIMM_NO_BYTES);
  }
  worker->last_record_end = (address & ~(task->granule - 1)) + count * task->granule;
}

void rimm_emit_tag(rimm_worker *worker, uint64_t address, uint64_t length, rimm_bytes value) {
  bool alone = value.length == WIRE_TAG_SIZE;
  if (alone && continues(worker, WIRE_RECORD_TAGS, 0, address)) {
    require_room(worker, value.length);
    append(worker, value.bytes, value.length);
    worker->last_record->value_length += (uint16_t)value.length;
  } else {
    uint8_t kind = alone ? WIRE_RECORD_TAGS : WIRE_RECORD_TAGGED_DIGESTS;
    emit(worker, (wire_record){.kind = kind, .key = address}, value, RIMM_NO_BYTES);
  }
  worker->last_record_end = address + length;
}

void rimm_emit_gap(rimm_task *task, rimm_status why, uint64_t address, uint64_t length) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  if (why <= RIMM_NOT_RUN || why > RIMM_LAST_STATUS) {
    why = RIMM_INCONSISTENT;
  }
  if (continues(worker, WIRE_RECORD_GAP, (uint8_t)why, address)) {
    uint64_t longer = address + length - worker->last_record->key;
    rimm_copy(worker->last_record + 1, &longer, sizeof longer);
  } else {
    wire_record gap = {.kind = WIRE_RECORD_GAP, .code = (uint8_t)why, .key = address};
    emit(worker, gap, RIMM_BYTES(length), RIMM_NO_BYTES);
  }
  rimm_note_look(worker, address, length);
  if (worker->tally.walks_opened) { // the element is given up, and the walk goes on
    worker->tally.owed = 0;
  }
  worker->last_record_end = address + length;
  worker->refusal = RIMM_OK;
}

// Whether the firmware lets it out. A primitive that has not declared it goes no further.
static bool allowed(rimm_worker *worker, uint32_t reveal) {
  if (reveal & ~worker->primitive->reveals) {
    rimm_end_task(worker, RIMM_WITHHELD, reveal);
  }
  return !(reveal & ~rimm_host.policy.reveals);
}

// What a value of this length really reveals.
static uint32_t classify(rimm_reveal claimed, size_t length) {
  size_t most = claimed == RIMM_REVEAL_NOTHING ? RIMM_DIGEST_SIZE : RIMM_MAX_VALUE;
  return length > most ? claimed | RIMM_REVEAL_BULK : claimed;
}

static void emit_labelled(rimm_worker *worker, wire_record record, rimm_bytes value,
                          rimm_bytes label) {
  size_t length = 0;
  while (length < rimm_min(label.length, RIMM_MAX_LABEL) && label.bytes[length]) {
    length++;
  }
  if (length && !allowed(worker, RIMM_REVEAL_LABELS)) {
    record.flags |= WIRE_WITHHELD_LABEL;
    length = 0;
  }
  if (value.length > WIRE_MAX_FRAME) {
    rimm_end_task(worker, RIMM_RESULT_FULL, value.length);
  }
  emit(worker, record, value, (rimm_bytes){label.bytes, length});
}

void rimm_emit_value(rimm_task *task, uint64_t key, rimm_reveal reveal, rimm_bytes value,
                     rimm_bytes label) {
  rimm_worker *worker = rimm_worker_of(task);
  uint32_t revealed = classify(reveal, value.length);
  rimm_charge(worker, 0);
  // Without its bytes the record would equal its baseline for ever.
  if (!allowed(worker, revealed)) {
    rimm_end_task(worker, RIMM_WITHHELD, revealed);
  }
  emit_labelled(worker, (wire_record){.kind = WIRE_RECORD_VALUE, .key = key}, value, label);
}

void rimm_emit_finding(rimm_task *task, uint8_t code, uint64_t address, rimm_reveal reveal,
                       rimm_bytes value, rimm_bytes label) {
  rimm_worker *worker = rimm_worker_of(task);
  wire_record finding = {.kind = WIRE_RECORD_FINDING, .code = code, .key = address};
  rimm_charge(worker, 0);
  if (value.length && !allowed(worker, classify(reveal, value.length))) {
    finding.flags = WIRE_WITHHELD_VALUE;
    value = RIMM_NO_BYTES;
  }
  emit_labelled(worker, finding, value, label);
  worker->refusal = RIMM_OK;
}
