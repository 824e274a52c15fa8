// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// OpenSSL's heap: a fixed arena with a free list for each power of two. Handshakes and signatures
// use it, so that no message can make the Inspector take SMRAM from other drivers.

#include "crypto.h"

#define SMALLEST ((size_t)32)
#define CLASSES 14U // OpenSSL 3.4 asks for a table of just over 128 KiB

typedef struct block {
  struct block *next;
  size_t size_class;
} block;

static uint8_t *unused;
static size_t unused_size;
static block *free_blocks[CLASSES];

static size_t capacity(size_t size_class) { return (SMALLEST << size_class) - sizeof(block); }

static void *allocate(size_t size, const char *file, int line) {
  (void)file, (void)line;
  size_t size_class = 0;
  while (capacity(size_class) < size) {
    if (++size_class == CLASSES) {
      return NULL;
    }
  }
  block *found = free_blocks[size_class];
  if (found) {
    free_blocks[size_class] = found->next;
  } else if (SMALLEST << size_class <= unused_size) {
    found = (block *)unused;
    unused += SMALLEST << size_class;
    unused_size -= SMALLEST << size_class;
  } else {
    return NULL;
  }
  found->size_class = size_class;
  return found + 1;
}

static void release(void *memory, const char *file, int line) {
  (void)file, (void)line;
  if (memory) {
    block *freed = (block *)memory - 1;
    freed->next = free_blocks[freed->size_class];
    free_blocks[freed->size_class] = freed;
  }
}

static void *resize(void *memory, size_t size, const char *file, int line) {
  size_t held = memory ? capacity(((block *)memory - 1)->size_class) : 0;
  if (memory && size <= held) {
    return memory;
  }
  void *larger = allocate(size, file, line);
  if (larger && memory) {
    rimm_copy(larger, memory, held);
    release(memory, file, line);
  }
  return larger;
}

bool rimm_give_openssl_arena(void *memory) {
  unused = memory;
  unused_size = RIMM_ARENA_SIZE;
  return CRYPTO_set_mem_functions(allocate, resize, release);
}
