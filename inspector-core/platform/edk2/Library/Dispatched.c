/** @file
  Tells the Inspector's SMIs from the others, on a platform whose dispatcher knows their source.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Dispatched.h"

STATIC RIMM_SMI_CALLBACK mOurs;
STATIC RIMM_SMI_CALLBACK mOther;
STATIC BOOLEAN mWasOurs;

STATIC EFI_STATUS EFIAPI OnOurSmi(EFI_HANDLE Handle, CONST VOID *Context, VOID *Buffer,
                                  UINTN *Size) {
  mWasOurs = TRUE;
  mOurs();
  return EFI_SUCCESS;
}

// Registered after the dispatcher's own root handler, so it runs after OnOurSmi.
STATIC EFI_STATUS EFIAPI OnAnySmi(EFI_HANDLE Handle, CONST VOID *Context, VOID *Buffer,
                                  UINTN *Size) {
  if (!mWasOurs) {
    mOther();
  }
  mWasOurs = FALSE;
  return EFI_WARN_INTERRUPT_SOURCE_QUIESCED;
}

EFI_STATUS EFIAPI RimmSmiSourceRegister(UINT8 Command, RIMM_SMI_CALLBACK Ours,
                                        RIMM_SMI_CALLBACK Other) {
  EFI_HANDLE Handle;
  mOurs = Ours;
  mOther = Other;
  EFI_STATUS Status = RegisterWithDispatcher(Command, OnOurSmi);
  if (!EFI_ERROR(Status)) {
    // The count of other SMIs is only a metric, and the driver must stay loaded for OnOurSmi.
    gSmst->SmiHandlerRegister(OnAnySmi, NULL, &Handle);
  }
  return Status;
}
