/** @file
  The mailbox is a window at a fixed address, which the chipset passes on to a BMC over LPC or eSPI.
  The platform must have opened and locked that window by the end of DXE.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include <Library/PcdLib.h>
#include <Library/RimmMailboxLib.h>

EFI_STATUS EFIAPI RimmMailboxOpen(UINTN Size, OUT EFI_PHYSICAL_ADDRESS *Address) {
  *Address = FixedPcdGet64(PcdRimmMailboxBase);
  return *Address != 0 ? EFI_SUCCESS : EFI_NOT_FOUND;
}

EFI_STATUS EFIAPI RimmMailboxVouch(CONST UINT8 *Key, UINTN KeySize) { return EFI_UNSUPPORTED; }
