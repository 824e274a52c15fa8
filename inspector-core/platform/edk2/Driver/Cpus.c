/** @file
  The other CPUs, their save states and their MSRs.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Protocol/SmmCpuService.h>

#define REVISION_OFFSET 0x2FC
#define AMD64_REVISION 0x64

typedef struct {
  CONST rimm_msr_rule *Rule;
  UINT64 Value;
  BOOLEAN Exists;
  BOOLEAN Answered;
} QUESTION;

STATIC EFI_SMM_CPU_SERVICE_PROTOCOL *CpuService; // NULL on a platform that has none
STATIC UINT32 Unanswered;

VOID FindCpuService(VOID) {
  gSmst->SmmLocateProtocol(&gEfiSmmCpuServiceProtocolGuid, NULL, (VOID **)&CpuService);
}

STATIC VOID EFIAPI Answer(VOID *Argument) {
  QUESTION *Question = Argument;
  CONST rimm_msr_rule *Rule = Question->Rule;
  if (rimm_cpuid_bit(Rule->leaf, Rule->subleaf, Rule->where, Rule->bit)) {
    Question->Value = AsmReadMsr64(Rule->index);
    Question->Exists = TRUE;
  }
  __atomic_store_n(&Question->Answered, TRUE, __ATOMIC_RELEASE);
}

// SmmStartupThisAp() succeeds only for a CPU that is waiting in SMM, so the answer comes. It must
// be waited for: a second call would overwrite the first one's argument.
STATIC BOOLEAN Ask(UINT32 Cpu, QUESTION *Question) {
  if (Cpu == gSmst->CurrentlyExecutingCpu) {
    Answer(Question);
  } else if (EFI_ERROR(gSmst->SmmStartupThisAp(Answer, Cpu, Question))) {
    return FALSE;
  }
  while (!__atomic_load_n(&Question->Answered, __ATOMIC_ACQUIRE)) {
    CpuPause();
  }
  return TRUE;
}

uint32_t rimm_platform_lead_cpu(void) { return (UINT32)gSmst->CurrentlyExecutingCpu; }

bool rimm_platform_cpu_vacant(uint32_t Cpu) {
  EFI_PROCESSOR_INFORMATION Information;
  return CpuService != NULL &&
         CpuService->GetProcessorInfo(CpuService, Cpu, &Information) == EFI_NOT_FOUND;
}

STATIC VOID EFIAPI AnswerHail(VOID *Argument) {
  __atomic_fetch_sub(&Unanswered, 1, __ATOMIC_RELEASE);
}

bool rimm_platform_hail(uint32_t Cpu) {
  __atomic_fetch_add(&Unanswered, 1, __ATOMIC_RELAXED);
  if (EFI_ERROR(gSmst->SmmStartupThisAp(AnswerHail, Cpu, NULL))) {
    __atomic_fetch_sub(&Unanswered, 1, __ATOMIC_RELAXED);
    return FALSE;
  }
  return TRUE;
}

void rimm_platform_await_hailed(void) {
  while (__atomic_load_n(&Unanswered, __ATOMIC_ACQUIRE) != 0) {
    CpuPause();
  }
}

bool rimm_platform_msr(uint32_t Cpu, const rimm_msr_rule *Rule, uint64_t *Value) {
  QUESTION Question = {.Rule = Rule};
  BOOLEAN Read = Ask(Cpu, &Question) && Question.Exists;
  *Value = Question.Value;
  return Read;
}

STATIC VOID EFIAPI Help(VOID *Argument) { rimm_help(Argument); }

bool rimm_platform_start_helper(uint32_t Cpu, void *Argument) {
  return !EFI_ERROR(gSmst->SmmStartupThisAp(Help, Cpu, Argument));
}

STATIC rimm_save_state_layout LayoutOf(CONST UINT8 *State) {
  UINT8 Chosen = FixedPcdGet8(PcdRimmSaveStateLayout);
  BOOLEAN Amd = Chosen == 0 ? rimm_load(State + REVISION_OFFSET, 2) == AMD64_REVISION : Chosen == 1;
  return Amd ? RIMM_SAVE_STATE_AMD : RIMM_SAVE_STATE_INTEL;
}

bool rimm_platform_register(uint32_t Cpu, rimm_register_id Id, uint64_t *Value) {
  CONST UINT8 *State = gSmst->CpuSaveState[Cpu];
  return rimm_saved_register(LayoutOf(State), State, Id, Value);
}

bool rimm_platform_cpu_in_guest(uint32_t Cpu) {
  CONST UINT8 *State = gSmst->CpuSaveState[Cpu];
  return rimm_saved_in_guest(LayoutOf(State), State);
}
