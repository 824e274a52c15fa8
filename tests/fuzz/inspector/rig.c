// SPDX-License-Identifier: Apache-2.0

#include "rig.h"

#include <sanitizer/asan_interface.h>

uint8_t *rig_ram;

void rig_start(void) {
  static rimm_range ram = {0, RAM_END, NULL};
  static rimm_range smram = {SMRAM_START, SMRAM_END, NULL};
  static hosted_cpu cpus[2];
  ram.bytes = rig_ram = aligned_alloc(RIMM_PAGE_SIZE, RAM_END);
  ASAN_POISON_MEMORY_REGION(rig_ram + SMRAM_START, SMRAM_END - SMRAM_START);
  for (size_t i = 0; i < 2; i++) {
    cpus[i] = (hosted_cpu){.registers = {[RIMM_CR0] = 0x80050033, [RIMM_EFER] = 0xD01},
                           .msr_count = 1,
                           .msrs = {{0xC0000082, 0x1000}}};
  }
  hosted_cpus = cpus;
  rimm_machine machine = {.policy = rimm_built_policy,
                          .cpus = 2,
                          .workers = 1,
                          .ram = &ram,
                          .ram_count = 1,
                          .smram = &smram,
                          .smram_count = 1};
  machine.policy.max_bin_us = 300;
  machine.policy.max_task_bytes = RAM_END;
  hosted_start(&machine);
}

rimm_bytes rig_take(rimm_bytes *input, size_t length) {
  rimm_bytes front = {input->bytes, rimm_min(length, input->length)};
  *input = (rimm_bytes){front.bytes + front.length, input->length - front.length};
  return front;
}

uint64_t rig_take_number(rimm_bytes *input, size_t width) {
  rimm_bytes front = rig_take(input, width);
  return rimm_load(front.bytes, front.length);
}

void rig_fill(rimm_bytes writes, bool five_levels) {
  rimm_fill(rig_ram, 0, SMRAM_START);
  rimm_fill(rig_ram + SMRAM_END, 0, RAM_END - SMRAM_END);
  hosted_cpus[0].registers[RIMM_CR4] = five_levels ? 0x1020 : 0x20;
  while (writes.length) {
    size_t at = rig_take_number(&writes, 2) * sizeof(uint64_t) % RAM_END;
    uint64_t word = rig_take_number(&writes, sizeof word);
    if (at < SMRAM_START || at >= SMRAM_END) {
      rimm_copy(rig_ram + at, &word, sizeof word);
    }
  }
}
