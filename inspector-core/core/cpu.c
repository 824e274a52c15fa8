// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Registers, MSRs and CPUID.

#include "task.h"

#define MSR_EFER 0xC0000080U

static void require_present(rimm_worker *worker, uint32_t cpu) {
  if (cpu == RIMM_NO_CPU) {
    rimm_end_task(worker, RIMM_BAD_PARAMETERS, cpu);
  }
  rimm_status standing =
      cpu < rimm_host.cpus ? worker->shared->roll.standing[cpu] : RIMM_CPU_ABSENT;
  if (standing != RIMM_OK) {
    rimm_end_task(worker, standing, cpu);
  }
  rimm_speculation_barrier();
}

static bool is_saved(rimm_register_id id) {
  return (unsigned)id < RIMM_REGISTER_COUNT && !(rimm_board.unsaved >> id & 1);
}

uint64_t rimm_register_of(rimm_worker *worker, uint32_t cpu, rimm_register_id id) {
  uint64_t value;
  if ((unsigned)id >= RIMM_REGISTER_COUNT) {
    rimm_end_task(worker, RIMM_BAD_PARAMETERS, id);
  }
  require_present(worker, cpu);
  if (!is_saved(id) || !rimm_platform_register(cpu, id, &value)) {
    rimm_end_task(worker, RIMM_NOT_SAVED, id);
  }
  return value;
}

uint64_t rimm_register(rimm_task *task, rimm_register_id id) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  rimm_confine(worker, RIMM_REVEAL_REGISTERS);
  rimm_note_look(worker, 0, 0);
  return rimm_register_of(worker, task->cpu, id);
}

bool rimm_register_is_saved(rimm_task *task, rimm_register_id id) {
  rimm_charge(rimm_worker_of(task), 0);
  return is_saved(id);
}

uint64_t rimm_msr(rimm_task *task, uint32_t index) {
  rimm_worker *worker = rimm_worker_of(task);
  const rimm_policy *policy = &rimm_host.policy;
  size_t rules = worker->primitive->flags & RIMM_READS_MSRS ? policy->msr_count : 0;
  rimm_status refusal = RIMM_MSR_DENIED;
  rimm_charge(worker, RIMM_PAGE_SIZE); // asking another CPU takes about as long as a page
  rimm_confine(worker, RIMM_REVEAL_MSRS);
  rimm_note_look(worker, 0, 0);
  for (size_t i = 0; i < rules; i++) {
    uint64_t value;
    if (policy->msrs[i].index != index) {
      continue;
    }
    if (index == MSR_EFER) { // SMM entry has replaced the live one
      return rimm_register_of(worker, task->cpu, RIMM_EFER);
    }
    require_present(worker, task->cpu);
    if (rimm_platform_msr(task->cpu, &policy->msrs[i], &value)) {
      return value;
    }
    refusal = RIMM_MSR_MISSING;
  }
  rimm_end_task(worker, refusal, index);
}

bool rimm_cpuid(rimm_task *task, uint32_t leaf, uint32_t subleaf, rimm_cpuid_register where,
                uint32_t *word) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  rimm_note_look(worker, 0, 0);
  if ((unsigned)where > RIMM_EDX) {
    rimm_end_task(worker, RIMM_BAD_PARAMETERS, where);
  }
  rimm_speculation_barrier();
  *word = 0;
  for (size_t i = 0; i < rimm_host.leaf_count; i++) {
    const wire_leaf *known = &rimm_host.leaves[i];
    if (known->leaf == leaf && known->subleaf == subleaf) {
      *word = (uint32_t[]){known->eax, known->ebx, known->ecx, known->edx}[where];
      return true;
    }
  }
  return false;
}
