/** @file
  For platforms with no software-SMI dispatcher, such as OVMF: looks at the command port on every
SMI.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include <Library/IoLib.h>
#include <Library/PcdLib.h>
#include <Library/RimmSmiSourceLib.h>
#include <Library/SmmServicesTableLib.h>

#define APMC_EN BIT5 // a write to the command port raises an SMI

STATIC UINT8 mCommand;
STATIC RIMM_SMI_CALLBACK mOurs;
STATIC RIMM_SMI_CALLBACK mOther;

// The port keeps its value, so a later SMI from another source would count as ours: a false alarm.
STATIC VOID ConsumeCommand(VOID) {
  UINT16 EnablePort = FixedPcdGet16(PcdRimmSmiEnablePort);
  if (EnablePort != 0) {
    UINT32 Enabled = IoRead32(EnablePort);
    IoWrite32(EnablePort, Enabled & ~APMC_EN);
    IoWrite8(FixedPcdGet16(PcdRimmSmiCommandPort), 0);
    IoWrite32(EnablePort, Enabled);
  }
}

STATIC EFI_STATUS EFIAPI OnAnySmi(EFI_HANDLE Handle, CONST VOID *Context, VOID *Buffer,
                                  UINTN *Size) {
  if (IoRead8(FixedPcdGet16(PcdRimmSmiCommandPort)) == mCommand) {
    ConsumeCommand();
    mOurs();
  } else {
    mOther();
  }
  return EFI_WARN_INTERRUPT_SOURCE_QUIESCED; // the other root handlers still run
}

EFI_STATUS EFIAPI RimmSmiSourceRegister(UINT8 Command, RIMM_SMI_CALLBACK Ours,
                                        RIMM_SMI_CALLBACK Other) {
  EFI_HANDLE Handle;
  mCommand = Command;
  mOurs = Ours;
  mOther = Other;
  return gSmst->SmiHandlerRegister(OnAnySmi, NULL, &Handle);
}
