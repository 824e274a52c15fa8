/** @file
  Takes the settings of `rimm lab up --board` from QEMU.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Lab.h"

#define SELECTOR_PORT 0x510
#define DATA_PORT 0x511
#define DIRECTORY 0x19

// Its numbers are big-endian.
typedef struct {
  UINT32 Size;
  UINT16 Selector;
  UINT16 Reserved;
  CHAR8 Name[56];
} SETTING;

// OVMF's library reads by DMA, which cannot reach SMRAM.
STATIC BOOLEAN ReadSetting(CONST CHAR8 *Name, CHAR8 *Text, UINTN Room) {
  UINT32 Count;
  IoWrite16(SELECTOR_PORT, DIRECTORY);
  IoReadFifo8(DATA_PORT, sizeof Count, &Count);
  for (Count = SwapBytes32(Count); Count > 0; Count--) {
    SETTING Setting;
    IoReadFifo8(DATA_PORT, sizeof Setting, &Setting);
    if (AsciiStrnCmp(Setting.Name, Name, sizeof Setting.Name) == 0) {
      ZeroMem(Text, Room);
      IoWrite16(SELECTOR_PORT, SwapBytes16(Setting.Selector));
      IoReadFifo8(DATA_PORT, MIN(SwapBytes32(Setting.Size), Room - 1), Text);
      return TRUE;
    }
  }
  return FALSE;
}

EFI_STATUS EFIAPI LabEntry(EFI_HANDLE Image, EFI_SYSTEM_TABLE *System) {
  EFI_HANDLE Handle = NULL;
  CHAR8 Text[8];
  BOOLEAN Intel =
      ReadSetting("opt/rimm/save-state", Text, sizeof Text) && AsciiStrCmp(Text, "intel") == 0;
  UINT64 Bits = ReadSetting("opt/rimm/encryption-bit", Text, sizeof Text)
                    ? LShiftU64(1, AsciiStrDecimalToUintn(Text) % 64)
                    : 0;
  EFI_STATUS Status = InstallDispatchers(&Handle);
  return EFI_ERROR(Status) || (!Intel && Bits == 0) ? Status
                                                    : InstallProcessor(&Handle, Intel, Bits);
}
