// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Runs one primitive, and stops it when its time, steps, bytes or room run out.

#include "task.h"

#define BYTES_A_STEP 256U
#define BYTES_OF_GRACE 65536U
#define LARGEST_GRANULE_SHIFT 40U
#define KNOWN_FLAGS                                                                                \
  (WIRE_TASK_FLAG_DIFFERENCES_ONLY | WIRE_TASK_FLAG_MORE_RANGES | WIRE_TASK_FLAG_TAGS |            \
   WIRE_TASK_FLAG_TAGGED_DIGESTS)

_Noreturn void rimm_end_task(rimm_worker *worker, rimm_status status, uint64_t detail) {
  worker->status = status;
  worker->slot->entry.detail = detail;
  rimm_long_jump(worker->exit);
  __builtin_unreachable();
}

void rimm_charge(rimm_worker *worker, uint64_t bytes) {
  if (bytes > (uint64_t)rimm_host.policy.max_task_bytes + BYTES_OF_GRACE - worker->bytes) {
    rimm_end_task(worker, RIMM_TOO_LARGE, bytes);
  }
  worker->bytes += bytes;
  worker->steps += 1 + bytes / BYTES_A_STEP;
  if (worker->steps > RIMM_MAX_STEPS) {
    rimm_end_task(worker, RIMM_STEP_LIMIT, 0);
  }
}

static bool take_room(rimm_shared *shared, size_t bytes) {
  size_t room = __atomic_load_n(&shared->room, __ATOMIC_RELAXED);
  while (bytes <= room) {
    if (__atomic_compare_exchange_n(&shared->room, &room, room - bytes, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED)) {
      return true;
    }
  }
  return false;
}

bool rimm_claim_room(rimm_worker *worker, size_t bytes) {
  size_t spare = worker->claimed - worker->written;
  if (bytes <= spare) {
    return true;
  }
  if (!take_room(worker->shared, bytes - spare)) {
    return false;
  }
  worker->claimed += bytes - spare;
  return true;
}

void rimm_note_refusal(rimm_worker *worker, rimm_status status, uint64_t address) {
  if (status != RIMM_OK && worker->refusal == RIMM_OK) {
    worker->refusal = status;
    worker->refused_address = address;
  }
}

bool rimm_should_stop(rimm_task *task, size_t room) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  if (worker->told_to_stop) {
    return true;
  }
  if (worker->first_unit) {
    worker->told_to_stop = !rimm_claim_room(worker, room);
    if (worker->told_to_stop && worker->first_task) { // no later Bin would have more
      rimm_end_task(worker, RIMM_RESULT_FULL, room);
    }
  } else {
    uint64_t now = rimm_now(worker);
    rimm_end_unit(worker, now);
    worker->told_to_stop = !rimm_unit_fits(worker, now) ||
                           worker->bytes >= rimm_host.policy.max_task_bytes ||
                           !rimm_claim_room(worker, room);
  }
  worker->first_unit = false;
  if (!worker->told_to_stop) {
    worker->steps = 0;
    worker->tally.units++;
  }
  return worker->told_to_stop;
}

rimm_status rimm_suspend(rimm_task *task, uint64_t done, const void *cursor, size_t length) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  if (length > RIMM_MAX_CURSOR) {
    rimm_end_task(worker, RIMM_RESULT_FULL, length);
  }
  if (done > worker->slot->wire->length) {
    rimm_end_task(worker, RIMM_INCONSISTENT, done);
  }
  if (length) {
    rimm_copy(worker->cursor, cursor, length);
  }
  worker->slot->entry.done = done;
  worker->slot->entry.cursor_length = (uint16_t)length;
  return RIMM_PARTIAL;
}

rimm_status rimm_fail(rimm_task *task, rimm_status status, uint64_t detail) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  worker->slot->entry.detail = detail;
  return status;
}

void rimm_excuse(rimm_task *task) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  worker->refusal = RIMM_OK;
}

uint64_t rimm_elapsed_ns(rimm_task *task) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  return rimm_now(worker) - worker->shared->entered_ns;
}

void *rimm_scratch(rimm_task *task) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  return worker->scratch;
}

uint64_t rimm_data_word(rimm_task *task, size_t index) {
  rimm_worker *worker = rimm_worker_of(task);
  uint64_t word;
  rimm_charge(worker, 0);
  if (index >= task->data.length / sizeof word) {
    rimm_end_task(worker, RIMM_BAD_PARAMETERS, index);
  }
  rimm_speculation_barrier();
  rimm_copy(&word, task->data.bytes + index * sizeof word, sizeof word);
  return word;
}

