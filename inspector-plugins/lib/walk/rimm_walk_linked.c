// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Structures in which each node leads to the next: lists, chains and binary trees.
//
// Lists are followed by their forward links alone. Writers keep those valid at every instant, for
// readers that take no lock, so a list in mid-update still reads as its old or its new self.

#include "rimm_walk_parts.h"

// The layout's words. LINK is the node's offset in its element; the next ones are within the node.
enum { LINK, NEXT, BACK, END_MASK };
enum { LEFT = NEXT, RIGHT = BACK, PARENT, PARENT_MASK };

#define MAX_TREE_DEPTH 128U
#define MAX_CHAIN_SEARCH 1024U
#define UNKNOWN 1U // no node lies there

typedef struct {
  rimm_walk *walk;
  const rimm_walk_level *level;
  rimm_walk_frame *frame;
  uint64_t head;
} structure;

static structure structure_at(rimm_walk *walk, size_t depth) {
  rimm_walk_frame *frame = &walk->state.frames[depth];
  return (structure){walk, &walk->levels[depth], frame, frame->head};
}

static bool follow(structure in, uint64_t node, size_t link, uint64_t *to) {
  return rimm_walk_word(in.walk, node + rimm_walk_layout(in.level, link), to);
}

static bool parent_of(structure in, uint64_t node, uint64_t *parent) {
  bool read = follow(in, node, PARENT, parent);
  *parent &= rimm_walk_layout(in.level, PARENT_MASK);
  return read;
}

static bool leftmost(structure in, uint64_t *node) {
  for (size_t depth = 0; depth < MAX_TREE_DEPTH; depth++) {
    uint64_t left;
    if (!follow(in, *node, LEFT, &left)) {
      return false;
    }
    if (left == 0) {
      return true;
    }
    *node = left;
  }
  return rimm_walk_fault(in.walk, RIMM_INCONSISTENT, *node);
}

// Climbs towards the root; with `to_successor`, only as far as the first turn to the right. A node
// that its parent disowns is in mid-rotation or gone.
static bool climb(structure in, uint64_t node, bool to_successor, uint64_t *parent) {
  for (size_t depth = 0; depth < MAX_TREE_DEPTH; depth++) {
    uint64_t left;
    uint64_t right;
    if (!parent_of(in, node, parent)) {
      return false;
    }
    if (*parent == 0) {
      return rimm_walk_word(in.walk, in.head, &left) &&
             (left == node || rimm_walk_fault(in.walk, RIMM_INCONSISTENT, node));
    }
    if (!follow(in, *parent, LEFT, &left) || !follow(in, *parent, RIGHT, &right)) {
      return false;
    }
    if ((left == node) == (right == node)) {
      break;
    }
    if (to_successor && left == node) {
      return true;
    }
    node = *parent;
  }
  return rimm_walk_fault(in.walk, RIMM_INCONSISTENT, node);
}

// Where the pointer to the node after `node` is.
static uint64_t slot_after(structure in, uint64_t node) {
  if (node == 0 && in.level->kind != RIMM_WALK_LIST) {
    return in.head;
  }
  size_t link = in.level->kind == RIMM_WALK_RBTREE ? RIGHT : NEXT;
  return (node == 0 ? in.head : node) + rimm_walk_layout(in.level, link);
}

// The node after `node`, where 0 is before the first and after the last.
static bool successor(structure in, uint64_t node, uint64_t *next) {
  uint64_t slot = slot_after(in, node);
  if (!rimm_walk_word(in.walk, slot, next)) {
    return false;
  }
  if (in.level->kind == RIMM_WALK_RBTREE) {
    return *next != 0 ? leftmost(in, next) : node == 0 || climb(in, node, true, next);
  }
  if (in.level->kind == RIMM_WALK_LIST && *next == 0) {
    return rimm_walk_fault(in.walk, RIMM_INCONSISTENT, slot);
  }
  if (in.level->kind == RIMM_WALK_LIST ? *next == in.head
                                       : (*next & rimm_walk_layout(in.level, END_MASK)) != 0) {
    *next = 0;
  }
  return true;
}

static bool is_member(structure in, uint64_t node) {
  uint64_t other = 0;
  switch (in.level->kind) {
  case RIMM_WALK_RBTREE:
    return climb(in, node, false, &other);
  case RIMM_WALK_LIST:
    return follow(in, node, BACK, &other) && follow(in, other, NEXT, &other) && other == node;
  case RIMM_WALK_HLIST:
    return follow(in, node, BACK, &other) && rimm_walk_word(in.walk, other, &other) &&
           other == node;
  default:
    // With no link back, only a search can tell. Further down, the pair must speak for itself.
    for (size_t i = 0; i < MAX_CHAIN_SEARCH && other != node; i++) {
      if (!successor(in, other, &other) || other == 0) {
        return false;
      }
    }
    return true;
  }
}

// What tells a node from the one that had its memory before. 0 if the walk has nothing that does.
static uint32_t stamp_of(structure in, uint64_t node) {
  rimm_bytes code = in.level->stamp;
  if (code.length == 0 || node <= UNKNOWN) {
    return 0;
  }
  rimm_walk_value value;
  uint64_t element = in.frame->element;
  in.frame->element = node - rimm_walk_layout(in.level, LINK);
  if (!rimm_walk_evaluate(in.walk, &code, &value)) {
    rimm_excuse(in.walk->task);
  }
  in.frame->element = element;
  return (uint32_t)(value.word ^ value.word >> 32);
}

