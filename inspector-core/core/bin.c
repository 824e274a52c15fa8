// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Spreads a Bin's Tasks over the CPUs. Each takes the next Task that is free, so one that comes
// late, or never, only leaves more for the others.

#include "bin.h"
#include "task.h"

#define MAX_TASKS (WIRE_MAX_FRAME / sizeof(wire_task))

// A share of the budget is kept for what no guess foresees, such as a run of cache misses.
#define MARGIN_SHARE 24U

// The fixed costs of closing a Bin, as if they were bytes of Result.
#define CLOSING_BYTES 1024U
#define CLOSING_BYTES_A_TASK 64U

_Static_assert(RIMM_FIRST_TASK_ROOM + RIMM_MAX_CURSOR + MAX_TASKS * sizeof(wire_entry) +
                       sizeof(wire_header) + sizeof(wire_result) + WIRE_SIGNATURE_SIZE +
                       WIRE_TAG_SIZE <=
                   WIRE_MAX_FRAME,
               "the first Task's room fits beside the most entries");

typedef struct {
  rimm_shared shared;
  _Alignas(64) size_t next;
  _Alignas(64) uint32_t helping;
  size_t count;
  uint64_t last_assembly_ns;
  uint64_t last_bytes;
  uint64_t last_records; // of those
  uint32_t hired;        // workers in use, the lead's included
  rimm_slot slots[MAX_TASKS];
  rimm_worker workers[];
} bin_state;

static bin_state *bin;

size_t rimm_bin_memory_size(uint32_t workers) {
  return sizeof(bin_state) + workers * sizeof(rimm_worker);
}

void rimm_prepare_bins(void *memory) { bin = memory; }

static bool parse(rimm_bytes text) {
  size_t at = sizeof(wire_bin);
  if (text.length < at) {
    return false;
  }
  const wire_bin *head = (const wire_bin *)text.bytes;
  bin->count = head->task_count;
  if (bin->count > MAX_TASKS ||
      (head->options & ~(WIRE_OPTION_TIME_PHASES | WIRE_OPTION_ONE_CPU))) {
    return false;
  }
  for (size_t i = 0; i < bin->count; i++) {
    if (at + sizeof(wire_task) > text.length) {
      return false;
    }
    const wire_task *task = (const wire_task *)(text.bytes + at);
    bin->slots[i] = (rimm_slot){.wire = task, .entry = {.status = RIMM_NOT_RUN}};
    at += sizeof *task + task->parameters_length + task->data_length + task->cursor_length;
  }
  rimm_speculation_barrier();
  return at == text.length;
}

// What assembling and sealing cost for each byte, with half as much again in hand. What the
// mailbox takes for the records is known, and is counted apart.
static void learn_closing(uint32_t last_seal_ns) {
  uint64_t *rate = &bin->shared.closing_ps_a_byte;
  uint64_t sealing_ns = last_seal_ns - rimm_min(rimm_posting_ns(bin->last_records), last_seal_ns);
  uint64_t seen = (bin->last_assembly_ns + sealing_ns) * 1500 / (CLOSING_BYTES + bin->last_bytes);
  *rate = (*rate * 7 + rimm_min(seen, 4 * *rate + 1000)) / 8;
}

static void set_terms(const wire_bin *head, rimm_clock clock, size_t capacity) {
  rimm_shared *shared = &bin->shared;
  uint64_t budget_ns = rimm_min(head->budget_us, rimm_host.policy.max_bin_us) * 1000;
  shared->serial++;
  shared->entered_ns = clock.entered_ns;
  shared->deadline_ns =
      clock.entered_ns + clock.uncharged_ns + budget_ns - budget_ns / MARGIN_SHARE;
  shared->most_held_back_ns = budget_ns / 4;
  shared->fixed_bytes = CLOSING_BYTES + bin->count * CLOSING_BYTES_A_TASK;
  shared->sharers = 1;
  learn_closing(clock.last_seal_ns);
  shared->lead_cpu = rimm_platform_lead_cpu();
  shared->time_phases = head->options & WIRE_OPTION_TIME_PHASES;
  shared->room = capacity - sizeof(wire_result) - bin->count * sizeof(wire_entry) -
                 RIMM_FIRST_TASK_ROOM - RIMM_MAX_CURSOR;
}

static bool reads_msrs(const rimm_slot *slot) {
  size_t index = slot->wire->primitive;
  return index < rimm_primitives_in_use() && (rimm_primitives[index].flags & RIMM_READS_MSRS);
}

