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
  RIMM_WALK_DESCENT,
  RIMM_WALK_KINDS,
};

static inline bool rimm_walk_is_linked(const rimm_walk *walk, size_t depth) {
  return walk->levels[depth].kind >= RIMM_WALK_LIST && walk->levels[depth].kind <= RIMM_WALK_RBTREE;
}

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

// Some bits of the word at an offset.
typedef struct {
  uint64_t offset, mask;
} rimm_walk_bits;

// The bits that `code` tests. None unless all it does is to load some from this level's element.
rimm_walk_bits rimm_walk_tested_bits(rimm_bytes code, size_t depth);

// Where a level's structure is, for the elements of the levels before it.
bool rimm_walk_head(rimm_walk *walk, size_t depth, uint64_t *head);

// Makes this level the innermost in use, and stands before its first element.
bool rimm_walk_enter(rimm_walk *walk, size_t depth);

// A move sets the frame's element, which stays 0 over a hole, or else marks the frame as ended.
bool rimm_walk_move_indexed(rimm_walk *walk, size_t depth);
bool rimm_walk_move_linked(rimm_walk *walk, size_t depth);
bool rimm_walk_move_descent(rimm_walk *walk);

// After an entry of an array that gave no element: passes over those that plainly give none either.
void rimm_walk_pass_vacancies(rimm_walk *walk, size_t depth);

// After the system has run: whether the frame's element is still in its place. If it is not, the
// frame is left where the next move misses nothing.
bool rimm_walk_recover_indexed(rimm_walk *walk, size_t depth);
bool rimm_walk_recover_linked(rimm_walk *walk, size_t depth);

// Before the system runs: notes the nodes ahead, in case this one goes.
void rimm_walk_look_ahead(rimm_walk *walk, size_t depth);

// Of a linked level's element, whatever the rest of its frame says.
bool rimm_walk_is_member(rimm_walk *walk, size_t depth);
uint32_t rimm_walk_stamp(rimm_walk *walk, size_t depth);
void rimm_walk_stand_at_element(rimm_walk *walk, size_t depth);

// The rest is for a walk that descends. Its first repeated level is entered with
// rimm_walk_begin_descent(), and below the root, it is left with rimm_walk_ascend().
bool rimm_walk_descent_is_sound(const rimm_walk *walk);
bool rimm_walk_is_first_repeated(const rimm_walk *walk, size_t depth);
bool rimm_walk_begin_descent(rimm_walk *walk);
bool rimm_walk_ascend(rimm_walk *walk);

// Before the system runs: notes the ancestors, and gives the root's level its own element back.
void rimm_walk_look_up(rimm_walk *walk);

// After it has run: whether the ancestors are the same. If they are not, the walk stands before the
// children of the nearest one that is.
bool rimm_walk_recover_descent(rimm_walk *walk);

#endif
