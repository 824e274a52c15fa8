// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// From the plaintext of a Bin to the plaintext of its Result.

#ifndef RIMM_BIN_H
#define RIMM_BIN_H

#include "rimm_inspector.h"

typedef struct {
  uint64_t entered_ns;
  uint32_t uncharged_ns; // spent on a signature, which is outside the budget
  uint32_t last_seal_ns; // of the previous Bin
} rimm_clock;

size_t rimm_bin_memory_size(uint32_t workers);
void rimm_prepare_bins(void *memory);

// Returns the Result's length, or 0 if the Bin is malformed, in which case no Task has run. Of the
// Result's first part it fills in the Task count and the times of translating and hashing.
size_t rimm_run_bin(rimm_bytes text, rimm_clock clock, uint8_t *result, size_t capacity);

#endif
