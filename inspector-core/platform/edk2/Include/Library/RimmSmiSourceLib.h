/** @file
  Platform hook: how the Inspector hears of its SMI.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef RIMM_SMI_SOURCE_LIB_H
#define RIMM_SMI_SOURCE_LIB_H

#include <PiSmm.h>

typedef VOID(EFIAPI *RIMM_SMI_CALLBACK)(VOID);

/**
  Called once, from the driver's entry point.

  @param Command  The Inspector's command byte.
  @param Ours     To be called for each SMI that has that byte.
  @param Other    To be called for each other SMI.
**/
EFI_STATUS EFIAPI RimmSmiSourceRegister(UINT8 Command, RIMM_SMI_CALLBACK Ours,
                                        RIMM_SMI_CALLBACK Other);

#endif
