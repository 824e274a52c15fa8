/** @file
  What real boards have and QEMU lacks.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef LAB_H
#define LAB_H

#include <Library/BaseLib.h>
#include <Library/BaseMemoryLib.h>
#include <Library/IoLib.h>
#include <Library/PcdLib.h>
#include <Library/SmmServicesTableLib.h>
#include <PiSmm.h>

EFI_STATUS InstallDispatchers(EFI_HANDLE *Handle);
EFI_STATUS InstallProcessor(EFI_HANDLE *Handle, BOOLEAN Intel, UINT64 EncryptionBits);

#endif
