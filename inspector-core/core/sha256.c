// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// SHA-256, one stream or four. One stream leaves most of a core idle, as each round waits for the
// one before it.

#include "crypto.h"

#define BLOCK ((size_t)64)

void rimm_sha256(const rimm_bytes *parts, size_t count, rimm_digest *digest) {
  SHA256_CTX context;
  SHA256_Init(&context);
  for (size_t i = 0; i < count; i++) {
    SHA256_Update(&context, parts[i].bytes, parts[i].length);
  }
  SHA256_Final(digest->bytes, &context);
}

// Writes a message's last bytes and its padding (FIPS 180-4, 5.1.1). Returns how many blocks.
static int pad(rimm_bytes message, uint8_t tail[2 * BLOCK]) {
  size_t left = message.length % BLOCK;
  size_t blocks = left + 1 + sizeof(uint64_t) <= BLOCK ? 1 : 2;
  uint64_t bits = __builtin_bswap64((uint64_t)message.length * 8);
  rimm_fill(tail, 0, BLOCK);
  if (left) {
    rimm_fill(tail + BLOCK, 0, BLOCK);
    rimm_copy(tail, message.bytes + message.length - left, left);
  }
  tail[left] = 0x80;
  rimm_copy(tail + blocks * BLOCK - sizeof bits, &bits, sizeof bits);
  return (int)blocks;
}

// OpenSSL's routine stops at the first pair of lanes with no block, so each message has one.
static void hash_together(const rimm_bytes *messages, rimm_digest *const *digests, size_t count) {
  SHA256_CTX initial;
  SHA256_MB_CTX context;
  HASH_DESC bodies[RIMM_LANES] = {0};
  HASH_DESC tails[RIMM_LANES] = {0};
  uint8_t padded[RIMM_LANES][2 * BLOCK];
  SHA256_Init(&initial);
  for (size_t word = 0; word < 8; word++) {
    for (size_t lane = 0; lane < RIMM_LANES; lane++) {
      context.h[word][lane] = initial.h[word];
    }
  }
  for (size_t lane = 0; lane < count; lane++) {
    bodies[lane] = (HASH_DESC){messages[lane].bytes, (int)(messages[lane].length / BLOCK)};
    tails[lane] = (HASH_DESC){padded[lane], pad(messages[lane], padded[lane])};
  }
  sha256_multi_block(&context, bodies, 1);
  sha256_multi_block(&context, tails, 1);
  for (size_t lane = 0; lane < count; lane++) {
    for (size_t word = 0; word < 8; word++) {
      uint32_t big_endian = __builtin_bswap32(context.h[word][lane]);
      rimm_copy(digests[lane]->bytes + word * sizeof big_endian, &big_endian, sizeof big_endian);
    }
  }
}

void rimm_sha256_each(const rimm_bytes *messages, rimm_digest *const *digests, size_t count) {
  rimm_bytes lanes[RIMM_LANES];
  rimm_digest *outputs[RIMM_LANES];
  size_t filled = 0;
  for (size_t i = 0; i < count; i++) {
    if (!rimm_cpu_has.ssse3 || messages[i].length < BLOCK) {
      rimm_sha256(&messages[i], 1, digests[i]);
      continue;
    }
    lanes[filled] = messages[i];
    outputs[filled++] = digests[i];
    if (filled == RIMM_LANES) {
      hash_together(lanes, outputs, filled);
      filled = 0;
    }
  }
  if (filled == 1) {
    rimm_sha256(lanes, 1, outputs[0]);
  } else if (filled) {
    hash_together(lanes, outputs, filled);
  }
}
