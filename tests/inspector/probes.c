// SPDX-License-Identifier: Apache-2.0
//
// Primitives that expose the plugin API to tests, some of them misusing it. Arguments are the words
// of the data table.

#include "rimm_plugin.h"

#define ARGUMENT(n) rimm_data_word(task, n)

static void tell(rimm_task *task, const void *bytes, size_t length) {
  rimm_emit_value(task, 0, RIMM_REVEAL_POINTERS, (rimm_bytes){bytes, length}, RIMM_NO_BYTES);
}

static rimm_status virtual_span(rimm_task *task) { return rimm_digest_span(task, RIMM_VIRTUAL); }
static rimm_status physical_span(rimm_task *task) { return rimm_digest_span(task, RIMM_PHYSICAL); }

// The argument is 0 for the Task's root, 1 for the live one, or else a table's address.
static rimm_status translate(rimm_task *task) {
  rimm_mapping found;
  rimm_virtual at = rimm_va(task->start);
  uint64_t root = ARGUMENT(0);
  rimm_status status = root < RIMM_PAGE_SIZE
                           ? rimm_translate(task, (rimm_root)root, at, &found)
                           : rimm_translate_under(task, rimm_pa(root), at, &found);
  uint64_t words[] = {status,          found.physical.value, found.page_size,
                      found.remaining, found.permissions,    found.entry_address.value};
  tell(task, words, sizeof words);
  return RIMM_OK;
}

static rimm_status read_span(rimm_task *task) {
  uint8_t *bytes = rimm_scratch(task);
  if (ARGUMENT(0) == RIMM_PHYSICAL) {
    rimm_read_physical(task, rimm_pa(task->start), bytes, task->length);
  } else {
    rimm_read(task, rimm_va(task->start), bytes, task->length);
  }
  tell(task, bytes, task->length);
  return RIMM_OK;
}

// Then: 0 says nothing, 1 excuses the refusal, 2 writes a gap.
static rimm_status try_read(rimm_task *task) {
  uint64_t word = 1;
  rimm_status status = rimm_try_read_physical(task, rimm_pa(task->start), &word, sizeof word);
  tell(task, &word, sizeof word);
  if (ARGUMENT(0) == 1) {
    rimm_excuse(task);
  } else if (ARGUMENT(0) == 2) {
    rimm_emit_gap(task, status, task->start, sizeof word);
  }
  return RIMM_OK;
}

// The arguments are the stride, the most and the mask. The count goes out as the record's key.
static rimm_status count_clear(rimm_task *task) {
  uint64_t count =
      rimm_count_clear(task, rimm_va(task->start), ARGUMENT(0), ARGUMENT(1), ARGUMENT(2));
  rimm_owe(task, 0);
  rimm_emit_value(task, count, RIMM_REVEAL_NOTHING, RIMM_NO_BYTES, RIMM_NO_BYTES);
  return RIMM_OK;
}

// Each word is the length of a prefix of the parameters.
static rimm_status buffers(rimm_task *task) {
  rimm_bytes parts[RIMM_MAX_BATCH + 1];
  rimm_digest digests[RIMM_MAX_BATCH + 1];
  size_t count = task->data.length / sizeof(uint64_t);
  rimm_owe(task, 0);
  for (size_t i = 0; i < count; i++) {
    parts[i] = (rimm_bytes){task->parameters.bytes, ARGUMENT(i)};
  }
  rimm_digest_buffers(task, parts, digests, count);
  rimm_emit_digests(task, 0, digests, count);
  return RIMM_OK;
}

static rimm_status cpu_register(rimm_task *task) {
  uint64_t value = rimm_register(task, (rimm_register_id)ARGUMENT(0));
  tell(task, &value, sizeof value);
  return RIMM_OK;
}

static rimm_status msr(rimm_task *task) {
  uint64_t value = rimm_msr(task, (uint32_t)ARGUMENT(0));
  tell(task, &value, sizeof value);
  return RIMM_OK;
}

// Arguments: whether it is a finding, what it reveals, and the value's length.
static rimm_status reveal(rimm_task *task) {
  rimm_bytes value = {rimm_scratch(task), ARGUMENT(2)};
  rimm_owe(task, 0);
  if (ARGUMENT(0)) {
    rimm_emit_finding(task, 7, task->start, (rimm_reveal)ARGUMENT(1), value, task->parameters);
  } else {
    rimm_emit_value(task, task->start, (rimm_reveal)ARGUMENT(1), value, task->parameters);
  }
  return RIMM_OK;
}

