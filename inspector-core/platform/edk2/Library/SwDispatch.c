/** @file
  For platforms that have the PI software-SMI dispatcher, as most boards do.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Dispatched.h"

#include <Protocol/SmmSwDispatch2.h>

EFI_STATUS RegisterWithDispatcher(UINT8 Command, EFI_SMM_HANDLER_ENTRY_POINT2 Handler) {
  EFI_SMM_SW_DISPATCH2_PROTOCOL *Dispatcher;
  EFI_SMM_SW_REGISTER_CONTEXT Context = {Command};
  EFI_HANDLE Handle;
  EFI_STATUS Status =
      gSmst->SmmLocateProtocol(&gEfiSmmSwDispatch2ProtocolGuid, NULL, (VOID **)&Dispatcher);
  return EFI_ERROR(Status) ? Status : Dispatcher->Register(Dispatcher, Handler, &Context, &Handle);
}
