/** @file
  Starts the Inspector at the end of DXE: the last moment at which only the platform's own code has
  run. Nothing calls out of SMRAM after that.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Library/DebugLib.h>
#include <Library/RimmMailboxLib.h>
#include <Library/RimmSmiSourceLib.h>
#include <Protocol/SmmEndOfDxe.h>

STATIC_ASSERT(FixedPcdGet32(PcdRimmWorkers) >= 1 &&
                  FixedPcdGet32(PcdRimmWorkers) <= RIMM_MAX_WORKERS,
              "PcdRimmWorkers must be from 1 to 16");

STATIC_ASSERT(FixedPcdGet32(PcdRimmMailboxSize) >= WIRE_SMALLEST_MAILBOX &&
                  FixedPcdGet32(PcdRimmMailboxSize) <= WIRE_MAILBOX_SIZE,
              "PcdRimmMailboxSize must be from 4 KiB to 256 KiB");

STATIC CONST UINT8 *mKey; // NULL until the Inspector has started

STATIC VOID EFIAPI Serve(VOID *Unused) { rimm_serve_smi(); }
STATIC VOID EFIAPI MakeKey(VOID *Machine) { mKey = rimm_start(Machine); }

STATIC VOID EFIAPI OnOurSmi(VOID) {
  ForgetHelpers();
  if (mKey != NULL) {
    RunOnStack(0, Serve, NULL);
  } else {
    rimm_serve_smi(); // which only counts it
  }
}

STATIC VOID EFIAPI OnOtherSmi(VOID) { rimm_count_other_smi(); }

// The map is taken after the mailbox is opened, as that may reserve what was RAM.
STATIC EFI_STATUS PlaceMailbox(rimm_machine *Machine) {
  EFI_PHYSICAL_ADDRESS Start;
  UINT32 Size = FixedPcdGet32(PcdRimmMailboxSize);
  EFI_STATUS Status = RimmMailboxOpen(Size, &Start);
  while (Status == EFI_BAD_BUFFER_SIZE && Size / 2 >= WIRE_SMALLEST_MAILBOX) {
    Size /= 2;
    Status = RimmMailboxOpen(Size, &Start);
  }
  if (!EFI_ERROR(Status)) {
    Status = CaptureMemoryMap(Machine);
  }
  if (EFI_ERROR(Status)) {
    return Status;
  }
  for (UINTN Index = 0; Index < Machine->smram_count; Index++) {
    CONST rimm_range *Smram = &Machine->smram[Index];
    if (Start < Smram->end && Smram->start < Start + Size) {
      return EFI_SECURITY_VIOLATION;
    }
  }
  Machine->mailbox = (UINT8 *)(UINTN)Start;
  Machine->mailbox_size = Size;
  return EFI_SUCCESS;
}

STATIC EFI_STATUS Describe(rimm_machine *Machine) {
  STATIC wire_leaf Leaves[RIMM_RECORDED_LEAVES];
  if (gSmst->NumberOfCpus > RIMM_MAX_CPUS) {
    return EFI_UNSUPPORTED;
  }
  Machine->policy = rimm_built_policy;
  Machine->platform = WIRE_PLATFORM_SMM;
  Machine->cpus = (UINT32)gSmst->NumberOfCpus;
  TestCpus(Machine);
  rimm_record_cpuid(Leaves);
  Machine->leaves = Leaves;
  Machine->leaf_count = RIMM_RECORDED_LEAVES;
  UINTN Size = rimm_memory_size(Machine->workers);
  Machine->memory = AllocatePages(EFI_SIZE_TO_PAGES(Size));
  if (Machine->memory == NULL) {
    return EFI_OUT_OF_RESOURCES;
  }
  ZeroMem(Machine->memory, Size);
  EFI_STATUS Status = MakeStacks(Machine->workers);
  Status = EFI_ERROR(Status) ? Status : FindSaveState(Machine);
  Status = EFI_ERROR(Status) ? Status : FindTimer();
  return EFI_ERROR(Status) ? Status : PlaceMailbox(Machine);
}

STATIC EFI_STATUS Start(VOID) {
  rimm_machine Machine = {0};
  EFI_STATUS Status = Describe(&Machine);
  if (EFI_ERROR(Status)) {
    RimmMailboxVouch(NULL, 0);
    return Status;
  }
  RunOnStack(0, MakeKey, &Machine);
  Status = RimmMailboxVouch(mKey, mKey == NULL ? 0 : WIRE_KEY_SIZE);
  if (Status == EFI_UNSUPPORTED) {
    return rimm_await_pin() ? EFI_SUCCESS : EFI_TIMEOUT;
  }
  if (!EFI_ERROR(Status)) {
    rimm_assume_pinned();
  }
  return Status;
}

STATIC EFI_STATUS EFIAPI OnEndOfDxe(CONST EFI_GUID *Protocol, VOID *Interface, EFI_HANDLE Handle) {
  // The SMM core can be made to announce the end of DXE again, and by then the OS may be running.
  STATIC BOOLEAN Seen;
  if (!Seen) {
    Seen = TRUE;
    EFI_STATUS Status = Start();
    DEBUG((EFI_ERROR(Status) ? DEBUG_ERROR : DEBUG_INFO, "RimmInspector: %r\n", Status));
    (VOID) Status;
  }
  return EFI_SUCCESS;
}

EFI_STATUS EFIAPI InspectorEntry(EFI_HANDLE Image, EFI_SYSTEM_TABLE *System) {
  VOID *Registration;
  EFI_STATUS Status = CalibrateClock();
  if (!EFI_ERROR(Status)) {
    Status =
        gSmst->SmmRegisterProtocolNotify(&gEfiSmmEndOfDxeProtocolGuid, OnEndOfDxe, &Registration);
  }
  if (EFI_ERROR(Status)) {
    return Status;
  }
  Status = RimmSmiSourceRegister(WIRE_SMI_COMMAND, OnOurSmi, OnOtherSmi);
  if (EFI_ERROR(Status)) { // the driver is about to be unloaded
    gSmst->SmmRegisterProtocolNotify(&gEfiSmmEndOfDxeProtocolGuid, NULL, &Registration);
  }
  return Status;
}

// The compiler may call this. IntrinsicLib has the other three.
void *memmove(void *To, const void *From, size_t Length) { return CopyMem(To, From, Length); }
