// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The self-test: what this board lets the Inspector do. Each Welcome tells the BEM.

#include "task.h"

#define ALL_REGISTERS ((1U << RIMM_REGISTER_COUNT) - 1)
#define CR0_PE 1ULL
#define CR4_PAE (1ULL << 5)
#define EFER_LMA (1ULL << 10)

#define AMD_ENCRYPTION_LEAF 0x8000001FU
#define SYSCFG_ENCRYPTION (1ULL << 23)
#define ADDRESS_SIZE_LEAF 0x80000008U
#define TME_ENABLED 2ULL
#define POSSIBLE_KEY_BITS (RIMM_FRAME & ~0xFFFFFFFFULL)

wire_board rimm_board;

static wire_leaf leaf(uint32_t number) {
  for (size_t i = 0; i < rimm_host.leaf_count; i++) {
    if (rimm_host.leaves[i].leaf == number && rimm_host.leaves[i].subleaf == 0) {
      return rimm_host.leaves[i];
    }
  }
  return (wire_leaf){0};
}

static uint64_t msr(rimm_msr_rule rule) {
  uint64_t value;
  return rimm_platform_msr(rimm_platform_lead_cpu(), &rule, &value) ? value : 0;
}

// AMD's SME has one bit, whose place CPUID gives.
static uint64_t amd_bit(void) {
  uint64_t syscfg = msr((rimm_msr_rule){0xC0010010, AMD_ENCRYPTION_LEAF, 0, RIMM_EAX, 0});
  return syscfg & SYSCFG_ENCRYPTION ? 1ULL << (leaf(AMD_ENCRYPTION_LEAF).ebx & 63) : 0;
}

// Intel's TME-MK takes the number of a key from the top of the physical address.
static uint64_t intel_bits(void) {
  uint64_t activate = msr((rimm_msr_rule){0x982, 7, 0, RIMM_ECX, 13});
  unsigned count = activate & TME_ENABLED ? activate >> 32 & 15 : 0;
  unsigned width = leaf(ADDRESS_SIZE_LEAF).eax & 63;
  return width > count ? ((1ULL << count) - 1) << (width - count) : 0;
}

static bool holds(uint32_t cpu, rimm_register_id id, uint64_t set, uint64_t clear) {
  uint64_t value;
  return rimm_platform_register(cpu, id, &value) && value && (value & set) == set &&
         !(value & clear);
}

// A wrong layout, or a reader that gives zeros, fails this.
static bool is_in_long_mode(uint32_t cpu) {
  uint64_t high = ~0xFFFFFFFFULL;
  return holds(cpu, RIMM_CR0, RIMM_CR0_PG | CR0_PE, high) && holds(cpu, RIMM_CR4, CR4_PAE, 0) &&
         holds(cpu, RIMM_EFER, EFER_LMA, high) && holds(cpu, RIMM_CR3, 0, 0) &&
         holds(cpu, RIMM_IDTR_BASE, 0, 0) && holds(cpu, RIMM_GDTR_BASE, 0, 0) &&
         holds(cpu, RIMM_RIP, 0, 0) && holds(cpu, RIMM_CS, 0, 0);
}

// The CPU that leads an SMI need not be the one that runs the boot.
static bool some_cpu_is_in_long_mode(void) {
  for (uint32_t cpu = 0; cpu < rimm_host.cpus; cpu++) {
    if (!rimm_platform_cpu_vacant(cpu) && is_in_long_mode(cpu)) {
      return true;
    }
  }
  return false;
}

void rimm_test_processor(void) {
  rimm_board.traits = rimm_host.traits;
  rimm_board.workers = (uint16_t)rimm_host.workers;
  rimm_board.cpus_plugged = rimm_host.cpus_plugged;
  rimm_board.cpus_in_smm = rimm_host.cpus_in_smm;
  rimm_board.encryption_bits =
      (amd_bit() | intel_bits() | rimm_host.feigned_bits) & POSSIBLE_KEY_BITS;
  for (unsigned id = 0; id < RIMM_REGISTER_COUNT; id++) {
    uint64_t value;
    if (!rimm_platform_register(rimm_platform_lead_cpu(), (rimm_register_id)id, &value)) {
      rimm_board.unsaved |= 1U << id;
    }
  }
  if (rimm_host.tests_save_state && !some_cpu_is_in_long_mode()) {
    rimm_board.traits |= WIRE_TRAIT_STATE_FAILED;
    rimm_board.unsaved = ALL_REGISTERS;
  }
}

void rimm_test_access(void) {
  if (!rimm_platform_reads_ram(rimm_board.encryption_bits)) {
    rimm_board.traits |= WIRE_TRAIT_FORBIDDEN;
  }
}
