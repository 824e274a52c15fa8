// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Structures that map an index to an element. Each move looks its index up from the head, so no
// pointer is trusted from one Bin to the next, and a cycle cannot outlast a lookup.

#include "rimm_walk_parts.h"

// The layout's words. In both trees an entry above RESERVED whose low bits are NODE_TAG is a node.
enum { STRIDE, INDIRECT };
enum { TAG_MASK, NODE_TAG, RESERVED, SHIFT_AT, SLOTS_AT, SLOT_BITS };
enum {
  NODE_MASK = RESERVED + 1,
  TYPE_SHIFT,
  TYPE_MASK,
  LEAF_TYPE,
  RANGE_TYPE,
  GAP_RANGE_TYPE,
  PIVOTS_AT,
  RANGE_SLOTS_AT,
  RANGE_SLOTS,
  GAP_RANGE_SLOTS_AT,
  GAP_RANGE_SLOTS,
};

#define WORD sizeof(uint64_t)
#define MAX_DEPTH 32U
#define MAX_PIVOTS 31U
#define SLOTS_AT_ONCE 16U
#define LINES_AT_ONCE 32U
#define LINE 64U

// What a structure holds from an index up to `last`: one element, or with 0, none.
typedef struct {
  uint64_t element, slot, last;
} extent;

static bool is_node(const rimm_walk_level *level, uint64_t entry) {
  return (entry & rimm_walk_layout(level, TAG_MASK)) == rimm_walk_layout(level, NODE_TAG) &&
         entry > rimm_walk_layout(level, RESERVED);
}

// Tagged entries are numbers and the tree's own markers.
static uint64_t element_of(const rimm_walk_level *level, uint64_t entry) {
  return entry & rimm_walk_layout(level, TAG_MASK) ? 0 : entry;
}

static bool in_objects(rimm_walk *walk, const rimm_walk_level *level, uint64_t index, extent *out) {
  rimm_bytes code = rimm_walk_skip(level->start, index);
  rimm_walk_value value;
  if (code.length == 0) {
    return true;
  }
  if (!rimm_walk_evaluate(walk, &code, &value)) {
    return false;
  }
  *out = (extent){value.word, value.place, code.length == 0 ? UINT64_MAX : index};
  return true;
}

// `at.second` keeps the array's length here, until the system has run.
static bool in_array(rimm_walk *walk, const rimm_walk_level *level, rimm_walk_frame *frame,
                     uint64_t index, extent *out) {
  if (frame->at.second == 0) {
    rimm_bytes code = level->count;
    rimm_walk_value count;
    if (!rimm_walk_evaluate(walk, &code, &count)) {
      return false;
    }
    frame->at.second = count.word;
  }
  if (index >= frame->at.second) {
    return true;
  }
  uint64_t slot = frame->head + index * rimm_walk_layout(level, STRIDE);
  *out = (extent){slot, slot, index};
  return !rimm_walk_layout(level, INDIRECT) || rimm_walk_word(walk, slot, &out->element);
}

static bool in_xarray(rimm_walk *walk, const rimm_walk_level *level, uint64_t entry, uint64_t index,
                      extent *out) {
  const uint64_t bits = rimm_walk_layout(level, SLOT_BITS);
  if (bits == 0 || bits > 16) {
    return rimm_walk_fault(walk, RIMM_BAD_PARAMETERS, 0);
  }
  const uint64_t width = 1U << bits;
  // The shift falls with each node, which bounds the descent.
  for (uint64_t above = 64; is_node(level, entry);) {
    uint64_t node = entry - rimm_walk_layout(level, NODE_TAG);
    uint8_t shift;
    if (!rimm_walk_read(walk, node + rimm_walk_layout(level, SHIFT_AT), &shift, 1)) {
      return false;
    }
    if (above == 64 ? shift >= 64 : shift + bits != above) {
      return rimm_walk_fault(walk, RIMM_INCONSISTENT, node);
    }
    if (above == 64 && index >> shift >= width) {
      return true;
    }
    uint64_t offset = (index >> shift) & (width - 1);
    uint64_t slots[SLOTS_AT_ONCE];
    size_t count = rimm_min(SLOTS_AT_ONCE, width - offset);
    out->slot = node + rimm_walk_layout(level, SLOTS_AT) + offset * WORD;
    if (!rimm_walk_read(walk, out->slot, slots, count * WORD)) {
      return false;
    }
    const uint64_t span = (uint64_t)1 << shift;
    out->last = index | (span - 1);
    for (size_t i = 1; i < count && slots[i - 1] == 0 && slots[i] == 0; i++) {
      out->last = out->last > UINT64_MAX - span ? UINT64_MAX : out->last + span;
    }
    entry = slots[0];
    above = shift;
  }
  out->element = element_of(level, entry);
  return true;
}

