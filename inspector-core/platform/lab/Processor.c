/** @file
  Shows QEMU's save state, which always has AMD's layout, with encryption bits in CR3 or in Intel's
  layout. Its ReadSaveState() keeps the rules of EDK2's for Intel: no limits, and no wide reads.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Lab.h"

#include <Protocol/RimmLab.h>
#include <Register/Intel/SmramSaveStateMap.h>

#define AMD_CR3 0x350
#define AMD_EFER 0x2D0
#define AMD_SVM_STATE 0x2D8
#define EFER_SVME BIT12
#define INTEL_REVISION 0x30101

#define AT(Field) OFFSET_OF(SMRAM_SAVE_STATE_MAP64, Field)
#define NAMED(Name) EFI_SMM_SAVE_STATE_REGISTER_##Name

// Offsets: in AMD's map, and of each half in Intel's.
STATIC CONST struct {
  EFI_SMM_SAVE_STATE_REGISTER Name;
  UINT16 From, FromWidth, Low, High;
} mRegisters[] = {
    {NAMED(CR0), 0x358, 8, AT(_CR0), AT(_CR0) + 4},
    {NAMED(CR3), AMD_CR3, 8, AT(_CR3), AT(_CR3) + 4},
    {NAMED(CR4), 0x348, 4, AT(_CR4), 0},
    {NAMED(IDTBASE), 0x288, 8, AT(IdtBaseLoDword), AT(IdtBaseHiDword)},
    {NAMED(GDTBASE), 0x268, 8, AT(GdtBaseLoDword), AT(GdtBaseHiDword)},
    {NAMED(LDTBASE), 0x278, 8, AT(LdtBaseLoDword), AT(LdtBaseHiDword)},
    {NAMED(LDTR_SEL), 0x270, 2, AT(_LDTR), 0},
    {NAMED(DR6), 0x368, 8, AT(_DR6), AT(_DR6) + 4},
    {NAMED(DR7), 0x360, 8, AT(_DR7), AT(_DR7) + 4},
    {NAMED(RIP), 0x378, 8, AT(_RIP), AT(_RIP) + 4},
    {NAMED(RSP), 0x3D8, 8, AT(_RSP), AT(_RSP) + 4},
    {NAMED(RFLAGS), 0x370, 8, AT(_RFLAGS), AT(_RFLAGS) + 4},
    {NAMED(CS), 0x210, 2, AT(_CS), 0},
};

STATIC RIMM_LAB_PROTOCOL mLab;

STATIC UINT64 Saved(UINTN Cpu, UINTN Offset, UINTN Width) {
  UINT64 Value = ReadUnaligned64((VOID *)((UINT8 *)gSmst->CpuSaveState[Cpu] + Offset));
  return (Value & MAX_UINT64 >> (64 - 8 * Width)) | (Offset == AMD_CR3 ? mLab.EncryptionBits : 0);
}

STATIC VOID EFIAPI CopyAsAmd(UINTN Cpu, UINT8 Copy[RIMM_SAVE_STATE_SIZE]) {
  CopyMem(Copy, gSmst->CpuSaveState[Cpu], RIMM_SAVE_STATE_SIZE);
  WriteUnaligned64((VOID *)(Copy + AMD_CR3), Saved(Cpu, AMD_CR3, 8));
}

STATIC VOID EFIAPI CopyAsIntel(UINTN Cpu, UINT8 Copy[RIMM_SAVE_STATE_SIZE]) {
  SMRAM_SAVE_STATE_MAP64 *Map = ZeroMem(Copy, RIMM_SAVE_STATE_SIZE);
  for (UINTN Index = 0; Index < ARRAY_SIZE(mRegisters); Index++) {
    UINT64 Value = Saved(Cpu, mRegisters[Index].From, mRegisters[Index].FromWidth);
    WriteUnaligned32((VOID *)(Copy + mRegisters[Index].Low), (UINT32)Value);
    if (mRegisters[Index].High != 0) {
      WriteUnaligned32((VOID *)(Copy + mRegisters[Index].High), (UINT32)(Value >> 32));
    }
  }
  Map->SMMRevId = INTEL_REVISION;
  Map->IA32_EFER = Saved(Cpu, AMD_EFER, 8);
  Map->EnEptVmxControl = (Saved(Cpu, AMD_SVM_STATE, 1) & 7) && (Map->IA32_EFER & EFER_SVME);
}

STATIC EFI_STATUS EFIAPI Read(CONST EFI_SMM_CPU_PROTOCOL *This, UINTN Width,
                              EFI_SMM_SAVE_STATE_REGISTER Name, UINTN Cpu, VOID *Buffer) {
  for (UINTN Index = 0; Index < ARRAY_SIZE(mRegisters); Index++) {
    if (mRegisters[Index].Name != Name) {
      continue;
    }
    if (Cpu >= gSmst->NumberOfCpus || Width > (mRegisters[Index].High != 0 ? 8 : 4)) {
      return EFI_INVALID_PARAMETER;
    }
    UINT64 Value = Saved(Cpu, mRegisters[Index].From, mRegisters[Index].FromWidth);
    CopyMem(Buffer, &Value, Width);
    return EFI_SUCCESS;
  }
  return EFI_NOT_FOUND;
}

EFI_STATUS InstallProcessor(EFI_HANDLE *Handle, BOOLEAN Intel, UINT64 EncryptionBits) {
  STATIC EFI_SMM_CPU_PROTOCOL Cpu = {.ReadSaveState = Read};
  mLab = (RIMM_LAB_PROTOCOL){Intel ? &Cpu : NULL, Intel ? CopyAsIntel : CopyAsAmd, EncryptionBits};
  return gSmst->SmmInstallProtocolInterface(Handle, &gRimmLabProtocolGuid, EFI_NATIVE_INTERFACE,
                                            &mLab);
}
