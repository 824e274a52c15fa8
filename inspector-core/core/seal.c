// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// AES-256-GCM and GMAC. The key schedule and the GHASH table are made once, at the handshake.

#include "crypto.h"
#include "machine.h"

// As many lines as a CPU can have on their way at once.
#define SLICE 1024U

bool rimm_cipher_set(rimm_cipher *cipher, const uint8_t key[RIMM_SECRET_SIZE]) {
  set_key_f *expand = AES_set_encrypt_key;
  block128_f *encrypt = AES_encrypt;
  if (rimm_cpu_has.aes_ni) {
    expand = aesni_set_encrypt_key;
    encrypt = aesni_encrypt;
  } else if (rimm_cpu_has.ssse3) {
    expand = vpaes_set_encrypt_key;
    encrypt = vpaes_encrypt;
  }
  rimm_cipher_forget(cipher);
  expand(key, 8 * RIMM_SECRET_SIZE, &cipher->schedule);
  cipher->gcm = CRYPTO_gcm128_new(&cipher->schedule, encrypt);
  return cipher->gcm != NULL;
}

void rimm_cipher_forget(rimm_cipher *cipher) {
  CRYPTO_gcm128_release(cipher->gcm);
  OPENSSL_cleanse(cipher, sizeof *cipher);
}

static void set_nonce(GCM128_CONTEXT *gcm, uint64_t number) {
  uint8_t nonce[12] = {0};
  rimm_copy(nonce + sizeof nonce - sizeof number, &number, sizeof number);
  CRYPTO_gcm128_setiv(gcm, nonce, sizeof nonce);
}

// Returns the length of the text.
static size_t begin(rimm_cipher *cipher, const wire_header *header) {
  set_nonce(cipher->gcm, header->counter);
  CRYPTO_gcm128_aad(cipher->gcm, (const uint8_t *)header, sizeof *header);
  return header->length - WIRE_TAG_SIZE;
}

void rimm_seal(rimm_cipher *cipher, const wire_header *header, uint8_t *body) {
  size_t length = begin(cipher, header);
  if (rimm_cpu_has.aes_ni) {
    CRYPTO_gcm128_encrypt_ctr32(cipher->gcm, body, body, length, aesni_ctr32_encrypt_blocks);
  } else {
    CRYPTO_gcm128_encrypt(cipher->gcm, body, body, length);
  }
  CRYPTO_gcm128_tag(cipher->gcm, body + length, WIRE_TAG_SIZE);
}

bool rimm_open(rimm_cipher *cipher, const wire_header *header, uint8_t *body) {
  size_t length = begin(cipher, header);
  if (rimm_cpu_has.aes_ni) {
    CRYPTO_gcm128_decrypt_ctr32(cipher->gcm, body, body, length, aesni_ctr32_encrypt_blocks);
  } else {
    CRYPTO_gcm128_decrypt(cipher->gcm, body, body, length);
  }
  return CRYPTO_gcm128_finish(cipher->gcm, body + length, WIRE_TAG_SIZE) == 0;
}

bool rimm_tagger_set(rimm_tagger *tagger, const uint8_t key[RIMM_SECRET_SIZE], uint32_t workers) {
  bool good = true;
  for (uint32_t i = 0; good && i < workers; i++) {
    good = rimm_cipher_set(&tagger->of_worker[i], key);
  }
  return good;
}

void rimm_tagger_forget(rimm_tagger *tagger) {
  for (size_t i = 0; i < RIMM_COUNT(tagger->of_worker); i++) {
    rimm_cipher_forget(&tagger->of_worker[i]);
  }
}

// Every line of `next` is asked for, as asking for only some throws the CPU's own prefetcher off.
static void add_part(GCM128_CONTEXT *gcm, rimm_bytes part, rimm_bytes next) {
  for (size_t at = 0; at < part.length; at += SLICE) {
    rimm_prefetch(next, at, at + SLICE);
    CRYPTO_gcm128_aad(gcm, part.bytes + at, rimm_min(SLICE, part.length - at));
  }
}

void rimm_tag(const rimm_tagger *tagger, uint32_t worker, uint64_t address, const rimm_bytes *parts,
              size_t count, rimm_bytes next, uint8_t tag[WIRE_TAG_SIZE]) {
  GCM128_CONTEXT *gcm = tagger->of_worker[worker].gcm;
  set_nonce(gcm, address);
  for (size_t i = 0; i < count; i++) {
    add_part(gcm, parts[i], i + 1 < count ? parts[i + 1] : next);
  }
  CRYPTO_gcm128_tag(gcm, tag, WIRE_TAG_SIZE);
}
