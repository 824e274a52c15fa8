/** @file
  Test dispatchers for software SMIs and for general-purpose inputs, with room for one handler.
  QEMU has no input that raises an SMI, so one command byte stands for a pulse on input 7.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Lab.h"

#include <Protocol/SmmGpiDispatch2.h>
#include <Protocol/SmmSwDispatch2.h>

#define APMC_EN BIT5 // a write to the command port raises an SMI
#define WIRED_GPI 7
#define PULSE 0x5A

STATIC EFI_SMM_HANDLER_ENTRY_POINT2 mHandler;
STATIC UINT8 mCommand;
STATIC union {
  EFI_SMM_SW_REGISTER_CONTEXT Sw;
  EFI_SMM_GPI_REGISTER_CONTEXT Gpi;
} mContext;

// A chipset has a status bit for this. QEMU has only the port, which keeps its value.
STATIC BOOLEAN TakeCommand(VOID) {
  UINT16 Port = FixedPcdGet16(PcdRimmSmiCommandPort);
  UINT16 EnablePort = FixedPcdGet16(PcdRimmSmiEnablePort);
  if (IoRead8(Port) != mCommand) {
    return FALSE;
  }
  UINT32 Enabled = IoRead32(EnablePort);
  IoWrite32(EnablePort, Enabled & ~APMC_EN);
  IoWrite8(Port, 0);
  IoWrite32(EnablePort, Enabled);
  return TRUE;
}

STATIC EFI_STATUS EFIAPI Dispatch(EFI_HANDLE Handle, CONST VOID *Context, VOID *Buffer,
                                  UINTN *Size) {
  if (!TakeCommand()) {
    return EFI_WARN_INTERRUPT_SOURCE_QUIESCED;
  }
  mHandler(Handle, &mContext, NULL, NULL);
  return EFI_SUCCESS;
}

STATIC EFI_STATUS Register(EFI_SMM_HANDLER_ENTRY_POINT2 Handler, UINT8 Command,
                           EFI_HANDLE *Handle) {
  if (mHandler != NULL) {
    return EFI_OUT_OF_RESOURCES;
  }
  mHandler = Handler;
  mCommand = Command;
  return gSmst->SmiHandlerRegister(Dispatch, NULL, Handle);
}

STATIC EFI_STATUS EFIAPI RegisterSw(CONST EFI_SMM_SW_DISPATCH2_PROTOCOL *This,
                                    EFI_SMM_HANDLER_ENTRY_POINT2 Handler,
                                    EFI_SMM_SW_REGISTER_CONTEXT *Context, EFI_HANDLE *Handle) {
  if (Context->SwSmiInputValue == 0 || Context->SwSmiInputValue > This->MaximumSwiValue) {
    return EFI_INVALID_PARAMETER;
  }
  mContext.Sw = *Context;
  return Register(Handler, (UINT8)Context->SwSmiInputValue, Handle);
}

STATIC EFI_STATUS EFIAPI RegisterGpi(CONST EFI_SMM_GPI_DISPATCH2_PROTOCOL *This,
                                     EFI_SMM_HANDLER_ENTRY_POINT2 Handler,
                                     CONST EFI_SMM_GPI_REGISTER_CONTEXT *Context,
                                     EFI_HANDLE *Handle) {
  if (Context->GpiNum != WIRED_GPI) {
    return EFI_INVALID_PARAMETER;
  }
  mContext.Gpi = *Context;
  return Register(Handler, PULSE, Handle);
}

STATIC EFI_STATUS EFIAPI UnregisterSw(CONST EFI_SMM_SW_DISPATCH2_PROTOCOL *This,
                                      EFI_HANDLE Handle) {
  mHandler = NULL;
  return gSmst->SmiHandlerUnRegister(Handle);
}

STATIC EFI_STATUS EFIAPI UnregisterGpi(CONST EFI_SMM_GPI_DISPATCH2_PROTOCOL *This,
                                       EFI_HANDLE Handle) {
  return UnregisterSw(NULL, Handle);
}

EFI_STATUS InstallDispatchers(EFI_HANDLE *Handle) {
  STATIC EFI_SMM_SW_DISPATCH2_PROTOCOL Sw = {RegisterSw, UnregisterSw, MAX_UINT8};
  STATIC EFI_SMM_GPI_DISPATCH2_PROTOCOL Gpi = {RegisterGpi, UnregisterGpi, WIRED_GPI + 1};
  EFI_STATUS Status = gSmst->SmmInstallProtocolInterface(Handle, &gEfiSmmSwDispatch2ProtocolGuid,
                                                         EFI_NATIVE_INTERFACE, &Sw);
  return EFI_ERROR(Status)
             ? Status
             : gSmst->SmmInstallProtocolInterface(Handle, &gEfiSmmGpiDispatch2ProtocolGuid,
                                                  EFI_NATIVE_INTERFACE, &Gpi);
}
