// SPDX-License-Identifier: Apache-2.0
//
// Runs plaintext Bins on the real core, over the snapshots that the arguments name. A request is
// `machine u32 | stop_at u32 | length u32 | Bin`, and its reply `length u32 | hosted_calls |
// Result`. With RIMM_FUZZ defined this is also a libFuzzer target, unless the first argument is
// "serve".

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bin.h"
#include "hosted.h"
#include "machine.h"

#define MAX_MACHINES 256U

static struct {
  rimm_machine machine;
  hosted_cpu *cpus;
} machines[MAX_MACHINES];
static size_t machine_count;
static uint8_t result[WIRE_MAX_FRAME - 128];

static void load(const char *path) {
  rimm_machine *machine = &machines[machine_count].machine;
  *machine = (rimm_machine){.policy = rimm_built_policy, .workers = 1};
  machine->policy.reveals = UINT32_MAX;
  hosted_load_snapshot(path, machine);
  // The loader uses its table again for the next file.
  size_t size = machine->ram_count * sizeof *machine->ram;
  machine->ram = memcpy(hosted_allocate(size), machine->ram, size);
  machines[machine_count++].cpus = hosted_cpus;
}

static void start(int count, char **arguments) {
  for (int i = 1; i < count && machine_count < MAX_MACHINES; i++) {
    if (strstr(arguments[i], ".snapshot")) {
      load(arguments[i]);
    }
  }
  hosted_start(&machines[0].machine);
}

static size_t run_bin(size_t machine, const uint8_t *text, size_t length) {
  machine %= machine_count;
  rimm_host.ram = machines[machine].machine.ram;
  rimm_host.ram_count = machines[machine].machine.ram_count;
  rimm_host.leaves = machines[machine].machine.leaves;
  rimm_host.leaf_count = machines[machine].machine.leaf_count;
  hosted_cpus = machines[machine].cpus;
  rimm_clock clock = {.entered_ns = rimm_platform_now_ns()};
  return rimm_run_bin((rimm_bytes){text, length}, clock, result, sizeof result);
}

static _Noreturn void serve(void) {
  uint32_t request[3];
  while (fread(request, sizeof request, 1, stdin) == 1) {
    uint8_t *text = malloc(request[2]); // of the exact size, so that ASan sees a read past it
    if (!text || fread(text, request[2], 1, stdin) != 1) {
      break;
    }
    hosted_stop_at = request[1] ? request[1] : UINT64_MAX;
    uint32_t length = (uint32_t)run_bin(request[0], text, request[2]);
    free(text);
    (void)fwrite(&length, sizeof length, 1, stdout);
    (void)fwrite(&hosted_last_calls, sizeof hosted_last_calls, 1, stdout);
    (void)fwrite(result, length, 1, stdout);
    (void)fflush(stdout);
  }
  _Exit(0);
}

#ifndef RIMM_FUZZ

int main(int count, char **arguments) {
  start(count, arguments);
  serve();
}

#else

#define PATCHES 8U
#define RESUMPTIONS 4U

// Changes memory just before the core reads it, so that no mutation is spent on bytes that the
// primitive never sees.
typedef struct __attribute__((packed)) {
  uint8_t access;        // which read, counting from 1
  uint8_t last : 3;      // the last byte of `value` to use
  uint8_t replaces : 1;  // else it is XORed in
  uint8_t in_tables : 1; // whether it counts reads of page tables, or the others
  uint16_t offset;
  uint64_t value;
} patch;

// An input is this, then the Task's parameters, data and cursor.
typedef struct __attribute__((packed)) {
  uint8_t machine;
  uint8_t budget_us;
  patch patches[PATCHES];
  wire_task task;
} input_head;

static input_head input;
static size_t accesses[2];
static struct {
  uint8_t *place;
  size_t width;
  uint64_t old;
} undo[PATCHES];
static size_t undo_count;

rimm_status __real_rimm_access(rimm_physical address, uint64_t length, const uint8_t **bytes);
rimm_status __wrap_rimm_access(rimm_physical address, uint64_t length, const uint8_t **bytes) {
  rimm_status status = __real_rimm_access(address, length, bytes);
  bool in_tables = address.value >= RIMM_FUZZ_TABLES;
  accesses[in_tables]++;
  for (size_t i = 0; i < PATCHES && status == RIMM_OK && length != 0; i++) {
    patch change = input.patches[i];
    if (change.in_tables == in_tables && change.access == accesses[in_tables]) {
      size_t offset = change.offset % length;
      size_t width = rimm_min(1U + change.last, length - offset);
      uint8_t *place = (uint8_t *)*bytes + offset;
      uint64_t old = rimm_load(place, width);
      uint64_t value = change.replaces ? change.value : old ^ change.value;
      undo[undo_count].place = place;
      undo[undo_count].width = width;
      undo[undo_count++].old = old;
      memcpy(place, &value, width);
    }
  }
  return status;
}

