/** @file
  For a board with no BMC. The mailbox is reserved memory, which an ACPI table shows to an agent in
  the OS. No trusted HCM sees the boot, so the Inspector's key is recorded in the TPM.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include <IndustryStandard/Acpi.h>
#include <Library/BaseMemoryLib.h>
#include <Library/PcdLib.h>
#include <Library/RimmMailboxLib.h>
#include <Library/UefiBootServicesTableLib.h>
#include <Protocol/AcpiTable.h>
#include <Protocol/Tcg2Protocol.h>

STATIC_ASSERT(FixedPcdGet32(PcdRimmMailboxSize) == SIZE_256KB, "the agent expects 256 KiB");

#define KEY_PCR 6 // the platform maker's own
#define KEY_LABEL "rimm inspector 1"
#define LABEL_SIZE (sizeof KEY_LABEL - 1)
#define MAX_KEY_SIZE 65

#pragma pack(1)
// The UEFI specification's ACPI data table, whose GUID says what its data is.
typedef struct {
  EFI_ACPI_DESCRIPTION_HEADER Header;
  EFI_GUID Identifier;
  UINT16 DataOffset;
  UINT16 CommandPort;
  UINT64 Address;
} MAILBOX_TABLE;

typedef struct {
  UINT32 Size;
  EFI_TCG2_EVENT_HEADER Header;
  UINT8 Data[LABEL_SIZE + MAX_KEY_SIZE];
} KEY_EVENT;
#pragma pack()

STATIC EFI_STATUS Publish(EFI_PHYSICAL_ADDRESS Address) {
  MAILBOX_TABLE Table = {
      .Header = {.Signature = SIGNATURE_32('U', 'E', 'F', 'I'),
                 .Length = sizeof Table,
                 .Revision = 1,
                 .OemId = {'R', 'I', 'M', 'M', ' ', ' '},
                 .OemTableId = SIGNATURE_64('M', 'A', 'I', 'L', 'B', 'O', 'X', ' ')},
      .Identifier = gRimmMailboxTableGuid,
      .DataOffset = OFFSET_OF(MAILBOX_TABLE, CommandPort),
      .CommandPort = FixedPcdGet16(PcdRimmSmiCommandPort),
      .Address = Address,
  };
  EFI_ACPI_TABLE_PROTOCOL *Acpi;
  UINTN Handle;
  EFI_STATUS Status = gBS->LocateProtocol(&gEfiAcpiTableProtocolGuid, NULL, (VOID **)&Acpi);
  return EFI_ERROR(Status) ? Status : Acpi->InstallAcpiTable(Acpi, &Table, sizeof Table, &Handle);
}

EFI_STATUS EFIAPI RimmMailboxOpen(UINTN Size, OUT EFI_PHYSICAL_ADDRESS *Address) {
  *Address = BASE_4GB - 1;
  EFI_STATUS Status = gBS->AllocatePages(AllocateMaxAddress, EfiReservedMemoryType,
                                         EFI_SIZE_TO_PAGES(Size), Address);
  if (EFI_ERROR(Status)) {
    return Status;
  }
  ZeroMem((VOID *)(UINTN)*Address, Size); // RAM outlasts a warm reset
  return Publish(*Address);
}

// With no key, the bare label is recorded: a key that later code adds is then a second one.
EFI_STATUS EFIAPI RimmMailboxVouch(CONST UINT8 *Key, UINTN KeySize) {
  if (KeySize > MAX_KEY_SIZE) {
    return EFI_BAD_BUFFER_SIZE;
  }
  EFI_TCG2_PROTOCOL *Tcg2;
  if (EFI_ERROR(gBS->LocateProtocol(&gEfiTcg2ProtocolGuid, NULL, (VOID **)&Tcg2))) {
    return EFI_NOT_FOUND;
  }
  UINTN Length = LABEL_SIZE + KeySize;
  KEY_EVENT Event = {
      .Size = (UINT32)(OFFSET_OF(KEY_EVENT, Data) + Length),
      .Header = {sizeof Event.Header, EFI_TCG2_EVENT_HEADER_VERSION, KEY_PCR, EV_COMPACT_HASH},
  };
  CopyMem(Event.Data, KEY_LABEL, LABEL_SIZE);
  CopyMem(Event.Data + LABEL_SIZE, Key, KeySize);
  EFI_STATUS Status = Tcg2->HashLogExtendEvent(Tcg2, 0, (UINTN)Event.Data, Length, (VOID *)&Event);
  return EFI_ERROR(Status) ? EFI_DEVICE_ERROR : EFI_SUCCESS;
}
