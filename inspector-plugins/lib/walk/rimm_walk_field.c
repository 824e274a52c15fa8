// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// A field is a program for a small stack machine. Its jumps go forward only, so it ends.

#include "rimm_walk_parts.h"

#define STACK_WORDS 16U

// In the order of OPERATIONS in rimm_compiler/walks/encoding.py.
enum {
  // These push.
  CONSTANT,
  ELEMENT,
  INDEX,
  SLOT,
  // These take one word.
  END,
  SKIP_IF_ZERO,
  OFFSET,
  LOAD,
  // These take two.
  ADD,
  SUB,
  MUL,
  DIV,
  AND,
  OR,
  XOR,
  SHL,
  SHR,
  EQ,
  LT,
  // This takes one.
  LOAD_TEXT,
  OPERATIONS,
};

typedef struct {
  uint32_t operation;
  uint32_t width; // of a LOAD or a LOAD_TEXT
  uint64_t operand;
} instruction;

_Static_assert(sizeof(instruction) == RIMM_WALK_ROW, "an instruction is one row");

static bool fetch(rimm_bytes *code, instruction *next) {
  if (code->length < sizeof(*next)) {
    return false;
  }
  rimm_copy(next, code->bytes, sizeof(*next));
  *code = (rimm_bytes){code->bytes + sizeof(*next), code->length - sizeof(*next)};
  return true;
}

static uint64_t combine(uint32_t operation, uint64_t a, uint64_t b) {
  switch (operation) {
  case ADD:
    return a + b;
  case SUB:
    return a - b;
  case MUL:
    return a * b;
  case DIV:
    return b == 0 ? 0 : a / b;
  case AND:
    return a & b;
  case OR:
    return a | b;
  case XOR:
    return a ^ b;
  case SHL:
    return b < 64 ? a << b : 0;
  case SHR:
    return b < 64 ? a >> b : 0;
  case EQ:
    return a == b;
  default:
    return a < b;
  }
}

static bool pushed(const rimm_walk *walk, instruction now, uint64_t *word) {
  if (now.operation == CONSTANT) {
    *word = now.operand;
    return true;
  }
  if (now.operand >= walk->level_count) {
    return false;
  }
  const rimm_walk_frame *frame = &walk->state.frames[now.operand];
  *word = now.operation == ELEMENT ? frame->element
          : now.operation == INDEX ? frame->index
                                   : frame->slot;
  return true;
}

// A page at a time, since text may end just before a hole.
static bool read_text(rimm_walk *walk, uint64_t address, char *to, size_t most, size_t *length) {
  *length = 0;
  while (address != 0 && *length < most) {
    uint64_t from = address + *length;
    size_t piece = rimm_min(most - *length, RIMM_PAGE_SIZE - from % RIMM_PAGE_SIZE);
    if (!rimm_walk_read(walk, from, to + *length, piece)) {
      return false;
    }
    size_t found = rimm_text(to + *length, piece).length;
    *length += found;
    if (found < piece) {
      break;
    }
  }
  return true;
}

// Replaces the address of a string by `width` bytes of it from `operand` on, with 0 after its end.
static bool load_text(rimm_walk *walk, instruction now, uint64_t *word) {
  const uint64_t address = *word;
  size_t length = sizeof(*word);
  for (uint64_t at = 0; at <= now.operand; at += sizeof(*word)) {
    *word = 0;
    if (address == 0 || length < sizeof(*word)) {
      break;
    }
    char part[sizeof(*word)];
    if (!read_text(walk, address + at, part, at == now.operand ? now.width : sizeof(part),
                   &length)) {
      return false;
    }
    rimm_copy(word, part, length);
  }
  return true;
}

static bool load(rimm_walk *walk, instruction now, uint64_t *word) {
  if (now.operation == LOAD_TEXT) {
    return load_text(walk, now, word);
  }
  const uint64_t place = *word + now.operand;
  *word = 0;
  return rimm_walk_read(walk, place, word, now.width);
}

