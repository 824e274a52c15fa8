// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// What the walk engine's files share. Primitives need none of it.

#ifndef RIMM_WALK_PARTS_H
#define RIMM_WALK_PARTS_H

#include "rimm_walk.h"

// In the order of KINDS in rimm_compiler/walks/model.py.
enum {
  RIMM_WALK_OBJECTS,
  RIMM_WALK_ARRAY,
  RIMM_WALK_XARRAY,
  RIMM_WALK_MAPLE,
  RIMM_WALK_LIST,
  RIMM_WALK_HLIST,
  RIMM_WALK_CHAIN,
  RIMM_WALK_RBTREE,
  RIMM_WALK_KINDS,
};

static inline uint64_t rimm_walk_layout(const rimm_walk_level *level, size_t word) {
  uint64_t value;
  rimm_copy(&value, level->layout + word * sizeof(value), sizeof(value));
  return value;
}

// Notes what went wrong, for whoever decides whether it is a gap. Always false.
static inline bool rimm_walk_fault(rimm_walk *walk, rimm_status why, uint64_t address) {
  walk->fault = why;
  walk->fault_address = address;
  if (why == RIMM_BAD_PARAMETERS) {
    walk->status = why;
  }
  return false;
}

static inline void rimm_walk_report(rimm_walk *walk) {
  if (walk->status == RIMM_OK) {
    rimm_emit_gap(walk->task, walk->fault, walk->fault_address, sizeof(uint64_t));
  }
}

// Here and below, false means a fault that has been noted and not yet reported.
static inline bool rimm_walk_read(rimm_walk *walk, uint64_t address, void *to, size_t length) {
  rimm_status status = rimm_try_read(walk->task, rimm_va(address), to, length);
  return status == RIMM_OK || rimm_walk_fault(walk, status, address);
}

static inline bool rimm_walk_word(rimm_walk *walk, uint64_t address, uint64_t *word) {
  return rimm_walk_read(walk, address, word, sizeof(*word));
}

// Evaluates the first field of `code`, and takes it off.
bool rimm_walk_evaluate(rimm_walk *walk, rimm_bytes *code, rimm_walk_value *value);

// `code` less its first `count` fields.
rimm_bytes rimm_walk_skip(rimm_bytes code, uint64_t count);

// A move sets the frame's element, which stays 0 over a hole, or else marks the frame as ended.
bool rimm_walk_move_indexed(rimm_walk *walk, size_t depth);
bool rimm_walk_move_linked(rimm_walk *walk, size_t depth);

// After the system has run: whether the frame's element is still in its place. If it is not, the
// frame is left where the next move misses nothing.
bool rimm_walk_recover_indexed(rimm_walk *walk, size_t depth);
bool rimm_walk_recover_linked(rimm_walk *walk, size_t depth);

// Before the system runs: notes the nodes ahead, in case this one goes.
void rimm_walk_look_ahead(rimm_walk *walk, size_t depth);

#endif
