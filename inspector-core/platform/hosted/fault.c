// SPDX-License-Identifier: Apache-2.0
//
// Faults for tests: a primitive that returns RIMM_OK before its work is done, a clock that an OS
// has tampered with, and memory that changes during an SMI. The linker wraps two functions of the
// core, so no firmware has any of this.

#include <string.h>

#include "hosted.h"
#include "task.h"

uint64_t hosted_stop_at;
_Thread_local hosted_calls hosted_last_calls;

static uint8_t fault;
static const rimm_primitive *faulty; // or NULL for all

// Of the Task that this thread runs.
static _Thread_local uint64_t stop_at, looks;

#define HOUR_NS 3600000000000ULL

static uint64_t readings;

static uint64_t leaping(uint64_t now) {
  return now + __atomic_add_fetch(&readings, 1, __ATOMIC_RELAXED) * HOUR_NS;
}

static uint64_t wrapping(uint64_t now) {
  return now + (1ULL << 62) - __atomic_add_fetch(&readings, 1, __ATOMIC_RELAXED) / 5 * HOUR_NS;
}

// The first byte of RAM counts the readings of the clock, as if a device wrote to it.
static uint64_t restless(uint64_t now) {
  if (rimm_host.ram_count) {
    ++*(uint8_t *)rimm_host.ram[0].bytes;
  }
  return now;
}

bool hosted_set_fault(uint8_t how, rimm_bytes name) {
  const rimm_primitive *named = NULL;
  for (size_t i = 0; i < rimm_primitives_in_use(); i++) {
    const char *known = rimm_primitives[i].name;
    if (strlen(known) == name.length && memcmp(known, name.bytes, name.length) == 0) {
      named = &rimm_primitives[i];
    }
  }
  if (how > WIRE_FAULT_RESTLESS || (name.length && !named)) {
    return false;
  }
  fault = how;
  faulty = named;
  hosted_clock_filter = how == WIRE_FAULT_CLOCK_LEAPS   ? leaping
                        : how == WIRE_FAULT_CLOCK_WRAPS ? wrapping
                        : how == WIRE_FAULT_RESTLESS    ? restless
                                                        : NULL;
  return true;
}

static void note_looks(const rimm_worker *worker) {
  if (worker->tally.looks > looks) {
    hosted_last_calls.to_last_look = hosted_last_calls.all;
  }
  looks = worker->tally.looks;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names

void __real_rimm_charge(rimm_worker *worker, uint64_t bytes);
void __wrap_rimm_charge(rimm_worker *worker, uint64_t bytes) {
  if (stop_at) {
    note_looks(worker);
    if (++hosted_last_calls.all == stop_at) {
      rimm_end_task(worker, RIMM_OK, 0);
    }
  }
  __real_rimm_charge(worker, bytes);
}

void __real_rimm_run_task(rimm_worker *worker, rimm_slot *slot, bool first);

static void run(rimm_worker *worker, rimm_slot *slot, bool first, uint64_t stop) {
  hosted_last_calls = (hosted_calls){0};
  stop_at = stop;
  looks = worker->tally.looks = 0;
  __real_rimm_run_task(worker, slot, first);
  note_looks(worker);
}

// Rehearses the Task to learn where half way is. The deadline is lifted, so both runs go alike.
static void run_half(rimm_worker *worker, rimm_slot *slot, bool first) {
  rimm_shared *shared = worker->shared;
  rimm_slot rehearsal = *slot;
  size_t used = worker->output_used;
  __atomic_fetch_add(&shared->deadline_ns, 1ULL << 40, __ATOMIC_RELAXED);
  run(worker, &rehearsal, first, UINT64_MAX);
  if (rehearsal.output) {
    size_t kept_for_it = first ? RIMM_FIRST_TASK_ROOM + RIMM_MAX_CURSOR : 0;
    __atomic_fetch_add(&shared->room, worker->output_used - used - kept_for_it, __ATOMIC_RELAXED);
    worker->output_used = used;
  }
  run(worker, slot, first, hosted_last_calls.to_last_look / 2 + 1);
  __atomic_fetch_sub(&shared->deadline_ns, 1ULL << 40, __ATOMIC_RELAXED);
}

void __wrap_rimm_run_task(rimm_worker *worker, rimm_slot *slot, bool first) {
  bool chosen = !faulty || faulty - rimm_primitives == slot->wire->primitive;
  if (chosen && fault == WIRE_FAULT_HALF) {
    run_half(worker, slot, first);
  } else {
    run(worker, slot, first, chosen && fault == WIRE_FAULT_NOTHING ? 1 : hosted_stop_at);
  }
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
