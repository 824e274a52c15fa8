// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// AES-256-GCM. The key schedule and the GHASH table are made once, at the handshake.

#include "crypto.h"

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

// Returns the length of the text.
static size_t begin(rimm_cipher *cipher, const wire_header *header) {
  uint64_t counter = header->counter;
  uint8_t nonce[12] = {0};
  rimm_copy(nonce + sizeof nonce - sizeof counter, &counter, sizeof counter);
  CRYPTO_gcm128_setiv(cipher->gcm, nonce, sizeof nonce);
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
