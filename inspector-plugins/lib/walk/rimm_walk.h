// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Walks linked structures of the monitored system, and reads fields of their elements. Every
// offset, mask and tag comes from the Task.
//
//   rimm_walk walk;
//   rimm_walk_open(&walk, task, args->over);
//   while (rimm_walk_next(&walk, ROOM)) {
//     uint64_t size;
//     if (rimm_walk_field(&walk, args->size, &size)) { ... }
//   }
//   return rimm_walk_close(&walk);
//
// The system runs between Bins. An element that stays in its structure for the whole walk is
// visited at least once; one that comes or goes may be missed. (In a linked structure with no
// `stamp`, this fails if two neighbours at the cursor are freed, and linked in again side by side
// further on.) What cannot be read, a cycle and a walk past its limit each give a gap record, so
// the Check cannot be clean. A Task that leaves the loop early ends as RIMM_INCOMPLETE.

#ifndef RIMM_WALK_H
#define RIMM_WALK_H

#include "rimm_sdk.h"

#define RIMM_WALK_FORMAT 1U
#define RIMM_WALK_MAX_LEVELS 7U
#define RIMM_WALK_LAYOUT_WORDS 14U
#define RIMM_WALK_ROW 16U // one instruction of a field

// One level of nesting, as the Task describes it.
typedef struct {
  uint64_t kind;
  const uint8_t *layout; // RIMM_WALK_LAYOUT_WORDS words, whose meaning is the kind's
  rimm_bytes start, count, until, where, stamp;
} rimm_walk_level;

// Two nodes, of which the second followed the first. 0 stands for either end.
typedef struct {
  uint64_t first, second;
} rimm_walk_pair;

// Where the walk is within one level.
typedef struct {
  uint64_t head;
  uint64_t element; // 0 between elements
  uint64_t slot;    // where the pointer to it is
  uint64_t index;
  uint64_t resume;         // the next index; or, if not 0, the node to take next
  rimm_walk_pair at;       // the node before, and this one
  rimm_walk_pair ahead;    // the next two nodes, when the walk was suspended
  rimm_walk_pair anchor;   // a pair that outlived an earlier suspension
  rimm_walk_pair tortoise; // of Brent's cycle detection
  struct {
    uint32_t before, node, ahead, anchor;
  } stamps; // of the pairs' nodes, when the walk was suspended
  uint64_t ended;
} rimm_walk_frame;

#define RIMM_WALK_LINEAGE 3U

// The nearest ancestors of a walk that descends.
typedef struct {
  uint64_t above[RIMM_WALK_LINEAGE - 1]; // the grandparent, and its parent
  uint32_t digests[RIMM_WALK_LINEAGE];   // of the way to the root from the parent, and from those
} __attribute__((packed)) rimm_walk_lineage;

// Where a walk that descends is within its tree.
typedef struct {
  uint64_t root;
  uint64_t parent;                 // when the walk was suspended
  rimm_walk_lineage lineage;       // likewise
  uint32_t visits, last, tortoise; // of Brent's cycle detection
} rimm_walk_descent;

// The cursor.
typedef struct {
  uint64_t own[4];   // the caller's. Zeroed for each new element
  uint64_t kept[2];  // the caller's. Zeroed once
  uint64_t elements; // how many have been visited
  uint64_t moves;
  uint16_t setbacks;
  uint16_t generation; // how far the current parent is from the root
  uint16_t depth;      // how many frames are in use
  uint16_t held;
  rimm_walk_descent descent;
  rimm_walk_frame frames[RIMM_WALK_MAX_LEVELS];
} rimm_walk_state;

// About 1.8 KiB. Only `state.own`, `state.kept` and `state.elements` are for the caller.
typedef struct {
  rimm_task *task;
  rimm_status status;
  rimm_status fault;
  uint64_t fault_address;
  bool begun; // in this Task
  bool ended; // and the core has been told
  uint64_t limit;
  size_t level_count;
  size_t descent; // the level that descends, or 0
  rimm_walk_level levels[RIMM_WALK_MAX_LEVELS];
  rimm_walk_state state;
} rimm_walk;

typedef struct {
  uint64_t word;
  uint64_t place; // the address that was read last
  uint64_t text;  // if not 0, `word` is the address of text of at most so many bytes
} rimm_walk_value;

// Starts the walk that a `walk` parameter describes, or goes on from the Task's cursor.
void rimm_walk_open(rimm_walk *walk, rimm_task *task, rimm_table description);

// Moves to the next element, and sets aside `room` bytes for its records and room for one gap.
// False when the walk has ended or must stop. It calls rimm_should_stop() for you.
bool rimm_walk_next(rimm_walk *walk, size_t room);

// Makes rimm_walk_next() give this element again, with `state.own` as it is, in this Bin or a
// later one. If the element has gone by then, the walk moves on.
static inline void rimm_walk_hold(rimm_walk *walk) { walk->state.held = true; }

// Whether every element has been visited. The room of the last rimm_walk_next() is still free.
static inline bool rimm_walk_finished(const rimm_walk *walk) {
  return walk->status == RIMM_OK && walk->state.depth == 0;
}

// What the primitive returns. Suspends the Task if there is more to do.
rimm_status rimm_walk_close(rimm_walk *walk);

// The address of the innermost element.
static inline uint64_t rimm_walk_element(const rimm_walk *walk) {
  return walk->state.frames[walk->level_count - 1].element;
}

// The value of a `field` parameter for this element; for an array or a struct, its address. A
// path through a null pointer gives 0. False means that a gap was written: leave the element.
bool rimm_walk_field(rimm_walk *walk, rimm_table field, uint64_t *value);

// The same for a list of fields: takes the first off `fields`, whose `count` is 0 after the last.
bool rimm_walk_take(rimm_walk *walk, rimm_table *fields, rimm_walk_value *value);

// How many fields a list has.
uint64_t rimm_walk_count_fields(rimm_table fields);

// The fields as text, joined by spaces, with numbers in decimal. What cannot be read is "?".
rimm_bytes rimm_walk_label(rimm_walk *walk, rimm_table fields, char buffer[RIMM_MAX_LABEL]);

#endif
