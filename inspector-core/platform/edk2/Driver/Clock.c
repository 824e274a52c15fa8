/** @file
  The fast clock is the time-stamp counter, which the OS can write. The steady one is the ACPI
  power-management timer, which it cannot, but which takes a microsecond to read.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <IndustryStandard/Acpi.h>
#include <Library/IoLib.h>
#include <Library/TimerLib.h>
#include <Library/UefiLib.h>

#define CALIBRATION_US 20000
#define TIMER_NS_PER_TICK 279 // at 3.579545 MHz, rounded down
#define TIMER_TRIES 256

typedef struct {
  UINT64 Tsc;
  UINT64 Timer;
} INSTANT;

STATIC UINT64 mNsPerTick; // with 32 bits of fraction

STATIC UINT16 mTimerPort;
STATIC UINT32 mTimerMask = BIT24 - 1;

// The best of several tries, as any one may be interrupted.
STATIC INSTANT ReadBothClocks(VOID) {
  INSTANT Best = {0};
  UINT64 Narrowest = MAX_UINT64;
  for (UINTN Try = 0; Try < 16; Try++) {
    UINT64 Before = AsmReadTsc();
    UINT64 Timer = GetPerformanceCounter();
    UINT64 Width = AsmReadTsc() - Before;
    if (Width < Narrowest) {
      Narrowest = Width;
      Best = (INSTANT){Before + Width / 2, Timer};
    }
  }
  return Best;
}

EFI_STATUS CalibrateClock(VOID) {
  UINT64 First;
  UINT64 Last;
  GetPerformanceCounterProperties(&First, &Last);
  INSTANT From = ReadBothClocks();
  MicroSecondDelay(CALIBRATION_US);
  INSTANT To = ReadBothClocks();

  UINT64 Earlier = First < Last ? From.Timer : To.Timer;
  UINT64 Later = First < Last ? To.Timer : From.Timer;
  UINT64 Period = MAX(First, Last) - MIN(First, Last) + 1;
  UINT64 Ns = GetTimeInNanoSecond(Later - Earlier + (Later < Earlier ? Period : 0));
  if (To.Tsc <= From.Tsc || Ns == 0) {
    return EFI_UNSUPPORTED;
  }
  UINT64 Ticks = To.Tsc - From.Tsc;
  for (; Ns > MAX_UINT32; Ns /= 2) {
    Ticks /= 2;
  }
  mNsPerTick = (Ns << 32) / MAX(Ticks, 1);
  return EFI_SUCCESS;
}

uint64_t rimm_platform_now_ns(void) {
  return (UINT64)((unsigned __int128)__builtin_ia32_rdtsc() * mNsPerTick >> 32) & MAX_INT64;
}

// False if it stands still, as a register that the OS has mapped over its port would.
STATIC BOOLEAN ReadTimer(UINT32 *Ticks) {
  UINT32 First = IoRead32(mTimerPort);
  for (UINTN Try = 0; Try < TIMER_TRIES; Try++) {
    *Ticks = IoRead32(mTimerPort);
    if (*Ticks != First) {
      return TRUE;
    }
  }
  return FALSE;
}

EFI_STATUS FindTimer(VOID) {
  CONST EFI_ACPI_2_0_FIXED_ACPI_DESCRIPTION_TABLE *Fadt =
      (VOID *)EfiLocateFirstAcpiTable(EFI_ACPI_2_0_FIXED_ACPI_DESCRIPTION_TABLE_SIGNATURE);
  mTimerPort = FixedPcdGet16(PcdRimmTimerPort);
  if (mTimerPort == 0 && Fadt != NULL) {
    mTimerPort = (UINT16)Fadt->PmTmrBlk;
    mTimerMask = Fadt->Flags & EFI_ACPI_2_0_TMR_VAL_EXT ? MAX_UINT32 : mTimerMask;
  }
  UINT32 Ticks;
  return mTimerPort != 0 && ReadTimer(&Ticks) ? EFI_SUCCESS : EFI_NOT_FOUND;
}

// Whole turns of the timer between two calls, of 4.7 s each with 24 bits, are lost.
uint64_t rimm_platform_steady_ns(void) {
  STATIC UINT64 Ns;
  STATIC UINT32 Before;
  UINT32 Ticks;
  if (ReadTimer(&Ticks)) {
    Ns += (UINT64)((Ticks - Before) & mTimerMask) * TIMER_NS_PER_TICK;
    Before = Ticks;
  }
  return Ns;
}
