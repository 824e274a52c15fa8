// SPDX-License-Identifier: Apache-2.0
//
// What `rimm bench` compares the Inspector with, on the same pages and in the same process.

#include <emmintrin.h>

#include "crypto.h"
#include "hosted.h"
#include "machine.h"

#define PROTOTYPE_TASK_SIZE 272U

int AES_set_decrypt_key(const unsigned char *key, int bits, AES_KEY *schedule);
void AES_cbc_encrypt(const unsigned char *in, unsigned char *out, size_t length, const AES_KEY *key,
                     unsigned char *chain, int encrypt);

void hosted_evict(const uint8_t *const *pages, size_t count) {
  for (size_t i = 0; i < count; i++) {
    for (size_t at = 0; at < RIMM_PAGE_SIZE; at += RIMM_CACHE_LINE) {
      _mm_clflush(pages[i] + at);
    }
  }
  _mm_mfence();
}

static void hash_page(const uint8_t *page, rimm_digest *digest) {
  rimm_sha256(&(rimm_bytes){page, RIMM_PAGE_SIZE}, 1, digest);
}

static void wrap(uint8_t *task, bool sealing) {
  static const uint8_t key[RIMM_SECRET_SIZE] = {1}; // nothing is protected: only the time counts
  uint8_t chain[16] = {0};
  uint8_t mac[RIMM_DIGEST_SIZE];
  AES_KEY schedule;
  (sealing ? AES_set_encrypt_key : AES_set_decrypt_key)(key, 8 * sizeof key, &schedule);
  AES_cbc_encrypt(task, task, PROTOTYPE_TASK_SIZE, &schedule, chain, sealing);
  HMAC(EVP_sha256(), key, sizeof key, task, PROTOTYPE_TASK_SIZE, mac, NULL);
}

// After the 2020 prototype: one page a Task, AES-256-CBC and HMAC each way, no CPU extension.
static void measure_as_prototype(const uint8_t *const *pages, size_t count) {
  unsigned int caps[RIMM_COUNT(OPENSSL_ia32cap_P)];
  uint8_t task[PROTOTYPE_TASK_SIZE] = {0};
  rimm_copy(caps, OPENSSL_ia32cap_P, sizeof caps);
  OPENSSL_ia32cap_P[1] = OPENSSL_ia32cap_P[2] = 0;
  for (size_t i = 0; i < count; i++) {
    wrap(task, false);
    hash_page(pages[i], (rimm_digest *)task);
    wrap(task, true);
  }
  rimm_copy(OPENSSL_ia32cap_P, caps, sizeof caps);
}

// The Inspector's hashing with nothing around it: what the CPU allows at that moment.
static void hash_in_lanes(const uint8_t *const *pages, size_t count) {
  for (size_t first = 0; first < count; first += RIMM_LANES) {
    size_t lanes = rimm_min(count - first, RIMM_LANES);
    rimm_bytes messages[RIMM_LANES];
    rimm_digest digests[RIMM_LANES];
    rimm_digest *outputs[RIMM_LANES];
    for (size_t i = 0; i < lanes; i++) {
      messages[i] = (rimm_bytes){pages[first + i], RIMM_PAGE_SIZE};
      outputs[i] = &digests[i];
    }
    rimm_sha256_each(messages, outputs, lanes);
  }
}

uint64_t hosted_compare(hosted_method method, const uint8_t *const *pages, size_t count) {
  hosted_stopwatch started = hosted_start_stopwatch();
  if (method == HOSTED_PROTOTYPE) {
    measure_as_prototype(pages, count);
  } else if (method == HOSTED_MULTI_BLOCK) {
    hash_in_lanes(pages, count);
  } else {
    for (size_t i = 0; i < count; i++) {
      rimm_digest digest;
      hash_page(pages[i], &digest);
    }
  }
  return hosted_read_stopwatch(started);
}
