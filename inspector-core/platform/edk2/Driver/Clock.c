/** @file
  The clock is the time-stamp counter: the platform's timer takes a microsecond to read.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#include "Inspector.h"

#include <Library/TimerLib.h>

#define CALIBRATION_US 20000

typedef struct {
  UINT64 Tsc;
  UINT64 Timer;
} INSTANT;

STATIC UINT64 mNsPerTick; // with 32 bits of fraction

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
  return (UINT64)((unsigned __int128)__builtin_ia32_rdtsc() * mNsPerTick >> 32);
}
