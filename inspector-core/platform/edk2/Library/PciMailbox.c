/** @file
  The mailbox is a BAR of a PCI device that a resident HCM can reach: QEMU's ivshmem, or a BMC.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include <IndustryStandard/Acpi.h>
#include <IndustryStandard/Pci.h>
#include <Library/PcdLib.h>
#include <Library/RimmMailboxLib.h>
#include <Library/UefiBootServicesTableLib.h>
#include <Protocol/PciIo.h>

STATIC EFI_STATUS OpenDevice(EFI_HANDLE Device, UINTN Size, EFI_PHYSICAL_ADDRESS *Address) {
  EFI_PCI_IO_PROTOCOL *Pci;
  EFI_ACPI_ADDRESS_SPACE_DESCRIPTOR *Bar;
  UINT32 Id;
  if (EFI_ERROR(gBS->HandleProtocol(Device, &gEfiPciIoProtocolGuid, (VOID **)&Pci)) ||
      EFI_ERROR(Pci->Pci.Read(Pci, EfiPciIoWidthUint32, PCI_VENDOR_ID_OFFSET, 1, &Id)) ||
      Id != FixedPcdGet32(PcdRimmMailboxPciId) ||
      EFI_ERROR(Pci->GetBarAttributes(Pci, FixedPcdGet8(PcdRimmMailboxBar), NULL, (VOID **)&Bar))) {
    return EFI_NOT_FOUND;
  }
  BOOLEAN Fits = Bar->ResType == ACPI_ADDRESS_SPACE_TYPE_MEM && Bar->AddrLen >= Size;
  *Address = Bar->AddrRangeMin;
  gBS->FreePool(Bar);
  if (!Fits) {
    return EFI_BAD_BUFFER_SIZE;
  }
  return Pci->Attributes(Pci, EfiPciIoAttributeOperationEnable, EFI_PCI_IO_ATTRIBUTE_MEMORY, NULL);
}

EFI_STATUS EFIAPI RimmMailboxOpen(UINTN Size, OUT EFI_PHYSICAL_ADDRESS *Address) {
  EFI_HANDLE *Devices;
  UINTN Count;
  EFI_STATUS Status =
      gBS->LocateHandleBuffer(ByProtocol, &gEfiPciIoProtocolGuid, NULL, &Count, &Devices);
  if (EFI_ERROR(Status)) {
    return Status;
  }
  Status = EFI_NOT_FOUND;
  for (UINTN Index = 0; Index < Count && Status == EFI_NOT_FOUND; Index++) {
    Status = OpenDevice(Devices[Index], Size, Address);
  }
  gBS->FreePool(Devices);
  return Status;
}

EFI_STATUS EFIAPI RimmMailboxVouch(CONST UINT8 *Key, UINTN KeySize) { return EFI_UNSUPPORTED; }
