/** @file
  How the lab makes QEMU's processor look like another. Only a build with PcdRimmLab looks for it.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef RIMM_LAB_H
#define RIMM_LAB_H

#include <PiSmm.h>
#include <Protocol/SmmCpu.h>

#define RIMM_SAVE_STATE_SIZE 0x400

typedef struct {
  /// Stands in for the platform's, if the save state is to have Intel's layout.
  EFI_SMM_CPU_PROTOCOL *Cpu;
  /// Fills `Copy` with a CPU's save state as it is to look.
  VOID(EFIAPI *CopySaveState)(UINTN Cpu, OUT UINT8 Copy[RIMM_SAVE_STATE_SIZE]);
  /// CR3 and every page-table entry are to seem to have these.
  UINT64 EncryptionBits;
} RIMM_LAB_PROTOCOL;

extern EFI_GUID gRimmLabProtocolGuid;

#endif
