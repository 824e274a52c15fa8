// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Nesting, filters and the cursor. Each turn of the loop is one bounded move in one level.

#include "rimm_walk_parts.h"

#define WORD sizeof(uint64_t)
#define GAP_ROOM (RIMM_RECORD_SIZE + WORD)
// How often a walk may lose its place and go back before it gives up. A long one may more often.
#define MAX_SETBACKS 256U
#define MOVES_A_SETBACK 64U
// A turn that comes to no element is quicker than a look at the clock.
#define TURNS_A_UNIT 16U

_Static_assert(sizeof(rimm_walk_state) <= RIMM_MAX_CURSOR, "the state must fit in a cursor");

static bool cut(rimm_bytes *from, uint64_t length, rimm_bytes *part) {
  if (length > from->length) {
    return false;
  }
  *part = (rimm_bytes){from->bytes, length};
  *from = (rimm_bytes){from->bytes + length, from->length - length};
  return true;
}

static bool cut_word(rimm_bytes *from, uint64_t *word) {
  rimm_bytes part;
  if (!cut(from, WORD, &part)) {
    return false;
  }
  *word = rimm_load(part.bytes, WORD);
  return true;
}

static bool cut_code(rimm_bytes *from, rimm_bytes *code) {
  uint64_t length;
  return cut_word(from, &length) && length % RIMM_WALK_ROW == 0 && cut(from, length, code);
}

static bool parse(rimm_walk *walk, rimm_bytes rest) {
  uint64_t format;
  if (!cut_word(&rest, &format) || format != RIMM_WALK_FORMAT || !cut_word(&rest, &walk->limit)) {
    return false;
  }
  while (rest.length != 0 && walk->level_count < RIMM_WALK_MAX_LEVELS) {
    rimm_walk_level *level = &walk->levels[walk->level_count++];
    rimm_bytes layout;
    if (!cut_word(&rest, &level->kind) || level->kind >= RIMM_WALK_KINDS ||
        !cut(&rest, RIMM_WALK_LAYOUT_WORDS * WORD, &layout) || !cut_code(&rest, &level->start) ||
        !cut_code(&rest, &level->count) || !cut_code(&rest, &level->until) ||
        !cut_code(&rest, &level->where) || !cut_code(&rest, &level->stamp)) {
      return false;
    }
    level->layout = layout.bytes;
    if (level->kind == RIMM_WALK_DESCENT) {
      if (walk->descent != 0 || walk->level_count == 1) {
        return false;
      }
      walk->descent = walk->level_count - 1;
    }
  }
  return rest.length == 0 && walk->level_count != 0;
}

static size_t cursor_size(size_t depth) {
  return offsetof(rimm_walk_state, frames) + depth * sizeof(rimm_walk_frame);
}

// The value of `code`, or `absent` if there is none.
static bool value_or(rimm_walk *walk, rimm_bytes code, uint64_t absent, uint64_t *word) {
  rimm_walk_value value = {.word = absent};
  bool read = code.length == 0 || rimm_walk_evaluate(walk, &code, &value);
  *word = value.word;
  return read;
}

bool rimm_walk_head(rimm_walk *walk, size_t depth, uint64_t *head) {
  const rimm_walk_level *level = &walk->levels[depth];
  bool headless = level->kind == RIMM_WALK_OBJECTS || level->kind == RIMM_WALK_DESCENT;
  return value_or(walk, headless ? RIMM_NO_BYTES : level->start, 1, head);
}

// A null head is an empty structure inside an element, but no place for a walk to start.
bool rimm_walk_enter(rimm_walk *walk, size_t depth) {
  rimm_walk_frame *frame = &walk->state.frames[depth];
  rimm_fill(frame, 0, sizeof(*frame));
  walk->state.depth = (uint16_t)(depth + 1);
  bool read = rimm_walk_head(walk, depth, &frame->head);
  frame->ended = frame->head == 0 || !read;
  return read && (depth != 0 || frame->head != 0 || rimm_walk_fault(walk, RIMM_UNMAPPED, 0));
}

// Checks the cursor's pointers from the outside in, and drops all that lies within a stale one.
static void recover(rimm_walk *walk) {
  rimm_walk_state *state = &walk->state;
  const uint16_t setbacks = state->setbacks;
  for (size_t depth = 0; depth < state->depth; depth++) {
    rimm_walk_frame *frame = &state->frames[depth];
    uint64_t head;
    if (rimm_walk_is_first_repeated(walk, depth) && !rimm_walk_recover_descent(walk)) {
      state->held = false;
      break;
    }
    if (frame->ended || walk->levels[depth].kind == RIMM_WALK_DESCENT) {
      continue;
    }
    if (rimm_walk_head(walk, depth, &head) && head != frame->head) {
      state->setbacks++;
      *frame = (rimm_walk_frame){.head = head, .ended = head == 0};
    } else if (rimm_walk_is_linked(walk, depth) ? rimm_walk_recover_linked(walk, depth)
                                                : rimm_walk_recover_indexed(walk, depth)) {
      continue;
    }
    frame->element = 0;
    state->depth = (uint16_t)(depth + 1);
    state->held = false;
  }
  if (state->setbacks != setbacks) {
    state->descent.visits = 0; // what comes twice now is no cycle
  }
  // Only stale pointers were followed. The moves to come will meet any fault that lasts.
  rimm_excuse(walk->task);
}

