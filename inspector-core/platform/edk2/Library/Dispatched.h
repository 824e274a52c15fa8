/** @file
  What the sources that go through one of the platform's dispatchers have in common.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef DISPATCHED_H
#define DISPATCHED_H

#include <Library/RimmSmiSourceLib.h>
#include <Library/SmmServicesTableLib.h>

/** Has the dispatcher call `Handler` for each SMI that is the Inspector's. **/
EFI_STATUS RegisterWithDispatcher(UINT8 Command, EFI_SMM_HANDLER_ENTRY_POINT2 Handler);

#endif