static bool in_maple(rimm_walk *walk, const rimm_walk_level *level, uint64_t entry, uint64_t index,
                     extent *out) {
  for (size_t depth = 0; depth < MAX_DEPTH; depth++) {
    uint64_t node = entry & ~rimm_walk_layout(level, NODE_MASK);
    uint64_t type =
        (entry >> (rimm_walk_layout(level, TYPE_SHIFT) & 63)) & rimm_walk_layout(level, TYPE_MASK);
    bool leaf = type == rimm_walk_layout(level, LEAF_TYPE);
    bool gaps = type == rimm_walk_layout(level, GAP_RANGE_TYPE);
    if (!leaf && !gaps && type != rimm_walk_layout(level, RANGE_TYPE)) {
      break;
    }
    uint64_t count = rimm_walk_layout(level, gaps ? GAP_RANGE_SLOTS : RANGE_SLOTS) - 1;
    uint64_t pivots[MAX_PIVOTS];
    if (count > MAX_PIVOTS) {
      return rimm_walk_fault(walk, RIMM_BAD_PARAMETERS, 0);
    }
    if (!rimm_walk_read(walk, node + rimm_walk_layout(level, PIVOTS_AT), pivots, count * WORD)) {
      return false;
    }
    // A slot ends at its pivot. The last one in use may have none, and ends with its node.
    size_t i = 0;
    while (i < count && pivots[i] < index && (i == 0 || pivots[i] != 0)) {
      i++;
    }
    if (i < count && pivots[i] >= index) {
      out->last = rimm_min(out->last, pivots[i]);
    }
    out->slot = node + rimm_walk_layout(level, gaps ? GAP_RANGE_SLOTS_AT : RANGE_SLOTS_AT);
    out->slot += i * WORD;
    if (!rimm_walk_word(walk, out->slot, &entry)) {
      return false;
    }
    if (leaf) {
      out->element = element_of(level, entry);
      return true;
    }
  }
  return rimm_walk_fault(walk, RIMM_INCONSISTENT, out->slot);
}

static bool look_up(rimm_walk *walk, size_t depth, uint64_t index, extent *out) {
  const rimm_walk_level *level = &walk->levels[depth];
  const uint64_t head = walk->state.frames[depth].head;
  uint64_t root;
  *out = (extent){0, head, UINT64_MAX};
  if (level->kind == RIMM_WALK_OBJECTS) {
    return in_objects(walk, level, index, out);
  }
  if (level->kind == RIMM_WALK_ARRAY) {
    return in_array(walk, level, &walk->state.frames[depth], index, out);
  }
  if (!rimm_walk_word(walk, head, &root)) {
    return false;
  }
  if (!is_node(level, root)) {
    out->element = index == 0 ? element_of(level, root) : 0;
    return true;
  }
  return level->kind == RIMM_WALK_XARRAY ? in_xarray(walk, level, root, index, out)
                                         : in_maple(walk, level, root, index, out);
}

bool rimm_walk_move_indexed(rimm_walk *walk, size_t depth) {
  rimm_walk_frame *frame = &walk->state.frames[depth];
  extent found;
  // `at.first` counts moves here, to tell the index after the last from the first.
  if (frame->at.first++ != 0 && frame->resume == 0) {
    frame->ended = true;
    return true;
  }
  if (!look_up(walk, depth, frame->resume, &found)) {
    return false;
  }
  frame->element = found.element;
  frame->slot = found.slot;
  frame->index = frame->resume;
  frame->resume = found.last + 1;
  return true;
}

void rimm_walk_pass_vacancies(rimm_walk *walk, size_t depth) {
  const rimm_walk_level *level = &walk->levels[depth];
  rimm_walk_frame *frame = &walk->state.frames[depth];
  const uint64_t stride = rimm_walk_layout(level, STRIDE);
  const bool at_end = frame->resume == 0 || frame->resume >= frame->at.second;
  if (at_end || level->until.length != 0 || stride == 0) {
    return;
  }
  const rimm_walk_bits bits = rimm_walk_layout(level, INDIRECT)
                                  ? (rimm_walk_bits){0, UINT64_MAX}
                                  : rimm_walk_tested_bits(level->where, depth);
  if (bits.mask != 0) {
    const rimm_virtual first = rimm_va(frame->head + frame->resume * stride + bits.offset);
    const uint64_t most =
        rimm_min(frame->at.second - frame->resume, LINES_AT_ONCE * LINE / rimm_min(stride, LINE));
    const uint64_t passed = rimm_count_clear(walk->task, first, stride, most, bits.mask);
    frame->resume += passed;
    walk->state.moves += passed;
  }
}

bool rimm_walk_recover_indexed(rimm_walk *walk, size_t depth) {
  rimm_walk_frame *frame = &walk->state.frames[depth];
  extent found;
  frame->at.second = 0;
  // Whatever has taken the element's place came after the walk began, so the walk just goes on.
  return frame->element == 0 ||
         (look_up(walk, depth, frame->index, &found) && found.element == frame->element);
}
