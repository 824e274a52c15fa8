/** @file
  Platform hook: where the mailbox is, and who vouches for the Inspector's key.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef RIMM_MAILBOX_LIB_H
#define RIMM_MAILBOX_LIB_H

#include <PiSmm.h>

/**
  Finds the mailbox and makes it accessible. Called once, in SMM, at the end of DXE, when PCI has
  its addresses and only the platform's own code has run. The address is never asked for again.

  @retval EFI_BAD_BUFFER_SIZE  It is smaller than Size. The Inspector asks again for half as much.
**/
EFI_STATUS EFIAPI RimmMailboxOpen(UINTN Size, OUT EFI_PHYSICAL_ADDRESS *Address);

/**
  Called right after, with this boot's public key. KeySize is 0 if the Inspector could not start.

  @retval EFI_UNSUPPORTED  A resident HCM pins the key, and the Inspector waits for that.
  @retval EFI_SUCCESS      The platform has recorded the key where a BEM can verify it.
  @return                  Any other error: the Inspector stays silent until the next reset.
**/
EFI_STATUS EFIAPI RimmMailboxVouch(CONST UINT8 *Key, UINTN KeySize);

#endif
