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

/** Calls the roll, and finds out how other CPUs can be given work, and so how many workers. **/
VOID TestCpus(rimm_machine *Machine);

/** Before each SMI of ours: no CPU has been given work yet. **/
VOID ForgetHelpers(VOID);

/** Finds out which layout the save state has, and how it is read. **/
EFI_STATUS FindSaveState(rimm_machine *Machine);

/** Allocates a stack for each worker. Number 0 is that of the CPU that leads. **/
EFI_STATUS MakeStacks(UINTN Count);
VOID RunOnStack(UINTN Number, EFI_AP_PROCEDURE Procedure, VOID *Argument);

/** Copies the machine's RAM and SMRAM ranges into SMRAM. Needs boot services. **/
EFI_STATUS CaptureMemoryMap(rimm_machine *Machine);

#endif
