// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The machine that the Inspector runs on, and the one way to read its memory.

#ifndef RIMM_MACHINE_H
#define RIMM_MACHINE_H

#include "rimm_inspector.h"

#define RIMM_MAX_PRIMITIVES 256U
#define RIMM_CACHE_LINE 64U

extern rimm_machine rimm_host;

// board.c

extern wire_board rimm_board;

// Finds out what the processor saves, and how it encrypts memory.
void rimm_test_processor(void);
void rimm_test_access(void);

// mailbox.c

// How long it takes to put these bytes in the mailbox, or as many as it holds.
uint64_t rimm_posting_ns(uint64_t length);

// access.c

// Checks that `length` bytes at `address` are RAM and not SMRAM, and says where to read them. No
// other code turns an address of the monitored system into a pointer.
rimm_status rimm_access(rimm_physical address, uint64_t length, const uint8_t **bytes);

static inline size_t rimm_primitives_in_use(void) {
  return rimm_primitive_count < RIMM_MAX_PRIMITIVES ? rimm_primitive_count : RIMM_MAX_PRIMITIVES;
}

static inline uint64_t rimm_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint32_t rimm_short_ns(uint64_t ns) { return (uint32_t)rimm_min(ns, UINT32_MAX); }
static inline void rimm_pause(void) { __asm__ volatile("pause"); }

// Starts to fetch what `piece` has between these two offsets.
static inline void rimm_prefetch(rimm_bytes piece, size_t from, size_t to) {
  for (size_t at = from; at < rimm_min(to, piece.length); at += RIMM_CACHE_LINE) {
    __asm__ volatile("prefetcht0 %0" ::"m"(piece.bytes[at]));
  }
}

#endif