void rimm_walk_open(rimm_walk *walk, rimm_task *task, rimm_table description) {
  rimm_fill(walk, 0, sizeof(*walk));
  walk->task = task;
  rimm_note_walk(task, RIMM_WALK_OPENED);
  rimm_walk_state *state = &walk->state;
  if (!parse(walk, (rimm_bytes){description.bytes, description.length}) ||
      task->cursor.length > sizeof(*state)) {
    walk->status = RIMM_BAD_PARAMETERS;
  } else if (task->cursor.length != 0) {
    rimm_copy(state, task->cursor.bytes, task->cursor.length);
    if (state->depth > walk->level_count || task->cursor.length != cursor_size(state->depth)) {
      walk->status = RIMM_BAD_PARAMETERS;
    }
  }
  if (walk->status == RIMM_OK && walk->descent != 0 && !rimm_walk_descent_is_sound(walk)) {
    walk->status = RIMM_BAD_PARAMETERS;
  }
  if (walk->status == RIMM_OK && task->cursor.length != 0) {
    recover(walk);
  }
}

// Leaves the innermost level, which has ended.
static void leave(rimm_walk *walk) {
  rimm_walk_state *state = &walk->state;
  if (state->generation == 0 || !rimm_walk_is_first_repeated(walk, state->depth - 1U)) {
    state->depth--;
  } else if (!rimm_walk_ascend(walk)) {
    rimm_walk_report(walk);
  }
}

// Whether the move arrived at an element that passes the level's filters.
static bool move(rimm_walk *walk, size_t depth) {
  const rimm_walk_level *level = &walk->levels[depth];
  rimm_walk_frame *frame = &walk->state.frames[depth];
  uint64_t last = 0;
  uint64_t wanted = 0;
  frame->element = 0;
  bool moved = level->kind == RIMM_WALK_DESCENT   ? rimm_walk_move_descent(walk)
               : rimm_walk_is_linked(walk, depth) ? rimm_walk_move_linked(walk, depth)
                                                  : rimm_walk_move_indexed(walk, depth);
  if (!moved || (frame->element != 0 && !value_or(walk, level->until, 0, &last))) {
    rimm_walk_report(walk);
    last = 1;
  }
  if (last) {
    frame->ended = true;
  } else if (frame->element != 0 && !value_or(walk, level->where, 1, &wanted)) {
    rimm_walk_report(walk);
    wanted = 0;
  } else if (!wanted && !frame->ended && level->kind == RIMM_WALK_ARRAY) {
    rimm_walk_pass_vacancies(walk, depth);
  }
  return wanted != 0;
}

static bool within_limits(rimm_walk *walk) {
  rimm_walk_state *state = &walk->state;
  if (state->moves > walk->limit) {
    return rimm_walk_fault(walk, RIMM_STEP_LIMIT, state->frames[state->depth - 1].head);
  }
  return state->setbacks <= MAX_SETBACKS + state->moves / MOVES_A_SETBACK ||
         rimm_walk_fault(walk, RIMM_INCONSISTENT, state->frames[state->depth - 1].head);
}

// Begins a unit of work if the `turns` of the last are used up, or a gap may have taken its room.
static bool may_turn(rimm_walk *walk, size_t room, size_t *turns) {
  if (*turns != 0 && walk->fault == RIMM_OK) {
    --*turns;
    return true;
  }
  walk->fault = RIMM_OK;
  // A Task's first unit runs whatever the deadline, so it is the shortest.
  *turns = walk->begun ? TURNS_A_UNIT - 1 : 0;
  walk->begun = true;
  return !rimm_should_stop(walk->task, room + GAP_ROOM);
}

bool rimm_walk_next(rimm_walk *walk, size_t room) {
  rimm_walk_state *state = &walk->state;
  size_t turns = 0;
  while (walk->status == RIMM_OK && (state->depth != 0 || state->moves == 0)) {
    if (!may_turn(walk, room, &turns)) {
      walk->status = RIMM_PARTIAL;
      break;
    }
    if (state->held) {
      state->held = false;
      return true;
    }
    state->moves++;
    size_t depth = state->depth; // the level to enter, if the turn gets that far
    if (depth != 0) {
      if (!within_limits(walk)) {
        rimm_walk_report(walk);
        state->depth = 0;
        break;
      }
      if (state->frames[depth - 1].ended) {
        leave(walk);
        continue;
      }
      if (!move(walk, depth - 1)) {
        continue;
      }
    }
    if (depth == walk->level_count) {
      rimm_fill(state->own, 0, sizeof(state->own));
      state->elements++;
      rimm_note_walk(walk->task, RIMM_WALK_ADVANCED);
      return true;
    }
    if (rimm_walk_is_first_repeated(walk, depth) ? !rimm_walk_begin_descent(walk)
                                                 : !rimm_walk_enter(walk, depth)) {
      rimm_walk_report(walk);
    }
  }
  if (walk->status == RIMM_OK && !walk->ended) {
    walk->ended = true;
    rimm_note_walk(walk->task, RIMM_WALK_ENDED);
  }
  return false;
}

rimm_status rimm_walk_close(rimm_walk *walk) {
  if (walk->status != RIMM_PARTIAL) {
    return walk->status;
  }
  for (size_t depth = walk->state.depth; depth-- > 0;) {
    if (rimm_walk_is_linked(walk, depth) && !walk->state.frames[depth].ended) {
      rimm_walk_look_ahead(walk, depth);
    }
    if (rimm_walk_is_first_repeated(walk, depth)) {
      rimm_walk_look_up(walk);
    }
  }
  return rimm_suspend(walk->task, 0, &walk->state, cursor_size(walk->state.depth));
}