// Being linked proves little, as a node may have been freed and linked in again elsewhere.
static bool is_intact(structure in, rimm_walk_pair pair, uint32_t stamp) {
  uint64_t next;
  return pair.first != UNKNOWN && (pair.first == 0 || is_member(in, pair.first)) &&
         successor(in, pair.first, &next) && next == pair.second &&
         stamp_of(in, pair.first) == stamp;
}

bool rimm_walk_move_linked(rimm_walk *walk, size_t depth) {
  structure in = structure_at(walk, depth);
  rimm_walk_frame *frame = in.frame;
  rimm_walk_pair to = {frame->at.second, frame->resume};
  if (frame->resume != 0) {
    to.first = UNKNOWN;
    frame->resume = 0;
  } else if (!successor(in, to.first, &to.second)) {
    return false;
  }
  if (to.second == 0) {
    frame->ended = true;
    return true;
  }
  frame->index += frame->at.second != 0;
  if (to.first == frame->tortoise.first && to.second == frame->tortoise.second) {
    return rimm_walk_fault(walk, RIMM_INCONSISTENT, to.second);
  }
  if ((frame->index & (frame->index - 1)) == 0) {
    frame->tortoise = to;
  }
  frame->at = to;
  frame->slot = to.first == UNKNOWN ? 0 : slot_after(in, to.first);
  frame->element = to.second - rimm_walk_layout(in.level, LINK);
  return frame->element != 0 || rimm_walk_fault(walk, RIMM_INCONSISTENT, to.second);
}

void rimm_walk_look_ahead(rimm_walk *walk, size_t depth) {
  structure in = structure_at(walk, depth);
  rimm_walk_frame *frame = in.frame;
  rimm_walk_pair *ahead = &frame->ahead;
  if (frame->resume != 0) {
    return;
  }
  if (!successor(in, frame->at.second, &ahead->first)) {
    *ahead = (rimm_walk_pair){UNKNOWN, UNKNOWN};
    rimm_excuse(walk->task);
  } else if (ahead->first != 0 && !successor(in, ahead->first, &ahead->second)) {
    ahead->second = UNKNOWN;
    rimm_excuse(walk->task);
  }
  frame->stamps.before = stamp_of(in, frame->at.first);
  frame->stamps.node = stamp_of(in, frame->at.second);
  frame->stamps.ahead = stamp_of(in, ahead->first);
}

static uint64_t node_of(structure in) {
  return in.frame->element + rimm_walk_layout(in.level, LINK);
}

// A node that has left its list may have been linked to itself.
bool rimm_walk_is_member(rimm_walk *walk, size_t depth) {
  structure in = structure_at(walk, depth);
  uint64_t next;
  return rimm_walk_head(walk, depth, &in.head) && is_member(in, node_of(in)) &&
         successor(in, node_of(in), &next) && next != node_of(in);
}

uint32_t rimm_walk_stamp(rimm_walk *walk, size_t depth) {
  structure in = structure_at(walk, depth);
  return stamp_of(in, node_of(in));
}

void rimm_walk_stand_at_element(rimm_walk *walk, size_t depth) {
  structure in = structure_at(walk, depth);
  in.frame->at = (rimm_walk_pair){UNKNOWN, node_of(in)};
}

static bool stays(structure in) {
  rimm_walk_frame *frame = in.frame;
  rimm_walk_pair onward = {frame->at.second, frame->ahead.first};
  if (is_intact(in, frame->at, frame->stamps.before)) {
    frame->anchor = frame->at;
    frame->stamps.anchor = frame->stamps.before;
    return stamp_of(in, frame->at.second) == frame->stamps.node;
  }
  frame->at.first = UNKNOWN;
  if (!is_intact(in, onward, frame->stamps.node)) {
    return false;
  }
  frame->anchor = onward;
  frame->stamps.anchor = frame->stamps.node;
  return true;
}

bool rimm_walk_recover_linked(rimm_walk *walk, size_t depth) {
  structure in = structure_at(walk, depth);
  rimm_walk_frame *frame = in.frame;
  if (frame->resume == 0 && (frame->at.second == 0 || stays(in))) {
    return true;
  }
  frame->resume = 0;
  // Only its neighbours may have changed. Then what is left of the element must not be passed by.
  bool unfinished = frame->element != 0 && (depth + 1 < walk->state.depth || walk->state.held) &&
                    rimm_walk_is_member(walk, depth) &&
                    rimm_walk_stamp(walk, depth) == frame->stamps.node;
  if (frame->ahead.first == 0) {
    frame->ended = !unfinished;
    return unfinished;
  }
  if (!unfinished && is_intact(in, frame->ahead, frame->stamps.ahead)) {
    frame->resume = frame->ahead.first;
  } else {
    walk->state.setbacks++;
    bool anchored = is_intact(in, frame->anchor, frame->stamps.anchor);
    frame->at = (rimm_walk_pair){UNKNOWN, anchored ? frame->anchor.first : 0};
    frame->tortoise = (rimm_walk_pair){0, 0};
  }
  return false;
}