// The core's own scratch has no red zone for ASan to watch.
void *__real_rimm_scratch(rimm_task *task);
void *__wrap_rimm_scratch(rimm_task *task) {
  static void *scratch;
  __real_rimm_scratch(task);
  if (!scratch) {
    scratch = memset(aligned_alloc(64, RIMM_SCRATCH_SIZE), 0xA5, RIMM_SCRATCH_SIZE);
  }
  return scratch;
}

static void require(bool holds, const char *otherwise) {
  if (!holds) {
    (void)fprintf(stderr, "ERROR: the primitive %s\n", otherwise);
    abort();
  }
}

static void check_answer(const wire_entry *entry) {
  require(entry->status != RIMM_PARTIAL || RIMM_FUZZ_RESUMES,
          "suspends, but its manifest does not set task.resume");
  const uint8_t *at = (const uint8_t *)(entry + 1) + entry->cursor_length;
  for (const uint8_t *end = at + entry->records_length; at < end;) {
    const wire_record *record = (const wire_record *)at;
    require(record->kind != WIRE_RECORD_FINDING || record->code < RIMM_FUZZ_FINDINGS,
            "gives a finding that its manifest lacks");
    at += sizeof *record + record->value_length + record->label_length;
  }
}

static const wire_entry *run_task(const uint8_t *body, const uint8_t *cursor) {
  wire_bin bin = {.budget_us = input.budget_us, .task_count = 1};
  size_t body_length = (size_t)input.task.parameters_length + input.task.data_length;
  size_t length = sizeof bin + sizeof input.task + body_length + input.task.cursor_length;
  uint8_t *text = malloc(length);
  memcpy(text, &bin, sizeof bin);
  memcpy(text + sizeof bin, &input.task, sizeof input.task);
  memcpy(text + sizeof bin + sizeof input.task, body, body_length);
  memcpy(text + length - input.task.cursor_length, cursor, input.task.cursor_length);
  run_bin(input.machine, text, length);
  free(text);
  return (const wire_entry *)(result + sizeof(wire_result));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  if (size < sizeof input || size > UINT16_MAX) {
    return -1;
  }
  memcpy(&input, bytes, sizeof input);
  size_t left = size - sizeof input;
  wire_task *task = &input.task;
  task->primitive = 0;
  task->flags &= WIRE_TASK_FLAG_DIFFERENCES_ONLY | WIRE_TASK_FLAG_MORE_RANGES;
  task->parameters_length = (uint16_t)rimm_min(task->parameters_length, left);
  left -= task->parameters_length;
  task->cursor_length = (uint16_t)rimm_min(task->cursor_length, left);
  task->data_length = (uint16_t)(left - task->cursor_length);

  accesses[0] = accesses[1] = 0;
  const uint8_t *cursor = bytes + size - task->cursor_length;
  for (size_t i = 0; i < RESUMPTIONS; i++) {
    const wire_entry *entry = run_task(bytes + sizeof input, cursor);
    check_answer(entry);
    if (entry->status != RIMM_PARTIAL) {
      break;
    }
    task->start += entry->done;
    task->length -= entry->done;
    task->cursor_length = entry->cursor_length;
    cursor = (const uint8_t *)(entry + 1);
  }
  while (undo_count != 0) {
    undo_count--;
    memcpy(undo[undo_count].place, &undo[undo_count].old, undo[undo_count].width);
  }
  return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

// Most mutations stay within one part of the input, as a shifted input is seldom a valid Task.
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed) {
  unsigned choice = rand_r(&seed) % 8;
  if (size <= sizeof input || choice == 0) {
    return LLVMFuzzerMutate(bytes, size, most);
  }
  // Earlier patches are likelier to meet a read.
  size_t index = rand_r(&seed) % (1 + rand_r(&seed) % PATCHES);
  size_t at = offsetof(input_head, patches) + index * sizeof(patch);
  size_t length = sizeof(patch);
  if (choice == 1) {
    at = offsetof(input_head, task);
    length = sizeof(wire_task);
  } else if (choice <= 3) {
    at = sizeof input;
    length = size - at;
  } else if (choice >= 5) {
    at += offsetof(patch, value);
    length = sizeof(uint64_t);
  }
  LLVMFuzzerMutate(bytes + at, length, length);
  return size;
}

// libFuzzer would take a snapshot for an input, so they follow `-ignore_remaining_args=1`.
int LLVMFuzzerInitialize(const int *count, char ***arguments) {
  start(*count, *arguments);
  if (strcmp((*arguments)[1], "serve") == 0) {
    serve();
  }
  return 0;
}

#endif
