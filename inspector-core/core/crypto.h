// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The Inspector's use of OpenSSL. Only the hash functions may run on several CPUs at once.

#ifndef RIMM_CRYPTO_H
#define RIMM_CRYPTO_H

#include "openssl.h"
#include "rimm_inspector.h"

#define RIMM_ARENA_SIZE ((size_t)1 << 20)
#define RIMM_SECRET_SIZE 32U
#define RIMM_LANES 4U

#define RIMM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RIMM_LABEL(text) ((rimm_bytes){(const uint8_t *)(text), sizeof(text) - 1})

// features.c

typedef struct {
  bool sha_ni, ssse3, aes_ni, rdseed, rdrand;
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

// curve.c

// These give NULL on failure.
EC_KEY *rimm_key_generate(uint8_t point[WIRE_KEY_SIZE]);
EC_KEY *rimm_key_import(const uint8_t point[WIRE_KEY_SIZE]);

bool rimm_sign(EC_KEY *key, const rimm_bytes *parts, size_t count, uint8_t *signature);
bool rimm_verify(EC_KEY *key, const rimm_bytes *parts, size_t count, const uint8_t *signature);

// ECDH and HKDF: the Bin key, then the Result key.
bool rimm_agree(const EC_KEY *ours, const EC_KEY *theirs, const rimm_digest *transcript,
                uint8_t keys[2][RIMM_SECRET_SIZE]);

#endif
