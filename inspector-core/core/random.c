// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The one source of randomness: the CPU's. OpenSSL's own generator is never seeded or used.

#include "crypto.h"

#define TRIES 64

// Some processors report success with a constant after a resume or a microcode fault.
static bool plausible(uint64_t word) { return word != 0 && word != UINT64_MAX; }

static bool random_word(uint64_t *word) {
  uint64_t drawn = 0;
  bool ready = false;
  for (int i = 0; rimm_cpu_has.rdseed && !ready && i < TRIES; i++) {
    __asm__ volatile("rdseed %0" : "=r"(drawn), "=@ccc"(ready));
    ready = ready && plausible(drawn);
  }
  for (int i = 0; rimm_cpu_has.rdrand && !ready && i < TRIES; i++) {
    __asm__ volatile("rdrand %0" : "=r"(drawn), "=@ccc"(ready));
    ready = ready && plausible(drawn);
  }
  *word = drawn;
  return ready;
}

bool rimm_random(void *bytes, size_t length) {
  for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
    uint64_t word;
    if (!random_word(&word)) {
      return false;
    }
    rimm_copy((uint8_t *)bytes + at, &word, length - at < sizeof word ? length - at : sizeof word);
  }
  return true;
}

static int openssl_bytes(unsigned char *bytes, int length) {
  return rimm_random(bytes, (size_t)length);
}

bool rimm_give_openssl_randomness(void) {
  static const RAND_METHOD method = {.bytes = openssl_bytes, .pseudorand = openssl_bytes};
  uint64_t probe[2];
  return rimm_random(probe, sizeof probe) && probe[0] != probe[1] && RAND_set_rand_method(&method);
}
