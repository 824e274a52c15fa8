/** @file
  For a BMC, which cannot write the command port, and raises the SMI on a general-purpose input.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Dispatched.h"

#include <Library/PcdLib.h>
#include <Protocol/SmmGpiDispatch2.h>

STATIC_ASSERT(FixedPcdGet64(PcdRimmGpi) != MAX_UINT64, "set PcdRimmGpi to the BMC's input");

EFI_STATUS RegisterWithDispatcher(UINT8 Command, EFI_SMM_HANDLER_ENTRY_POINT2 Handler) {
  EFI_SMM_GPI_DISPATCH2_PROTOCOL *Dispatcher;
  EFI_SMM_GPI_REGISTER_CONTEXT Context = {FixedPcdGet64(PcdRimmGpi)};
  EFI_HANDLE Handle;
  EFI_STATUS Status =
      gSmst->SmmLocateProtocol(&gEfiSmmGpiDispatch2ProtocolGuid, NULL, (VOID **)&Dispatcher);
  return EFI_ERROR(Status) ? Status : Dispatcher->Register(Dispatcher, Handler, &Context, &Handle);
}