static rimm_status check(const wire_task *wire) {
  if (wire->primitive >= rimm_primitives_in_use()) {
    return RIMM_UNKNOWN_PRIMITIVE;
  }
  bool valid = wire->granule_shift <= LARGEST_GRANULE_SHIFT && !(wire->flags & ~KNOWN_FLAGS) &&
               wire->cursor_length <= RIMM_MAX_CURSOR && wire->length <= UINT64_MAX - wire->start;
  return valid ? RIMM_OK : RIMM_BAD_PARAMETERS;
}

static void begin(rimm_worker *worker, rimm_slot *slot, bool first, uint64_t now) {
  const wire_task *wire = slot->wire;
  const uint8_t *parameters = (const uint8_t *)(wire + 1);
  const uint8_t *data = parameters + wire->parameters_length;
  worker->task = (rimm_task){
      .start = wire->start,
      .length = wire->length,
      .granule = 1ULL << wire->granule_shift,
      .cpu = wire->cpu,
      .differences_only = wire->flags & WIRE_TASK_FLAG_DIFFERENCES_ONLY,
      .more_ranges = wire->flags & WIRE_TASK_FLAG_MORE_RANGES,
      .parameters = {parameters, wire->parameters_length},
      .data = {data, wire->data_length},
      .cursor = {data + wire->data_length, wire->cursor_length},
  };
  worker->slot = slot;
  worker->tables[RIMM_ROOT_TASK].levels = worker->tables[RIMM_ROOT_LIVE].levels = 0;
  rimm_fill(worker->open_pages, 0, sizeof worker->open_pages);
  worker->first_task = first;
  worker->first_unit = true;
  worker->told_to_stop = false;
  worker->unit_started_ns = now;
  worker->steps = worker->bytes = 0;
  worker->refusal = RIMM_OK;
  worker->claimed = first ? RIMM_FIRST_TASK_ROOM : 0;
  worker->last_record = NULL;
  worker->tally = (rimm_tally){0};
}

// Kept apart, so that no local variable has to survive the jump.
static __attribute__((noinline)) void call_primitive(rimm_worker *worker) {
  if (rimm_set_jump(worker->exit) == 0) {
    rimm_status status = worker->primitive->run(&worker->task);
    bool known = (unsigned)status <= RIMM_LAST_STATUS && status != RIMM_NOT_RUN;
    worker->status = known ? status : RIMM_INCONSISTENT;
  }
}

static void finish(rimm_worker *worker) {
  wire_entry *entry = &worker->slot->entry;
  uint8_t *output = worker->output + worker->output_used;
  rimm_status status = worker->status;
  if (worker->refusal != RIMM_OK && (status == RIMM_OK || status == RIMM_PARTIAL)) {
    status = worker->refusal;
    entry->detail = worker->refused_address;
  }
  if (status == RIMM_OK || status == RIMM_PARTIAL) {
    status = rimm_audit(worker, status);
  }
  if (status != RIMM_PARTIAL) {
    entry->done = status == RIMM_OK ? entry->done : 0;
    entry->cursor_length = 0;
  }
  entry->status = (uint16_t)status;
  entry->records_length = (uint16_t)(status == RIMM_NOT_RUN ? 0 : worker->written);
  if (entry->cursor_length) {
    rimm_copy(output + entry->records_length, worker->cursor, entry->cursor_length);
  }
  size_t used = (size_t)entry->records_length + entry->cursor_length;
  worker->slot->output = output;
  worker->output_used += used;
  __atomic_fetch_add(&worker->shared->room, worker->claimed + RIMM_MAX_CURSOR - used,
                     __ATOMIC_RELAXED);
}

void rimm_run_task(rimm_worker *worker, rimm_slot *slot, bool first) {
  rimm_status status = check(slot->wire);
  slot->entry.worker = (uint16_t)worker->cpu;
  if (status != RIMM_OK) {
    slot->entry.status = (uint16_t)status;
    return;
  }
  rimm_speculation_barrier();
  worker->primitive = &rimm_primitives[slot->wire->primitive];
  worker->manner = rimm_manner_of(slot->wire);
  worker->opening = true;
  worker->halved = worker->halve_next = false;
  worker->written = 0;
  uint64_t started = rimm_now(worker);
  if (!first && !(rimm_unit_fits(worker, started) && take_room(worker->shared, RIMM_MAX_CURSOR))) {
    return;
  }
  begin(worker, slot, first, started);
  call_primitive(worker);
  finish(worker);
  uint64_t ended = rimm_now(worker);
  if (!worker->told_to_stop) {
    rimm_end_unit(worker, ended);
  }
  slot->entry.elapsed_ns = rimm_short_ns(ended - started);
}
