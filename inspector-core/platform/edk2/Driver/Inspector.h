/** @file
  The Inspector as an SMM driver.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef INSPECTOR_H
#define INSPECTOR_H

#include "rimm_inspector.h"

#include <Library/BaseLib.h>
#include <Library/BaseMemoryLib.h>
#include <Library/MemoryAllocationLib.h>
#include <Library/PcdLib.h>
#include <Library/SmmServicesTableLib.h>
#include <Library/UefiBootServicesTableLib.h>
#include <PiSmm.h>

/** Measures the time-stamp counter against the platform's timer. **/
EFI_STATUS CalibrateClock(VOID);

/** Finds the ACPI power-management timer, and checks that it runs. Needs boot services. **/
EFI_STATUS FindTimer(VOID);

/** Finds the service that tells an empty CPU slot from a CPU that is late. **/
VOID FindCpuService(VOID);

/** Copies the machine's RAM and SMRAM ranges into SMRAM. Needs boot services. **/
EFI_STATUS CaptureMemoryMap(rimm_machine *Machine);

#endif
