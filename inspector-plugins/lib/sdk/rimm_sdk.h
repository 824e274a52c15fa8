// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Helpers that every primitive gets, and that the generated decoders use.

#ifndef RIMM_SDK_H
#define RIMM_SDK_H

#include "rimm_plugin.h"

// A parameter of any length: `count` whole rows, `length` bytes in all.
typedef struct {
  const uint8_t *bytes;
  size_t length;
  size_t count;
} rimm_table;

// Cuts a table of `length` bytes off the front of `data`. False if it is not whole rows of it.
static inline bool rimm_table_take(rimm_bytes *data, uint64_t length, size_t row,
                                   rimm_table *table) {
  if (length > data->length || length % row != 0) {
    return false;
  }
  *table = (rimm_table){data->bytes, length, length / row};
  if (length != 0) {
    *data = (rimm_bytes){data->bytes + length, data->length - length};
  }
  return true;
}

typedef struct {
  uint64_t start;
  uint64_t length;
} rimm_range;

// Row `index`, which must be below `count`, of a `ranges` parameter.
static inline rimm_range rimm_range_at(rimm_table ranges, size_t index) {
  rimm_range range;
  rimm_copy(&range, ranges.bytes + index * sizeof(range), sizeof(range));
  return range;
}

static inline bool rimm_range_contains(rimm_range range, uint64_t address) {
  return address >= range.start && address - range.start < range.length;
}

static inline bool rimm_ranges_contain(rimm_table ranges, uint64_t address) {
  for (size_t i = 0; i < ranges.count; i++) {
    if (rimm_range_contains(rimm_range_at(ranges, i), address)) {
      return true;
    }
  }
  return false;
}

static inline uint64_t rimm_min(uint64_t a, uint64_t b) { return a < b ? a : b; }

// What two ranges share. Its length is 0 if they share nothing.
static inline rimm_range rimm_overlap(rimm_range a, rimm_range b) {
  rimm_range later = a.start > b.start ? a : b;
  rimm_range earlier = a.start > b.start ? b : a;
  uint64_t lead = later.start - earlier.start;
  uint64_t length = lead < earlier.length ? rimm_min(earlier.length - lead, later.length) : 0;
  return (rimm_range){later.start, length};
}

// Whether `piece` starts in one of `ranges`. Shortens it to where that answer holds.
static inline bool rimm_ranges_split(rimm_table ranges, rimm_range *piece) {
  for (size_t i = 0; i < ranges.count; i++) {
    rimm_range shared = rimm_overlap(rimm_range_at(ranges, i), *piece);
    if (shared.length != 0 && shared.start == piece->start) {
      piece->length = shared.length;
      return true;
    }
    if (shared.length != 0) {
      piece->length = shared.start - piece->start;
    }
  }
  return false;
}

// The bytes of `text` before its first zero, or all `size` of them.
static inline rimm_bytes rimm_text(const void *text, size_t size) {
  rimm_bytes found = {text, 0};
  while (found.length < size && found.bytes[found.length] != 0) {
    found.length++;
  }
  return found;
}

// Fills `state` from the cursor, or leaves it as it is on a Task's first run. False if the cursor
// has another size. What it holds still needs checking, like a parameter.
static inline bool rimm_resume(const rimm_task *task, void *state, size_t size) {
  if (task->cursor.length == size) {
    rimm_copy(state, task->cursor.bytes, size);
  }
  return task->cursor.length == size || task->cursor.length == 0;
}

// A value record of one word, with no label.
static inline void rimm_emit_word(rimm_task *task, uint64_t key, rimm_reveal reveal,
                                  uint64_t word) {
  rimm_emit_value(task, key, reveal, RIMM_BYTES(word), RIMM_NO_BYTES);
}

#endif
