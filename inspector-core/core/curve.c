// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// P-256: keys, signatures and key agreement.

#include "crypto.h"

#define SCALAR_SIZE 32

static EC_KEY *kept_if(bool good, EC_KEY *key) {
  if (!good) {
    EC_KEY_free(key);
    ERR_clear_error();
    return NULL;
  }
  return key;
}

EC_KEY *rimm_key_generate(uint8_t point[WIRE_KEY_SIZE]) {
  EC_KEY *key = EC_KEY_new_by_curve_name(NID_X9_62_prime256v1);
  bool made = key && EC_KEY_generate_key(key) &&
              EC_POINT_point2oct(EC_KEY_get0_group(key), EC_KEY_get0_public_key(key),
                                 POINT_CONVERSION_UNCOMPRESSED, point, WIRE_KEY_SIZE, NULL);
  return kept_if(made, key);
}

// OpenSSL refuses a point that is not on the curve.
EC_KEY *rimm_key_import(const uint8_t point[WIRE_KEY_SIZE]) {
  EC_KEY *key = EC_KEY_new_by_curve_name(NID_X9_62_prime256v1);
  bool uncompressed = point[0] == POINT_CONVERSION_UNCOMPRESSED;
  return kept_if(key && uncompressed && EC_KEY_oct2key(key, point, WIRE_KEY_SIZE, NULL), key);
}

bool rimm_sign(EC_KEY *key, const rimm_bytes *parts, size_t count, uint8_t *signature) {
  rimm_digest digest;
  BIGNUM *inverse = NULL;
  BIGNUM *point = NULL;
  ECDSA_SIG *made = NULL;
  rimm_sha256(parts, count, &digest);
  // Set up apart, the nonce comes straight from rimm_random().
  if (ECDSA_sign_setup(key, NULL, &inverse, &point)) {
    made = ECDSA_do_sign_ex(digest.bytes, sizeof digest, inverse, point, key);
  }
  if (made) {
    const BIGNUM *r;
    const BIGNUM *s;
    ECDSA_SIG_get0(made, &r, &s);
    BN_bn2binpad(r, signature, SCALAR_SIZE);
    BN_bn2binpad(s, signature + SCALAR_SIZE, SCALAR_SIZE);
  }
  bool good = made != NULL;
  ECDSA_SIG_free(made);
  BN_clear_free(inverse);
  BN_clear_free(point);
  return good;
}

bool rimm_verify(EC_KEY *key, const rimm_bytes *parts, size_t count, const uint8_t *signature) {
  rimm_digest digest;
  ECDSA_SIG *claimed = ECDSA_SIG_new();
  BIGNUM *r = BN_bin2bn(signature, SCALAR_SIZE, NULL);
  BIGNUM *s = BN_bin2bn(signature + SCALAR_SIZE, SCALAR_SIZE, NULL);
  bool good = false;
  rimm_sha256(parts, count, &digest);
  if (key && claimed && r && s && ECDSA_SIG_set0(claimed, r, s)) {
    good = ECDSA_do_verify(digest.bytes, sizeof digest, claimed, key) == 1;
  } else {
    BN_clear_free(r);
    BN_clear_free(s);
  }
  ECDSA_SIG_free(claimed);
  ERR_clear_error();
  return good;
}

static bool hmac(const uint8_t *key, const uint8_t *bytes, size_t length, uint8_t *mac) {
  return HMAC(EVP_sha256(), key, RIMM_SECRET_SIZE, bytes, length, mac, NULL) != NULL;
}

// RFC 5869 over OpenSSL's HMAC. EDK2's library for SMM has only a stub for HKDF itself.
static bool hkdf(const uint8_t *secret, const rimm_digest *salt,
                 uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE]) {
  static const char info[] = WIRE_LABEL_CHANNEL;
  uint8_t extracted[RIMM_SECRET_SIZE];
  uint8_t input[RIMM_SECRET_SIZE + sizeof info]; // the block before, the info, a count
  uint8_t *count = &input[sizeof input - 1];
  rimm_copy(input + RIMM_SECRET_SIZE, info, sizeof info);
  *count = 1;
  bool good = hmac(salt->bytes, secret, RIMM_SECRET_SIZE, extracted) &&
              hmac(extracted, input + RIMM_SECRET_SIZE, sizeof info, keys[0]);
  for (size_t i = 1; good && i < RIMM_KEYS; i++) {
    rimm_copy(input, keys[i - 1], RIMM_SECRET_SIZE);
    ++*count;
    good = hmac(extracted, input, sizeof input, keys[i]);
  }
  OPENSSL_cleanse(extracted, sizeof extracted);
  OPENSSL_cleanse(input, sizeof input);
  return good;
}

bool rimm_agree(const EC_KEY *ours, const EC_KEY *theirs, const rimm_digest *transcript,
                uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE]) {
  uint8_t secret[RIMM_SECRET_SIZE];
  bool good = ECDH_compute_key(secret, sizeof secret, EC_KEY_get0_public_key(theirs), ours, NULL) ==
                  (int)sizeof secret &&
              hkdf(secret, transcript, keys);
  OPENSSL_cleanse(secret, sizeof secret);
  return good;
}
