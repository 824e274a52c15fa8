/** @file
  The other CPUs: who is there, their MSRs, and how they are given work.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Protocol/MmMp.h>
#include <Protocol/SmmCpuService.h>

typedef struct {
  CONST rimm_msr_rule *Rule;
  UINT64 Value;
  BOOLEAN Exists;
  BOOLEAN Answered;
} QUESTION;

typedef struct {
  EFI_AP_PROCEDURE Procedure;
  VOID *Argument;
} JOB;

typedef struct {
  JOB Job;
  VOID *Worker;
} HELPER;

typedef volatile struct {
  UINT64 PatienceNs;
  BOOLEAN Returned, SawReturn, Finished;
} PROBE;

STATIC EFI_SMM_CPU_SERVICE_PROTOCOL *CpuService; // NULL on a platform that has none
STATIC EFI_MM_MP_PROTOCOL *Mp;                   // NULL unless SmmStartupThisAp() waits
STATIC UINT32 Unanswered;
STATIC HELPER Helpers[RIMM_MAX_WORKERS];
STATIC UINTN HelperCount;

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

STATIC EFI_STATUS EFIAPI RunJob(VOID *Argument) {
  CONST JOB *Job = Argument;
  Job->Procedure(Job->Argument);
  return EFI_SUCCESS;
}

// With a token, the multiprocessor protocol does not wait, whatever SmmStartupThisAp() does.
STATIC BOOLEAN Begin(UINT32 Cpu, JOB *Job) {
  MM_COMPLETION Token;
  return !EFI_ERROR(Mp != NULL ? Mp->DispatchProcedure(Mp, RunJob, Cpu, 0, Job, &Token, NULL)
                               : gSmst->SmmStartupThisAp(Job->Procedure, Cpu, Job->Argument));
}

STATIC VOID EFIAPI Help(VOID *Argument) { rimm_help(Argument); }

STATIC VOID EFIAPI HelpOnOwnStack(VOID *Argument) {
  CONST HELPER *Helper = Argument;
  RunOnStack((UINTN)(Helper - Helpers) + 1, Help, Helper->Worker);
}

VOID ForgetHelpers(VOID) { HelperCount = 0; }

bool rimm_platform_start_helper(uint32_t Cpu, void *Argument) {
  HELPER *Helper = &Helpers[HelperCount];
  *Helper = (HELPER){{HelpOnOwnStack, Helper}, Argument};
  BOOLEAN Begun = Begin(Cpu, &Helper->Job);
  HelperCount += Begun;
  return Begun;
}

STATIC VOID EFIAPI AwaitReturn(VOID *Argument) {
  PROBE *Probe = Argument;
  UINT64 Began = rimm_platform_now_ns();
  while (!Probe->Returned && rimm_platform_now_ns() - Began < Probe->PatienceNs) {
    CpuPause();
  }
  Probe->SawReturn = Probe->Returned;
  Probe->Finished = TRUE;
}

// Whether Begin() returns while the other CPU, which is in SMM, still works.
STATIC BOOLEAN RunsBeside(UINT32 Cpu, UINT64 PatienceNs) {
  PROBE Probe = {.PatienceNs = PatienceNs};
  JOB Job = {AwaitReturn, (VOID *)&Probe};
  if (!Begin(Cpu, &Job)) {
    return FALSE;
  }
  Probe.Returned = TRUE;
  while (!Probe.Finished) {
    CpuPause();
  }
  return Probe.SawReturn;
}

VOID TestCpus(rimm_machine *Machine) {
  gSmst->SmmLocateProtocol(&gEfiSmmCpuServiceProtocolGuid, NULL, (VOID **)&CpuService);
  Machine->traits |= CpuService == NULL ? WIRE_TRAIT_BLIND_TO_SLOTS : 0;

  UINT64 PatienceNs = Machine->policy.cpu_wait_us * 1000ULL;
  UINT64 Began = rimm_platform_now_ns();
  UINT32 Other = RIMM_NO_CPU;
  Machine->cpus_plugged = Machine->cpus_in_smm = 1;
  for (UINT32 Cpu = 0; Cpu < Machine->cpus; Cpu++) {
    if (Cpu == rimm_platform_lead_cpu() || rimm_platform_cpu_vacant(Cpu)) {
      continue;
    }
    BOOLEAN Here;
    while (!(Here = rimm_platform_hail(Cpu)) && rimm_platform_now_ns() - Began < PatienceNs) {
      CpuPause();
    }
    Machine->cpus_plugged++;
    Machine->cpus_in_smm += Here;
    Other = Here ? Cpu : Other;
  }
  rimm_platform_await_hailed();

  Machine->workers = MIN(Machine->cpus, FixedPcdGet32(PcdRimmWorkers));
  BOOLEAN Tried = Other != RIMM_NO_CPU;
  if (Tried ? !RunsBeside(Other, PatienceNs) : FeaturePcdGet(PcdCpuSmmBlockStartupThisAp)) {
    Machine->traits |= WIRE_TRAIT_STARTUP_BLOCKS;
    gSmst->SmmLocateProtocol(&gEfiMmMpProtocolGuid, NULL, (VOID **)&Mp);
    if (Mp == NULL || (Tried && !RunsBeside(Other, PatienceNs))) {
      Machine->workers = 1;
    }
  }
}
