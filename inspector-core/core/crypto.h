// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The Inspector's use of OpenSSL. Only hashes and tags may run on several CPUs at once.

#ifndef RIMM_CRYPTO_H
#define RIMM_CRYPTO_H

#include "openssl.h"
#include "rimm_inspector.h"

#define RIMM_ARENA_SIZE ((size_t)1 << 20)
#define RIMM_SECRET_SIZE 32U
#define RIMM_LANES 4U

// A channel's keys, in the order in which they are derived.
enum { RIMM_BIN_KEY, RIMM_RESULT_KEY, RIMM_TAG_KEY, RIMM_KEYS };

#define RIMM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RIMM_LABEL(text) ((rimm_bytes){(const uint8_t *)(text), sizeof(text) - 1})

// features.c

typedef struct {
  bool sha_ni, ssse3, aes_ni, pclmul, rdseed, rdrand;
} rimm_features;

extern rimm_features rimm_cpu_has;

// Also keeps OpenSSL from using any register that SMI entry does not save.
void rimm_choose_features(uint32_t without);

// random.c

bool rimm_random(void *bytes, size_t length);
bool rimm_give_openssl_randomness(void);

// arena.c

bool rimm_give_openssl_arena(void *memory);

// sha256.c

// One digest of all the parts, joined.
void rimm_sha256(const rimm_bytes *parts, size_t count, rimm_digest *digest);

// One digest for each message.
void rimm_sha256_each(const rimm_bytes *messages, rimm_digest *const *digests, size_t count);

// seal.c

typedef struct {
  AES_KEY schedule;
  GCM128_CONTEXT *gcm; // points at `schedule`, so a cipher does not move
} rimm_cipher;

bool rimm_cipher_set(rimm_cipher *cipher, const uint8_t key[RIMM_SECRET_SIZE]);
void rimm_cipher_forget(rimm_cipher *cipher);

// Both work in place on a frame's body, which ends in the tag.
void rimm_seal(rimm_cipher *cipher, const wire_header *header, uint8_t *body);
bool rimm_open(rimm_cipher *cipher, const wire_header *header, uint8_t *body);

// Each worker has a context of its own.
typedef struct {
  rimm_cipher of_worker[RIMM_MAX_WORKERS];
} rimm_tagger;

bool rimm_tagger_set(rimm_tagger *tagger, const uint8_t key[RIMM_SECRET_SIZE], uint32_t workers);
void rimm_tagger_forget(rimm_tagger *tagger);

// The GMAC of all the parts, joined, which lie at `address`. `next` is only fetched into the cache.
void rimm_tag(const rimm_tagger *tagger, uint32_t worker, uint64_t address, const rimm_bytes *parts,
              size_t count, rimm_bytes next, uint8_t tag[WIRE_TAG_SIZE]);

// curve.c

// These give NULL on failure.
EC_KEY *rimm_key_generate(uint8_t point[WIRE_KEY_SIZE]);
EC_KEY *rimm_key_import(const uint8_t point[WIRE_KEY_SIZE]);

bool rimm_sign(EC_KEY *key, const rimm_bytes *parts, size_t count, uint8_t *signature);
bool rimm_verify(EC_KEY *key, const rimm_bytes *parts, size_t count, const uint8_t *signature);

// ECDH and HKDF.
bool rimm_agree(const EC_KEY *ours, const EC_KEY *theirs, const rimm_digest *transcript,
                uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE]);

#endif
