// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// A level that repeats some of the levels before it. Each element that those give is visited, and
// then takes the place of the element that they started from, so that its children follow.
//
// No stack is kept. The way back is by each element's pointer to the one that holds it, and the
// walk goes down only where that pointer leads back to where it came from.

#include "rimm_walk_parts.h"

// The layout's words. The levels after TOP and before this one are repeated.
enum { TOP, WITH_ROOT };

#define MAX_GENERATIONS 256U

static size_t top_of(const rimm_walk *walk) {
  return (size_t)rimm_walk_layout(&walk->levels[walk->descent], TOP);
}

static uint64_t *element_at(rimm_walk *walk, size_t depth) {
  return &walk->state.frames[depth].element;
}

// It only has to tell apart what a running kernel changes. 0 is the digest of nothing.
static uint32_t mixed(uint32_t digest, uint64_t word) {
  return (uint32_t)((word + digest) * 0x9E3779B97F4A7C15U >> 32);
}

bool rimm_walk_descent_is_sound(const rimm_walk *walk) {
  if (top_of(walk) >= walk->descent - 1) {
    return false;
  }
  for (size_t depth = top_of(walk) + 1; depth < walk->descent; depth++) {
    if (walk->levels[depth].kind != RIMM_WALK_OBJECTS && !rimm_walk_is_linked(walk, depth)) {
      return false;
    }
  }
  return walk->state.generation <= MAX_GENERATIONS;
}

bool rimm_walk_is_first_repeated(const rimm_walk *walk, size_t depth) {
  return walk->descent != 0 && depth == top_of(walk) + 1;
}

// Gives the repeated levels the elements through which the walk came to the top one, and the top
// level that one's parent.
static bool climb(rimm_walk *walk) {
  rimm_bytes code = walk->levels[walk->descent].start;
  *element_at(walk, walk->descent - 1) = *element_at(walk, top_of(walk));
  for (size_t depth = walk->descent - 1; depth > top_of(walk); depth--) {
    rimm_walk_value holder;
    if (!rimm_walk_evaluate(walk, &code, &holder)) {
      return false;
    }
    if (holder.word == 0) {
      return rimm_walk_fault(walk, RIMM_INCONSISTENT, *element_at(walk, depth));
    }
    *element_at(walk, depth - 1) = holder.word;
  }
  return true;
}

static bool leads_back(rimm_walk *walk) {
  rimm_bytes code = walk->levels[walk->descent].start;
  for (size_t depth = walk->descent - 1; depth > top_of(walk); depth--) {
    rimm_walk_value holder;
    if (!rimm_walk_evaluate(walk, &code, &holder)) {
      return false;
    }
    if (holder.word != *element_at(walk, depth - 1)) {
      return rimm_walk_fault(walk, RIMM_INCONSISTENT, *element_at(walk, depth));
    }
  }
  return true;
}

// Leaves all that lies under the root. Always false.
static bool abandon(rimm_walk *walk) {
  walk->state.generation = 0;
  *element_at(walk, top_of(walk)) = walk->state.descent.root;
  walk->state.depth = (uint16_t)(top_of(walk) + 1);
  return false;
}

static bool enter_children(rimm_walk *walk, uint64_t parent, size_t generation) {
  walk->state.generation = (uint16_t)generation;
  *element_at(walk, top_of(walk)) = parent;
  return rimm_walk_enter(walk, top_of(walk) + 1);
}

bool rimm_walk_begin_descent(rimm_walk *walk) {
  const uint64_t root = *element_at(walk, top_of(walk));
  walk->state.descent = (rimm_walk_descent){.root = root};
  if (!rimm_walk_layout(&walk->levels[walk->descent], WITH_ROOT)) {
    return enter_children(walk, root, 0);
  }
  // The root comes through no repeated level, which is why those have ended.
  for (size_t depth = top_of(walk) + 1; depth < walk->descent; depth++) {
    walk->state.frames[depth] = (rimm_walk_frame){.ended = true};
  }
  *element_at(walk, walk->descent - 1) = root;
  return rimm_walk_enter(walk, walk->descent);
}

// A level's own search for cycles starts again whenever the walk comes back up to it. A branch
// that has moved may rightly come twice, so its generation counts too.
static bool goes_round(rimm_walk_descent *descent, uint64_t element, size_t generation) {
  uint32_t pair = mixed(mixed(descent->last, element), generation);
  bool again = (descent->visits != 0 && pair == descent->tortoise) ||
               (generation != 0 && element == descent->root);
  descent->last = mixed(0, element);
  descent->visits++;
  if ((descent->visits & (descent->visits - 1)) == 0) {
    descent->tortoise = pair;
  }
  return again;
}