bool rimm_walk_evaluate(rimm_walk *walk, rimm_bytes *code, rimm_walk_value *value) {
  uint64_t stack[STACK_WORDS];
  size_t size = 0;
  instruction now;
  *value = (rimm_walk_value){0};
  while (fetch(code, &now) && now.operation < OPERATIONS) {
    if (now.operation < END) {
      if (size == STACK_WORDS || !pushed(walk, now, &stack[size++])) {
        break;
      }
      continue;
    }
    const bool takes_two = now.operation >= ADD && now.operation <= LT;
    if (size < (takes_two ? 2U : 1U)) {
      break;
    }
    uint64_t *top = &stack[size - 1];
    if (now.operation == END) {
      value->word = *top;
      value->text = now.operand;
      return true;
    }
    if (takes_two) {
      top[-1] = combine(now.operation, top[-1], *top);
      size--;
    } else if (now.operation == SKIP_IF_ZERO) {
      if (now.operand > code->length / sizeof(now)) {
        break;
      }
      size_t skipped = *top == 0 ? now.operand * sizeof(now) : 0;
      *code = (rimm_bytes){code->bytes + skipped, code->length - skipped};
      size--;
    } else if (now.width > sizeof(*top) ||
               (now.operation == LOAD_TEXT && now.operand >= RIMM_MAX_VALUE)) {
      break;
    } else if (*top != 0 && now.operation == OFFSET) {
      *top += now.operand;
    } else if (*top != 0) {
      value->place = *top + now.operand;
      if (!load(walk, now, top)) {
        *code = rimm_walk_skip(*code, 1);
        return false;
      }
    }
  }
  *code = RIMM_NO_BYTES;
  return rimm_walk_fault(walk, RIMM_BAD_PARAMETERS, 0);
}

static bool fetch_a(uint32_t operation, rimm_bytes *code, instruction *next) {
  return fetch(code, next) && next->operation == operation;
}

rimm_walk_bits rimm_walk_tested_bits(rimm_bytes code, size_t depth) {
  const rimm_walk_bits none = {0};
  instruction now;
  if (!fetch_a(ELEMENT, &code, &now) || now.operand != depth || !fetch_a(LOAD, &code, &now) ||
      now.width - 1 >= sizeof(uint64_t)) {
    return none;
  }
  rimm_walk_bits bits = {now.operand, UINT64_MAX >> (64 - 8 * now.width)};
  if (fetch_a(CONSTANT, &code, &now)) {
    bits.mask &= now.operand;
    if (!fetch_a(AND, &code, &now) || !fetch(&code, &now)) {
      return none;
    }
  }
  return now.operation == END ? bits : none;
}

rimm_bytes rimm_walk_skip(rimm_bytes code, uint64_t count) {
  instruction now;
  while (count != 0 && fetch(&code, &now)) {
    count -= now.operation == END;
  }
  return code;
}

uint64_t rimm_walk_count_fields(rimm_table fields) {
  rimm_bytes code = {fields.bytes, fields.length};
  uint64_t count = 0;
  for (instruction now; fetch(&code, &now);) {
    count += now.operation == END;
  }
  return count;
}

bool rimm_walk_take(rimm_walk *walk, rimm_table *fields, rimm_walk_value *value) {
  rimm_bytes code = {fields->bytes, fields->length};
  bool read = rimm_walk_evaluate(walk, &code, value);
  *fields = (rimm_table){code.bytes, code.length, code.length / RIMM_WALK_ROW};
  if (!read) {
    rimm_walk_report(walk);
  }
  return read;
}

bool rimm_walk_field(rimm_walk *walk, rimm_table field, uint64_t *value) {
  rimm_walk_value whole;
  bool read = rimm_walk_take(walk, &field, &whole);
  *value = whole.word;
  return read;
}

static size_t write_decimal(uint64_t number, char *to, size_t most) {
  char digits[20];
  size_t first = sizeof(digits);
  do {
    digits[--first] = (char)('0' + number % 10);
    number /= 10;
  } while (number != 0);
  size_t length = rimm_min(sizeof(digits) - first, most);
  rimm_copy(to, digits + first, length);
  return length;
}

rimm_bytes rimm_walk_label(rimm_walk *walk, rimm_table fields, char buffer[RIMM_MAX_LABEL]) {
  rimm_bytes code = {fields.bytes, fields.length};
  size_t used = 0;
  while (code.length != 0 && used + 1 < RIMM_MAX_LABEL) {
    size_t before = used;
    if (used != 0) {
      buffer[used++] = ' ';
    }
    rimm_walk_value value;
    size_t free = RIMM_MAX_LABEL - used;
    size_t length = 1;
    bool read = rimm_walk_evaluate(walk, &code, &value);
    if (read && value.text == 0) {
      length = write_decimal(value.word, buffer + used, free);
    } else if (!read ||
               !read_text(walk, value.word, buffer + used, rimm_min(value.text, free), &length)) {
      // A spoilt name must not hide the element that bears it.
      rimm_excuse(walk->task);
      buffer[used] = '?';
      length = 1;
    }
    used = length != 0 ? used + length : before;
  }
  return (rimm_bytes){(const uint8_t *)buffer, used};
}
