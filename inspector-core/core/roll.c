// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The roll call: finds out, for each CPU that a Bin names, whether its saved state is that of the
// monitored system. It goes by the firmware and the processor, and takes no word from the OS.

#include "task.h"

// A stalled clock or a descheduled emulator must not decide alone when to give up on a CPU.
#define FEWEST_ROUNDS 64U
#define MOST_CALLS (1U << 24)

#define CR0_PE 1ULL
#define EFER_SCE 1ULL
#define RFLAGS_IF (1ULL << 9)

// A loop in which firmware keeps a CPU is a few instructions long.
#define PARKING_BYTES 64U

#define UNASKED RIMM_NOT_RUN

static uint64_t saved(uint32_t cpu, rimm_register_id id) {
  uint64_t value;
  return rimm_platform_register(cpu, id, &value) ? value : 0;
}

static bool is_reserved(uint64_t address) {
  const uint8_t *bytes;
  return address && address <= RIMM_FRAME &&
         rimm_access(rimm_pa(address), 1, &bytes) == RIMM_NOT_RAM;
}

// Whether the CPU still waits for an OS to start it. It then takes no interrupt and no system call,
// its code and page tables lie outside the OS's memory, and it stays where it was first seen.
static bool is_parked(uint32_t cpu, uint64_t *first_seen) {
  if ((saved(cpu, RIMM_EFER) & EFER_SCE) || (saved(cpu, RIMM_RFLAGS) & RFLAGS_IF)) {
    return false;
  }
  uint64_t cr0 = saved(cpu, RIMM_CR0);
  uint64_t at = saved(cpu, RIMM_RIP) + (cr0 & CR0_PE ? 0 : saved(cpu, RIMM_CS) << 4);
  if (!is_reserved(at) ||
      ((cr0 & RIMM_CR0_PG) && !is_reserved(rimm_frame_of(saved(cpu, RIMM_CR3))))) {
    return false;
  }
  if (!*first_seen) {
    *first_seen = at;
  }
  return (at > *first_seen ? at - *first_seen : *first_seen - at) < PARKING_BYTES;
}

static rimm_status standing_in_smm(rimm_roll *roll, uint32_t cpu) {
  if (rimm_board.traits & WIRE_TRAIT_STATE_FAILED) { // it is asked for nothing, and excuses no CPU
    return RIMM_OK;
  }
  if (rimm_platform_cpu_in_guest(cpu)) {
    return RIMM_CPU_IN_GUEST;
  }
  return is_parked(cpu, &roll->parked_at[cpu]) ? RIMM_CPU_PARKED : RIMM_OK;
}

// False if the CPU may still come.
static bool call(rimm_roll *roll, uint32_t cpu) {
  if (rimm_platform_cpu_vacant(cpu)) {
    roll->standing[cpu] = RIMM_CPU_VACANT;
    roll->parked_at[cpu] = 0;
  } else if (rimm_platform_hail(cpu)) {
    roll->standing[cpu] = (uint8_t)standing_in_smm(roll, cpu);
  }
  return roll->standing[cpu] != RIMM_CPU_ABSENT;
}

// Each round calls every CPU that is missing, so the CPUs are waited for together.
void rimm_call_roll(rimm_shared *shared, const rimm_slot *slots, size_t count) {
  rimm_roll *roll = &shared->roll;
  rimm_fill(roll->standing, UNASKED, rimm_host.cpus);
  roll->standing[shared->lead_cpu] = (uint8_t)standing_in_smm(roll, shared->lead_cpu);
  size_t missing = 0;
  for (size_t i = 0; i < count; i++) {
    uint16_t cpu = slots[i].wire->cpu;
    if (cpu < rimm_host.cpus && roll->standing[cpu] == UNASKED) {
      roll->standing[cpu] = RIMM_CPU_ABSENT;
      roll->missing[missing++] = cpu;
    }
  }
  uint64_t wait_ns = rimm_host.policy.cpu_wait_us * 1000ULL;
  for (size_t round = 0, calls = 0; missing && calls < MOST_CALLS; round++) {
    if (round >= FEWEST_ROUNDS && rimm_platform_now_ns() - shared->entered_ns > wait_ns) {
      break;
    }
    calls += missing;
    size_t left = 0;
    for (size_t i = 0; i < missing; i++) {
      if (!call(roll, roll->missing[i])) {
        roll->missing[left++] = roll->missing[i];
      }
    }
    missing = left;
    rimm_pause();
  }
  rimm_platform_await_hailed();
}
