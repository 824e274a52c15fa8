// SPDX-License-Identifier: BSD-2-Clause-Patent

#include "channel.h"

#define MINUTE_NS 60000000000ULL

bool rimm_rate_allows(rimm_rate *rate, uint32_t per_minute) {
  uint64_t now_ns = rimm_platform_steady_ns();
  uint64_t passed = now_ns > rate->seen_ns ? now_ns - rate->seen_ns : 0;
  rate->seen_ns = now_ns;
  rate->debt_ns -= passed < rate->debt_ns ? passed : rate->debt_ns;
  if (rate->debt_ns >= MINUTE_NS / 10) {
    return false;
  }
  rate->debt_ns += MINUTE_NS / per_minute;
  return true;
}
