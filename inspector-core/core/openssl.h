// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The parts of OpenSSL that the Inspector uses, which are the same in 1.1.1 and 3.0. They are
// declared here because EDK2 keeps OpenSSL's headers private, and the assembly routines have none.

#ifndef RIMM_OPENSSL_H
#define RIMM_OPENSSL_H

#include <stddef.h>
#include <stdint.h>

extern unsigned int OPENSSL_ia32cap_P[4];
void OPENSSL_cleanse(void *bytes, size_t length);
int CRYPTO_set_mem_functions(void *(*allocate)(size_t, const char *, int),
                             void *(*resize)(void *, size_t, const char *, int),
                             void (*release)(void *, const char *, int));
void ERR_clear_error(void);

typedef struct {
  int (*seed)(const void *, int);
  int (*bytes)(unsigned char *, int);
  void (*cleanup)(void);
  int (*add)(const void *, int, double);
  int (*pseudorand)(unsigned char *, int);
  int (*status)(void);
} RAND_METHOD;
int RAND_set_rand_method(const RAND_METHOD *method);

typedef struct {
  unsigned int h[8], low, high, data[16], used, digest_length;
} SHA256_CTX;
int SHA256_Init(SHA256_CTX *context);
int SHA256_Update(SHA256_CTX *context, const void *bytes, size_t length);
int SHA256_Final(unsigned char *digest, SHA256_CTX *context);

typedef struct {
  _Alignas(32) uint32_t h[8][8]; // by word, then by lane
} SHA256_MB_CTX;
typedef struct {
  const unsigned char *bytes;
  int blocks;
} HASH_DESC;
void sha256_multi_block(SHA256_MB_CTX *context, const HASH_DESC *lanes, int groups_of_four);

typedef struct evp_md_st EVP_MD;
const EVP_MD *EVP_sha256(void);
unsigned char *HMAC(const EVP_MD *hash, const void *key, int key_length, const unsigned char *bytes,
                    size_t length, unsigned char *mac, unsigned int *mac_length);

typedef struct {
  _Alignas(16) unsigned int round_keys[60];
  int rounds;
} AES_KEY;
typedef void block128_f(const unsigned char *in, unsigned char *out, const void *key);
typedef void ctr128_f(const unsigned char *in, unsigned char *out, size_t blocks, const void *key,
                      const unsigned char *counter);
typedef int set_key_f(const unsigned char *key, int bits, AES_KEY *schedule);
set_key_f AES_set_encrypt_key, vpaes_set_encrypt_key, aesni_set_encrypt_key;
block128_f AES_encrypt, vpaes_encrypt, aesni_encrypt;
ctr128_f aesni_ctr32_encrypt_blocks;

typedef struct gcm128_context GCM128_CONTEXT;
GCM128_CONTEXT *CRYPTO_gcm128_new(void *key, block128_f *block);
void CRYPTO_gcm128_release(GCM128_CONTEXT *context);
void CRYPTO_gcm128_setiv(GCM128_CONTEXT *context, const unsigned char *nonce, size_t length);
int CRYPTO_gcm128_aad(GCM128_CONTEXT *context, const unsigned char *bytes, size_t length);
int CRYPTO_gcm128_encrypt(GCM128_CONTEXT *context, const unsigned char *in, unsigned char *out,
                          size_t length);
int CRYPTO_gcm128_decrypt(GCM128_CONTEXT *context, const unsigned char *in, unsigned char *out,
                          size_t length);
int CRYPTO_gcm128_encrypt_ctr32(GCM128_CONTEXT *context, const unsigned char *in,
                                unsigned char *out, size_t length, ctr128_f *stream);
int CRYPTO_gcm128_decrypt_ctr32(GCM128_CONTEXT *context, const unsigned char *in,
                                unsigned char *out, size_t length, ctr128_f *stream);
int CRYPTO_gcm128_finish(GCM128_CONTEXT *context, const unsigned char *tag, size_t length);
void CRYPTO_gcm128_tag(GCM128_CONTEXT *context, unsigned char *tag, size_t length);

typedef struct bignum_st BIGNUM;
BIGNUM *BN_bin2bn(const unsigned char *bytes, int length, BIGNUM *into);
int BN_bn2binpad(const BIGNUM *number, unsigned char *bytes, int length);
void BN_clear_free(BIGNUM *number);

#define NID_X9_62_prime256v1 415
#define POINT_CONVERSION_UNCOMPRESSED 4
typedef struct ec_key_st EC_KEY;
typedef struct ec_group_st EC_GROUP;
typedef struct ec_point_st EC_POINT;
EC_KEY *EC_KEY_new_by_curve_name(int curve);
void EC_KEY_free(EC_KEY *key);
int EC_KEY_generate_key(EC_KEY *key);
int EC_KEY_oct2key(EC_KEY *key, const unsigned char *point, size_t length, void *context);
const EC_GROUP *EC_KEY_get0_group(const EC_KEY *key);
const EC_POINT *EC_KEY_get0_public_key(const EC_KEY *key);
size_t EC_POINT_point2oct(const EC_GROUP *group, const EC_POINT *point, int form,
                          unsigned char *bytes, size_t length, void *context);
int ECDH_compute_key(void *secret, size_t length, const EC_POINT *theirs, const EC_KEY *ours,
                     void *derive);

typedef struct ECDSA_SIG_st ECDSA_SIG;
ECDSA_SIG *ECDSA_SIG_new(void);
void ECDSA_SIG_free(ECDSA_SIG *signature);
void ECDSA_SIG_get0(const ECDSA_SIG *signature, const BIGNUM **r, const BIGNUM **s);
int ECDSA_SIG_set0(ECDSA_SIG *signature, BIGNUM *r, BIGNUM *s);
int ECDSA_sign_setup(EC_KEY *key, void *context, BIGNUM **inverse, BIGNUM **r);
ECDSA_SIG *ECDSA_do_sign_ex(const unsigned char *digest, int length, const BIGNUM *inverse,
                            const BIGNUM *r, EC_KEY *key);
int ECDSA_do_verify(const unsigned char *digest, int length, const ECDSA_SIG *signature,
                    EC_KEY *key);

#endif
