/** @file
  What the accessor allows: the listed types of the boot memory map, less SMRAM.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Protocol/SmmAccess2.h>

#define FRAME 0x000FFFFFFFFFF000ULL
#define PRESENT BIT0
#define LARGE BIT7
#define CR4_LA57 BIT12
#define NULL_DETECTION_IN_SMM BIT1

STATIC CONST rimm_range *mRam;
STATIC UINTN mRamCount;

STATIC BOOLEAN IsRam(CONST EFI_MEMORY_DESCRIPTOR *Entry) {
  switch (Entry->Type) {
  case EfiLoaderCode:
  case EfiLoaderData:
  case EfiBootServicesCode:
  case EfiBootServicesData:
  case EfiRuntimeServicesCode:
  case EfiRuntimeServicesData:
  case EfiConventionalMemory:
  case EfiACPIReclaimMemory:
  case EfiACPIMemoryNVS:
    return Entry->NumberOfPages != 0;
  default:
    return FALSE;
  }
}

STATIC rimm_range RangeOf(UINT64 Start, UINT64 Size) {
  return (rimm_range){Start, Start + Size, (CONST UINT8 *)(UINTN)Start}; // SMM maps one to one
}

STATIC VOID InsertInOrder(rimm_range *Ranges, UINTN Count, rimm_range New) {
  for (; Count > 0 && Ranges[Count - 1].start > New.start; Count--) {
    Ranges[Count] = Ranges[Count - 1];
  }
  Ranges[Count] = New;
}

// Returns how many are left.
STATIC UINTN JoinNeighbours(rimm_range *Ranges, UINTN Count) {
  UINTN Kept = 0;
  for (UINTN Index = 0; Index < Count; Index++) {
    if (Kept > 0 && Ranges[Index].start <= Ranges[Kept - 1].end) {
      Ranges[Kept - 1].end = MAX(Ranges[Kept - 1].end, Ranges[Index].end);
    } else {
      Ranges[Kept++] = Ranges[Index];
    }
  }
  return Kept;
}

STATIC EFI_STATUS CaptureRam(rimm_machine *Machine) {
  UINTN Size = 0;
  UINTN Key;
  UINTN Stride;
  UINT32 Version;
  if (gBS->GetMemoryMap(&Size, NULL, &Key, &Stride, &Version) != EFI_BUFFER_TOO_SMALL) {
    return EFI_DEVICE_ERROR;
  }
  // These come from SMRAM, so the map does not grow.
  UINT8 *Map = AllocatePool(Size);
  rimm_range *Ram = AllocatePool(Size / Stride * sizeof *Ram);
  if (Map == NULL || Ram == NULL) {
    return EFI_OUT_OF_RESOURCES;
  }
  EFI_STATUS Status = gBS->GetMemoryMap(&Size, (VOID *)Map, &Key, &Stride, &Version);
  UINTN Count = 0;
  for (UINTN At = 0; !EFI_ERROR(Status) && At < Size; At += Stride) {
    CONST EFI_MEMORY_DESCRIPTOR *Entry = (VOID *)(Map + At);
    if (IsRam(Entry)) {
      InsertInOrder(Ram, Count++,
                    RangeOf(Entry->PhysicalStart, EFI_PAGES_TO_SIZE(Entry->NumberOfPages)));
    }
  }
  FreePool(Map);
  Machine->ram = mRam = Ram;
  Machine->ram_count = mRamCount = JoinNeighbours(Ram, Count);
  if ((FixedPcdGet8(PcdNullPointerDetectionPropertyMask) & NULL_DETECTION_IN_SMM) && Count != 0 &&
      Ram->start == 0) {
    *Ram = RangeOf(EFI_PAGE_SIZE, Ram->end - EFI_PAGE_SIZE);
  }
  return Status;
}

STATIC EFI_STATUS CaptureSmram(rimm_machine *Machine) {
  EFI_SMM_ACCESS2_PROTOCOL *Access;
  UINTN Size = 0;
  if (EFI_ERROR(gBS->LocateProtocol(&gEfiSmmAccess2ProtocolGuid, NULL, (VOID **)&Access)) ||
      Access->GetCapabilities(Access, &Size, NULL) != EFI_BUFFER_TOO_SMALL) {
    return EFI_DEVICE_ERROR;
  }
  EFI_SMRAM_DESCRIPTOR *Map = AllocatePool(Size);
  rimm_range *Smram = AllocatePool((Size / sizeof *Map + 1) * sizeof *Smram);
  if (Map == NULL || Smram == NULL) {
    return EFI_OUT_OF_RESOURCES;
  }
  EFI_STATUS Status = Access->GetCapabilities(Access, &Size, Map);
  UINTN Count = 0;
  for (; !EFI_ERROR(Status) && Count < Size / sizeof *Map; Count++) {
    InsertInOrder(Smram, Count, RangeOf(Map[Count].CpuStart, Map[Count].PhysicalSize));
  }
  if (FixedPcdGet64(PcdRimmExtraSmramSize) != 0) {
    InsertInOrder(
        Smram, Count++,
        RangeOf(FixedPcdGet64(PcdRimmExtraSmramBase), FixedPcdGet64(PcdRimmExtraSmramSize)));
  }
  FreePool(Map);
  Machine->smram = Smram;
  Machine->smram_count = JoinNeighbours(Smram, Count);
  return Status;
}

EFI_STATUS CaptureMemoryMap(rimm_machine *Machine) {
  EFI_STATUS Status = CaptureSmram(Machine);
  return EFI_ERROR(Status) ? Status : CaptureRam(Machine);
}

// The size of the page of SMM's own that maps `Address`, or 0 if none does.
STATIC UINT64 PageSizeAt(UINT64 Address, UINT64 EncryptionBits) {
  UINT64 Entry = AsmReadCr3();
  for (UINTN Shift = AsmReadCr4() & CR4_LA57 ? 48 : 39;; Shift -= 9) {
    Entry = ((CONST UINT64 *)(UINTN)(Entry & FRAME & ~EncryptionBits))[Address >> Shift & 511];
    if (!(Entry & PRESENT)) {
      return 0;
    }
    if (Shift == EFI_PAGE_SHIFT || (Entry & LARGE)) {
      return 1ULL << Shift;
    }
  }
}

// A platform that restricts SMM unmaps the memory of the OS, and hangs at a fault in it. Above
// 4 GiB, an absent page proves nothing, as some platforms map those when they are first touched.
bool rimm_platform_reads_ram(uint64_t EncryptionBits) {
  for (UINTN Index = 0; Index < mRamCount; Index++) {
    for (UINT64 At = mRam[Index].start; At < MIN(mRam[Index].end, BASE_4GB);) {
      UINT64 Size = PageSizeAt(At, EncryptionBits);
      if (Size == 0) {
        return FALSE;
      }
      At = (At | (Size - 1)) + 1;
    }
  }
  return TRUE;
}
