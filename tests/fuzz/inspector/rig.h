// SPDX-License-Identifier: Apache-2.0
//
// What both fuzzers share: a machine whose memory is the fuzzer's input.

#ifndef RIMM_FUZZ_RIG_H
#define RIMM_FUZZ_RIG_H

#include <stdio.h>
#include <stdlib.h>

#include "hosted.h"
#include "machine.h"

#define SMRAM_START 0x8000U
#define SMRAM_END 0xA000U
#define RAM_END 0x10000U

#define REQUIRE(condition)                                                                         \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      (void)fprintf(stderr, "ERROR: %s:%d: %s\n", __FILE__, __LINE__, #condition);                 \
      abort();                                                                                     \
    }                                                                                              \
  } while (0)

// RAM from 0 to RAM_END. The range of SMRAM within it is poisoned, so ASan reports any read of it.
extern uint8_t *rig_ram;

// Two CPUs in long mode whose top table is at 0.
void rig_start(void);

// Clears memory, then applies the input as 10-byte writes: a word's index, and the word.
void rig_fill(rimm_bytes writes, bool five_levels);

// Takes up to `length` bytes off the front of the input.
rimm_bytes rig_take(rimm_bytes *input, size_t length);
uint64_t rig_take_number(rimm_bytes *input, size_t width);

#endif
