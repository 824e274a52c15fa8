/** @file
  For platforms that have the PI software-SMI dispatcher, as most boards do.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include <Library/RimmSmiSourceLib.h>
#include <Library/SmmServicesTableLib.h>
#include <Protocol/SmmSwDispatch2.h>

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
  EFI_SMM_SW_DISPATCH2_PROTOCOL *Dispatcher;
  EFI_SMM_SW_REGISTER_CONTEXT Context = {Command};
  EFI_HANDLE Handle;
  mOurs = Ours;
  mOther = Other;
  EFI_STATUS Status =
      gSmst->SmmLocateProtocol(&gEfiSmmSwDispatch2ProtocolGuid, NULL, (VOID **)&Dispatcher);
  if (!EFI_ERROR(Status)) {
    Status = Dispatcher->Register(Dispatcher, OnOurSmi, &Context, &Handle);
  }
  if (!EFI_ERROR(Status)) {
    // The count of other SMIs is only a metric, and the driver must stay loaded for OnOurSmi.
    gSmst->SmiHandlerRegister(OnAnySmi, NULL, &Handle);
  }
  return Status;
}