static rimm_worker *next_worker(uint32_t cpu, uint64_t now) {
  rimm_worker *worker = &bin->workers[bin->hired];
  worker->shared = &bin->shared;
  worker->number = bin->hired;
  worker->cpu = cpu;
  worker->seen_ns = now;
  worker->skew_ns = worker->translate_ns = worker->hash_ns = 0;
  worker->output_used = 0;
  return worker;
}

// False when no Task is left.
static bool run_next(rimm_worker *worker) {
  size_t index = __atomic_fetch_add(&bin->next, 1, __ATOMIC_RELAXED);
  if (index < bin->count && !reads_msrs(&bin->slots[index])) {
    rimm_run_task(worker, &bin->slots[index], index == 0);
  }
  return index + 1 < bin->count;
}

void rimm_help(void *argument) {
  rimm_worker *worker = argument;
  while (run_next(worker)) {
    rimm_pause();
  }
  __atomic_fetch_sub(&bin->helping, 1, __ATOMIC_RELEASE);
}

static void hire_helpers(size_t wanted) {
  for (uint32_t cpu = 0; cpu < rimm_host.cpus && bin->hired < wanted; cpu++) {
    if (cpu == bin->shared.lead_cpu) {
      continue;
    }
    rimm_worker *worker = next_worker(cpu, rimm_now(&bin->workers[0]));
    __atomic_fetch_add(&bin->helping, 1, __ATOMIC_RELEASE);
    if (rimm_platform_start_helper(cpu, worker)) {
      bin->hired++;
    } else {
      __atomic_fetch_sub(&bin->helping, 1, __ATOMIC_RELAXED);
    }
  }
}

static void run_tasks(bool alone) {
  bin->next = 0;
  bin->hired = 0;
  rimm_worker *lead = next_worker(bin->shared.lead_cpu, bin->shared.entered_ns);
  bin->hired = 1;
  size_t left = bin->count;
  for (size_t i = 0; i < bin->count; i++) {
    if (reads_msrs(&bin->slots[i])) {
      rimm_run_task(lead, &bin->slots[i], i == 0);
      left--;
    }
  }
  bin->shared.sharers = alone || !left ? 1 : (uint32_t)rimm_min(left, rimm_host.workers);
  hire_helpers(bin->shared.sharers);
  while (run_next(lead)) {
    if (bin->hired > 1) {
      rimm_pause(); // lets a sibling thread, or an emulator's other CPU, have its turn
    }
  }
  // Bounded, as each helper is in SMM and bound by the deadline and its steps.
  while (__atomic_load_n(&bin->helping, __ATOMIC_ACQUIRE)) {
    rimm_pause();
  }
}

static size_t assemble(uint8_t *result) {
  uint64_t translate_ns = 0;
  uint64_t hash_ns = 0;
  for (uint32_t i = 0; i < bin->hired; i++) {
    translate_ns += bin->workers[i].translate_ns;
    hash_ns += bin->workers[i].hash_ns;
  }
  *(wire_result *)result = (wire_result){.translate_ns = rimm_short_ns(translate_ns),
                                         .hash_ns = rimm_short_ns(hash_ns),
                                         .task_count = (uint16_t)bin->count};
  uint8_t *out = result + sizeof(wire_result);
  for (size_t i = 0; i < bin->count; i++) {
    const rimm_slot *slot = &bin->slots[i];
    size_t records = slot->entry.records_length;
    size_t cursor = slot->entry.cursor_length;
    *(wire_entry *)out = slot->entry;
    out += sizeof(wire_entry);
    if (cursor) {
      rimm_copy(out, slot->output + records, cursor);
    }
    if (records) {
      rimm_copy(out + cursor, slot->output, records);
    }
    out += cursor + records;
  }
  return (size_t)(out - result);
}

size_t rimm_run_bin(rimm_bytes text, rimm_clock clock, uint8_t *result, size_t capacity) {
  if (!parse(text)) {
    return 0;
  }
  const wire_bin *head = (const wire_bin *)text.bytes;
  set_terms(head, clock, capacity);
  rimm_call_roll(&bin->shared, bin->slots, bin->count);
  run_tasks(head->options & WIRE_OPTION_ONE_CPU);
  uint64_t finished = rimm_platform_now_ns();
  size_t length = assemble(result);
  bin->last_assembly_ns = rimm_platform_now_ns() - finished;
  bin->last_bytes = length + bin->count * (CLOSING_BYTES_A_TASK - sizeof(wire_entry));
  bin->last_records = length - sizeof(wire_result) - bin->count * sizeof(wire_entry);
  return length;
}