// Tells the numbers below its argument, and resumes where it stopped.
static rimm_status count_up(rimm_task *task) {
  uint64_t n = rimm_load(task->cursor.bytes, task->cursor.length);
  for (rimm_owe(task, ARGUMENT(0) - n); n < ARGUMENT(0); n++) {
    if (rimm_should_stop(task, RIMM_RECORD_SIZE + sizeof n)) {
      return rimm_suspend(task, 0, &n, sizeof n);
    }
    tell(task, &n, sizeof n);
    rimm_settle(task, 1);
  }
  return RIMM_OK;
}

static rimm_status misbehave(rimm_task *task) {
  uint8_t *scratch = rimm_scratch(task);
  rimm_granule empty = {0};
  for (uint64_t how = ARGUMENT(0);;) {
    switch (how) {
    case 0:
      rimm_should_stop(task, 0);
      break;
    case 1:
      rimm_try_read(task, rimm_va(0), scratch, 1);
      break;
    case 2:
      rimm_elapsed_ns(task);
      break;
    case 3:
      tell(task, scratch, RIMM_MAX_VALUE);
      break;
    case 4:
      rimm_read_physical(task, rimm_pa(task->start), scratch, RIMM_SCRATCH_SIZE);
      break;
    case 5:
      return rimm_suspend(task, 0, scratch, RIMM_MAX_CURSOR + 1);
    case 6:
      return rimm_suspend(task, task->length + 1, NULL, 0);
    case 7:
      return rimm_should_stop(task, 1U << 20) ? RIMM_PARTIAL : RIMM_OK;
    case 8:
      rimm_digest_granules(task, RIMM_PHYSICAL, &empty, 1);
      break;
    case 9:
      return RIMM_NOT_RUN;
    default:
      return (rimm_status)ARGUMENT(1);
    }
  }
}

// Makes the calls that its arguments list, in threes: which, and two numbers.
static rimm_status script(rimm_task *task) {
  for (size_t at = 0; at < task->data.length / sizeof(uint64_t); at += 3) {
    uint64_t first = ARGUMENT(at + 1);
    uint64_t second = ARGUMENT(at + 2);
    switch (ARGUMENT(at)) {
    case 0:
      rimm_should_stop(task, 0);
      break;
    case 1:
      rimm_read_physical(task, rimm_pa(first), rimm_scratch(task), second);
      break;
    case 2:
      rimm_emit_gap(task, RIMM_UNMAPPED, first, second);
      break;
    case 3:
      rimm_pass_over(task, first, second);
      break;
    case 4:
      rimm_owe(task, first);
      break;
    case 5:
      rimm_settle(task, first);
      break;
    case 6:
      rimm_note_walk(task, (rimm_walk_event)first);
      break;
    case 7:
      rimm_emit_value(task, 0, RIMM_REVEAL_NOTHING, RIMM_NO_BYTES, RIMM_NO_BYTES);
      break;
    default:
      return rimm_suspend(task, first, NULL, 0);
    }
  }
  return RIMM_OK;
}

#define DECLARED (RIMM_REVEAL_POINTERS | RIMM_REVEAL_LABELS)

const rimm_primitive rimm_primitives[] = {
    {.name = "virtual", .run = virtual_span},
    {.name = "physical", .run = physical_span},
    {.name = "translate", .run = translate, .reveals = DECLARED},
    {.name = "read", .run = read_span, .reveals = DECLARED},
    {.name = "try_read", .run = try_read, .reveals = DECLARED},
    {.name = "count_clear", .run = count_clear},
    {.name = "buffers", .run = buffers},
    {.name = "register", .run = cpu_register, .reveals = DECLARED},
    {.name = "msr", .run = msr, .reveals = DECLARED, .flags = RIMM_READS_MSRS},
    {.name = "undeclared_msr", .run = msr, .reveals = DECLARED},
    {.name = "reveal", .run = reveal, .reveals = DECLARED | RIMM_REVEAL_BULK},
    {.name = "count", .run = count_up, .reveals = DECLARED},
    {.name = "misbehave", .run = misbehave, .reveals = DECLARED},
    {.name = "script", .run = script},
    {.name = "split_script", .run = script, .flags = RIMM_SPLITS},
};
const size_t rimm_primitive_count = sizeof rimm_primitives / sizeof *rimm_primitives;
