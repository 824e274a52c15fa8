// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Reads for primitives. Every page, small or large, is translated and checked by itself.

#include "task.h"

static rimm_status map(rimm_worker *worker, rimm_space space, uint64_t address, uint64_t length,
                       rimm_mapping *mapping) {
  if (length - 1 > UINT64_MAX - address) {
    return space == RIMM_VIRTUAL ? RIMM_UNMAPPED : RIMM_NOT_RAM;
  }
  if (space == RIMM_VIRTUAL) {
    return rimm_walk(worker, address, mapping);
  }
  *mapping = (rimm_mapping){.physical = rimm_pa(address), .remaining = length};
  return RIMM_OK;
}

static rimm_status access_page(rimm_physical address, uint64_t length, rimm_bytes *piece) {
  piece->length = rimm_min(length, RIMM_PAGE_SIZE - address.value % RIMM_PAGE_SIZE);
  return rimm_access(address, piece->length, &piece->bytes);
}

rimm_status rimm_locate(rimm_worker *worker, rimm_space space, uint64_t address, uint64_t length,
                        rimm_bytes *piece) {
  rimm_mapping mapping;
  rimm_status status = map(worker, space, address, length, &mapping);
  return status == RIMM_OK ? access_page(mapping.physical, length, piece) : status;
}

rimm_status rimm_locate_run(rimm_worker *worker, rimm_space space, uint64_t address,
                            uint64_t length, rimm_bytes *run) {
  rimm_mapping mapping;
  rimm_status status = map(worker, space, address, length, &mapping);
  if (status != RIMM_OK) {
    return status;
  }
  run->length = rimm_min(length, mapping.remaining);
  status = rimm_access(mapping.physical, run->length, &run->bytes);
  return status == RIMM_OK ? status : access_page(mapping.physical, length, run);
}

// The bytes of the page that holds `address`, or null if it cannot be read whole.
static const uint8_t *open_page(rimm_worker *worker, uint64_t address) {
  const uint64_t last = address | (RIMM_PAGE_SIZE - 1);
  rimm_open_page *page = &worker->open_pages[address / RIMM_PAGE_SIZE % RIMM_OPEN_PAGES];
  if (page->last_address != last) {
    rimm_bytes whole;
    uint64_t first = address - address % RIMM_PAGE_SIZE;
    if (rimm_locate(worker, RIMM_VIRTUAL, first, RIMM_PAGE_SIZE, &whole) != RIMM_OK) {
      return NULL;
    }
    *page = (rimm_open_page){last, whole.bytes};
  }
  return page->bytes;
}

// Most reads are of a field within one word, on a page that the Task has just read. They need no
// barrier: the mask keeps even a speculative load inside a page that the accessor has allowed.
static bool copy_field(rimm_worker *worker, uint64_t from, uint8_t *to, size_t length) {
  uint64_t word;
  const size_t skipped = from % sizeof word;
  const uint8_t *page = length - 1 < sizeof word - skipped ? open_page(worker, from) : NULL;
  if (!page) {
    return false;
  }
  rimm_copy(&word, page + (from & (RIMM_PAGE_SIZE - sizeof word)), sizeof word);
  word >>= 8 * skipped;
  if (length == sizeof word) {
    rimm_copy(to, &word, sizeof word);
  } else if (length == sizeof(uint32_t)) {
    rimm_copy(to, &word, sizeof(uint32_t));
  } else {
    rimm_copy(to, &word, length);
  }
  return true;
}

// The next most common are of a name, or of a few entries of a table.
static bool copy_from_one_page(rimm_worker *worker, uint64_t from, uint8_t *to, size_t length) {
  const size_t skipped = from % RIMM_PAGE_SIZE;
  const uint8_t *page = length - 1 < RIMM_PAGE_SIZE - skipped ? open_page(worker, from) : NULL;
  if (!page) {
    return false;
  }
  rimm_speculation_barrier();
  rimm_copy(to, page + skipped, length);
  return true;
}

static rimm_status copy_in(rimm_worker *worker, rimm_space space, uint64_t from, uint8_t *to,
                           size_t length, uint64_t *refused) {
  rimm_charge(worker, length);
  rimm_confine(worker, RIMM_REVEAL_BULK);
  rimm_note_look(worker, from, length);
  if (space == RIMM_VIRTUAL &&
      (copy_field(worker, from, to, length) || copy_from_one_page(worker, from, to, length))) {
    return RIMM_OK;
  }
  for (size_t done = 0; done < length;) {
    rimm_bytes piece;
    rimm_status status = rimm_locate(worker, space, from + done, length - done, &piece);
    if (status != RIMM_OK) {
      *refused = from + done;
      rimm_fill(to, 0, length);
      return status;
    }
    rimm_copy(to + done, piece.bytes, piece.length);
    done += piece.length;
  }
  return RIMM_OK;
}

static void must_read(rimm_task *task, rimm_space space, uint64_t from, void *to, size_t length) {
  uint64_t refused = 0;
  rimm_status status = copy_in(rimm_worker_of(task), space, from, to, length, &refused);
  if (status != RIMM_OK) {
    rimm_end_task(rimm_worker_of(task), status, refused);
  }
}

static rimm_status may_read(rimm_task *task, rimm_space space, uint64_t from, void *to,
                            size_t length) {
  uint64_t refused = 0;
  rimm_status status = copy_in(rimm_worker_of(task), space, from, to, length, &refused);
  rimm_note_refusal(rimm_worker_of(task), status, refused);
  return status;
}

void rimm_read(rimm_task *task, rimm_virtual from, void *to, size_t length) {
  must_read(task, RIMM_VIRTUAL, from.value, to, length);
}

uint64_t rimm_read_word(rimm_task *task, rimm_virtual from) {
  uint64_t word = 0;
  must_read(task, RIMM_VIRTUAL, from.value, &word, sizeof word);
  return word;
}

void rimm_read_physical(rimm_task *task, rimm_physical from, void *to, size_t length) {
  must_read(task, RIMM_PHYSICAL, from.value, to, length);
}

rimm_status rimm_try_read(rimm_task *task, rimm_virtual from, void *to, size_t length) {
  return may_read(task, RIMM_VIRTUAL, from.value, to, length);
}

rimm_status rimm_try_read_physical(rimm_task *task, rimm_physical from, void *to, size_t length) {
  return may_read(task, RIMM_PHYSICAL, from.value, to, length);
}

// Like copy_field(), it loads whole words, which stay inside the page even in speculation.
uint64_t rimm_count_clear(rimm_task *task, rimm_virtual first, uint64_t stride, uint64_t most,
                          uint64_t mask) {
  rimm_worker *worker = rimm_worker_of(task);
  uint64_t word;
  uint64_t count = 0;
  uint64_t at = first.value % RIMM_PAGE_SIZE;
  const unsigned shift = 8 * (at % sizeof word);
  rimm_charge(worker, 0);
  rimm_confine(worker, RIMM_REVEAL_BULK);
  const bool in_words = stride && stride % sizeof word == 0 && mask << shift >> shift == mask;
  const uint8_t *page = in_words ? open_page(worker, first.value) : NULL;
  if (!page) {
    return 0;
  }
  most = rimm_min(most, (RIMM_PAGE_SIZE - 1 - at) / stride + 1);
  for (; count < most; count++, at += stride) {
    rimm_copy(&word, page + (at & (RIMM_PAGE_SIZE - sizeof word)), sizeof word);
    if (word & mask << shift) {
      break;
    }
  }
  rimm_charge(worker, count * sizeof word);
  return count;
}
