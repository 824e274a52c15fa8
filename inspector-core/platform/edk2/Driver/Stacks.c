/** @file
  The Inspector's own stacks. Curve arithmetic needs more than some platforms give each CPU, and
  others need more than the Inspector does, so the platform's setting is left alone.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Protocol/SmmMemoryAttribute.h>

#define STACK_SIZE SIZE_32KB
#define STRIDE (EFI_PAGE_SIZE + STACK_SIZE) // with a guard page below

STATIC UINT8 *mStacks;

VOID EFIAPI CallWithStack(VOID *Argument, EFI_AP_PROCEDURE Procedure, VOID *Top);

EFI_STATUS MakeStacks(UINTN Count) {
  EDKII_SMM_MEMORY_ATTRIBUTE_PROTOCOL *Attributes = NULL;
  mStacks = AllocatePages(EFI_SIZE_TO_PAGES(Count * STRIDE));
  if (mStacks == NULL) {
    return EFI_OUT_OF_RESOURCES;
  }
  gSmst->SmmLocateProtocol(&gEdkiiSmmMemoryAttributeProtocolGuid, NULL, (VOID **)&Attributes);
  for (UINTN Index = 0; Index < Count && Attributes != NULL; Index++) {
    Attributes->SetMemoryAttributes(Attributes, (UINTN)mStacks + Index * STRIDE, EFI_PAGE_SIZE,
                                    EFI_MEMORY_RP);
  }
  return EFI_SUCCESS;
}

VOID RunOnStack(UINTN Number, EFI_AP_PROCEDURE Procedure, VOID *Argument) {
  CallWithStack(Argument, Procedure, mStacks + (Number + 1) * STRIDE);
}
