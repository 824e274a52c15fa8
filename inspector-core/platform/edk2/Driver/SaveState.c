/** @file
  The registers that a CPU saved when it entered SMM.

  AMD documents its map, and EDK2's ReadSaveState() gives zeros for parts of it. Intel's is read
  through ReadSaveState(), as a platform may keep it elsewhere. That has no name for EFER or for the
  sign of a guest, so those come from the map.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Protocol/RimmLab.h>

#define REVISION_OFFSET 0x2FC
#define AMD64_REVISION 0x64

// A read that is wider than the register fails.
STATIC CONST struct {
  EFI_SMM_SAVE_STATE_REGISTER Name;
  UINT8 Width;
} mIntel[RIMM_REGISTER_COUNT] = {
    [RIMM_CR0] = {EFI_SMM_SAVE_STATE_REGISTER_CR0, 8},
    [RIMM_CR3] = {EFI_SMM_SAVE_STATE_REGISTER_CR3, 8},
    [RIMM_CR4] = {EFI_SMM_SAVE_STATE_REGISTER_CR4, 4},
    [RIMM_IDTR_BASE] = {EFI_SMM_SAVE_STATE_REGISTER_IDTBASE, 8},
    [RIMM_GDTR_BASE] = {EFI_SMM_SAVE_STATE_REGISTER_GDTBASE, 8},
    [RIMM_LDTR_BASE] = {EFI_SMM_SAVE_STATE_REGISTER_LDTBASE, 8},
    [RIMM_LDTR_SELECTOR] = {EFI_SMM_SAVE_STATE_REGISTER_LDTR_SEL, 2},
    [RIMM_DR6] = {EFI_SMM_SAVE_STATE_REGISTER_DR6, 8},
    [RIMM_DR7] = {EFI_SMM_SAVE_STATE_REGISTER_DR7, 8},
    [RIMM_RIP] = {EFI_SMM_SAVE_STATE_REGISTER_RIP, 8},
    [RIMM_RSP] = {EFI_SMM_SAVE_STATE_REGISTER_RSP, 8},
    [RIMM_RFLAGS] = {EFI_SMM_SAVE_STATE_REGISTER_RFLAGS, 8},
    [RIMM_CS] = {EFI_SMM_SAVE_STATE_REGISTER_CS, 2},
};

STATIC EFI_SMM_CPU_PROTOCOL *mCpu;
STATIC RIMM_LAB_PROTOCOL *mLab;
STATIC rimm_save_state_layout mLayout;

STATIC BOOLEAN InLab(VOID) { return FeaturePcdGet(PcdRimmLab) && mLab != NULL; }

STATIC CONST UINT8 *MapOf(UINTN Cpu, UINT8 Room[RIMM_SAVE_STATE_SIZE]) {
  if (!InLab()) {
    return gSmst->CpuSaveState[Cpu];
  }
  mLab->CopySaveState(Cpu, Room);
  return Room;
}

EFI_STATUS FindSaveState(rimm_machine *Machine) {
  UINT8 Room[RIMM_SAVE_STATE_SIZE];
  EFI_STATUS Status = gSmst->SmmLocateProtocol(&gEfiSmmCpuProtocolGuid, NULL, (VOID **)&mCpu);
  if (FeaturePcdGet(PcdRimmLab)) {
    gSmst->SmmLocateProtocol(&gRimmLabProtocolGuid, NULL, (VOID **)&mLab);
  }
  if (InLab()) {
    mCpu = mLab->Cpu != NULL ? mLab->Cpu : mCpu;
    Machine->feigned_bits = mLab->EncryptionBits;
  }
  UINT8 Chosen = FixedPcdGet8(PcdRimmSaveStateLayout);
  UINT64 Revision = rimm_load(MapOf(gSmst->CurrentlyExecutingCpu, Room) + REVISION_OFFSET, 2);
  BOOLEAN Amd = Chosen == 0 ? Revision == AMD64_REVISION : Chosen == 1;
  mLayout = Amd ? RIMM_SAVE_STATE_AMD : RIMM_SAVE_STATE_INTEL;
  Machine->traits |= Amd ? 0 : WIRE_TRAIT_INTEL_STATE;
  Machine->tests_save_state = TRUE;
  return Status;
}

bool rimm_platform_register(uint32_t Cpu, rimm_register_id Id, uint64_t *Value) {
  UINT8 Room[RIMM_SAVE_STATE_SIZE];
  if (mLayout == RIMM_SAVE_STATE_AMD || mIntel[Id].Width == 0) {
    return rimm_saved_register(mLayout, MapOf(Cpu, Room), Id, Value);
  }
  *Value = 0;
  return !EFI_ERROR(mCpu->ReadSaveState(mCpu, mIntel[Id].Width, mIntel[Id].Name, Cpu, Value));
}

bool rimm_platform_cpu_in_guest(uint32_t Cpu) {
  UINT8 Room[RIMM_SAVE_STATE_SIZE];
  return rimm_saved_in_guest(mLayout, MapOf(Cpu, Room));
}
