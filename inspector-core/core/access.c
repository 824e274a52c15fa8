// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The checked accessor.

#include "machine.h"

// The first range of RAM that ends after `address`.
static size_t find_ram(uint64_t address) {
  size_t low = 0;
  size_t high = rimm_host.ram_count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (rimm_host.ram[middle].end <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

rimm_status rimm_access(rimm_physical address, uint64_t length, const uint8_t **bytes) {
  uint64_t start = address.value;
  uint64_t end = start + length;
  if (end < start) {
    return RIMM_NOT_RAM;
  }
  for (size_t i = 0; i < rimm_host.smram_count; i++) {
    if (start < rimm_host.smram[i].end && rimm_host.smram[i].start < end) {
      return RIMM_SMRAM;
    }
  }
  size_t found = find_ram(start);
  if (found == rimm_host.ram_count) {
    return RIMM_NOT_RAM;
  }
  const rimm_range *ram = &rimm_host.ram[found];
  if (start < ram->start || end > ram->end) {
    return RIMM_NOT_RAM;
  }
  if (rimm_board.traits & WIRE_TRAIT_FORBIDDEN) {
    return RIMM_FORBIDDEN;
  }
  rimm_speculation_barrier();
  *bytes = ram->bytes + (start - ram->start);
  return RIMM_OK;
}