bool rimm_walk_move_descent(rimm_walk *walk) {
  rimm_walk_descent *descent = &walk->state.descent;
  rimm_walk_frame *frame = &walk->state.frames[walk->descent];
  const uint64_t element = frame[-1].element;
  const size_t generation = frame[-1].ended ? 0 : walk->state.generation + 1U;
  // `at.first` counts moves here. The first visits the element, and the second goes down.
  if (frame->at.first++ == 0) {
    if (goes_round(descent, element, generation)) {
      rimm_walk_fault(walk, RIMM_INCONSISTENT, element);
      return abandon(walk);
    }
    frame->element = element;
    frame->slot = frame[-1].slot;
    frame->index = generation;
    return true;
  }
  if (generation > MAX_GENERATIONS) {
    return rimm_walk_fault(walk, RIMM_TOO_DEEP, element);
  }
  return (generation == 0 || leads_back(walk)) && enter_children(walk, element, generation);
}

bool rimm_walk_ascend(rimm_walk *walk) {
  if (!climb(walk)) {
    return abandon(walk);
  }
  for (size_t depth = top_of(walk) + 1; depth < walk->descent; depth++) {
    rimm_walk_frame *frame = &walk->state.frames[depth];
    *frame = (rimm_walk_frame){.element = frame->element, .at.first = 1};
    if (!rimm_walk_head(walk, depth, &frame->head)) {
      return abandon(walk);
    }
    if (rimm_walk_is_linked(walk, depth)) {
      rimm_walk_stand_at_element(walk, depth);
    }
  }
  walk->state.generation--;
  walk->state.depth = (uint16_t)walk->descent;
  return true;
}

// Climbs one generation, and gives a digest of what it passed. With `checking`, each of those
// elements must still be linked.
static bool pass(rimm_walk *walk, bool checking, uint32_t *digest) {
  *digest = 0;
  if (!climb(walk)) {
    return false;
  }
  for (size_t depth = top_of(walk) + 1; depth < walk->descent; depth++) {
    *digest = mixed(*digest, *element_at(walk, depth));
    if (rimm_walk_is_linked(walk, depth)) {
      *digest = mixed(*digest, rimm_walk_stamp(walk, depth));
      if (checking && !rimm_walk_is_member(walk, depth)) {
        return false;
      }
    }
  }
  return true;
}

// Climbs from `from` to the root, and notes the first few ancestors, each with a digest of its own
// way up. The frames are left as they were.
static bool trace(rimm_walk *walk, uint64_t from, size_t generations, bool checking,
                  rimm_walk_lineage *lineage) {
  uint64_t elements[RIMM_WALK_MAX_LEVELS] = {0};
  for (size_t depth = 0; depth < walk->descent; depth++) {
    elements[depth] = *element_at(walk, depth);
  }
  uint64_t *top = element_at(walk, top_of(walk));
  bool whole = true;
  *lineage = (rimm_walk_lineage){0};
  *top = from;
  for (size_t climbed = 0; whole && climbed < generations; climbed++) {
    uint32_t digest;
    if (climbed != 0 && climbed < RIMM_WALK_LINEAGE) {
      lineage->above[climbed - 1] = *top;
    }
    whole = pass(walk, checking, &digest);
    for (size_t i = 0; i <= climbed && i < RIMM_WALK_LINEAGE; i++) {
      lineage->digests[i] += digest;
    }
  }
  whole = whole && *top == walk->state.descent.root;
  for (size_t depth = 0; depth < walk->descent; depth++) {
    *element_at(walk, depth) = elements[depth];
  }
  return whole;
}

void rimm_walk_look_up(rimm_walk *walk) {
  rimm_walk_descent *descent = &walk->state.descent;
  descent->parent = *element_at(walk, top_of(walk));
  if (!trace(walk, descent->parent, walk->state.generation, false, &descent->lineage)) {
    rimm_excuse(walk->task);
  }
  *element_at(walk, top_of(walk)) = descent->root;
}

bool rimm_walk_recover_descent(rimm_walk *walk) {
  const rimm_walk_descent *descent = &walk->state.descent;
  uint64_t parent = descent->root;
  size_t generation = 0;
  for (size_t i = 0; i < RIMM_WALK_LINEAGE && i < walk->state.generation && generation == 0; i++) {
    const uint64_t ancestor = i == 0 ? descent->parent : descent->lineage.above[i - 1];
    rimm_walk_lineage now;
    if (trace(walk, ancestor, walk->state.generation - i, true, &now) &&
        now.digests[0] == descent->lineage.digests[i]) {
      parent = ancestor;
      generation = walk->state.generation - i;
    }
  }
  if (generation == walk->state.generation) {
    *element_at(walk, top_of(walk)) = parent;
    return true;
  }
  walk->state.setbacks++;
  if (!enter_children(walk, parent, generation)) {
    // With no head, the next move reports a gap.
    walk->state.frames[top_of(walk) + 1] = (rimm_walk_frame){0};
  }
  return false;
}
