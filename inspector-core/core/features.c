// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Which instructions the Inspector, and OpenSSL within it, may use.

#include <cpuid.h>

#include "crypto.h"

#define BIT(n) (1U << (n))

// OPENSSL_ia32cap_P[1] is ECX of leaf 1; [2] and [3] are EBX and ECX of leaf 7.
#define PCLMUL BIT(1)
#define SSSE3 BIT(9)
#define XOP BIT(11)
#define FMA BIT(12)
#define SSE4_1 BIT(19)
#define AES_NI BIT(25)
#define AVX BIT(28)
#define BMI1 BIT(3)
#define BMI2 BIT(8)
#define ADX BIT(19)
#define SHA_NI BIT(29)

rimm_features rimm_cpu_has;

bool rimm_cpuid_bit(uint32_t leaf, uint32_t subleaf, rimm_cpuid_register where, unsigned bit) {
  unsigned int out[4] = {0};
  return __get_cpuid_count(leaf, subleaf, &out[0], &out[1], &out[2], &out[3]) &&
         (out[where] & BIT(bit));
}

void rimm_record_cpuid(wire_leaf leaves[RIMM_RECORDED_LEAVES]) {
  for (uint32_t i = 0; i < RIMM_RECORDED_LEAVES; i++) {
    uint32_t leaf = (i < RIMM_RECORDED_LEAVES / 2 ? 0 : BIT(31)) | i / 4 % 64;
    unsigned int out[4] = {0};
    __get_cpuid_count(leaf, i % 4, &out[0], &out[1], &out[2], &out[3]);
    leaves[i] = (wire_leaf){leaf, i % 4, out[0], out[1], out[2], out[3]};
  }
}

void rimm_choose_features(uint32_t without) {
  unsigned int *caps = OPENSSL_ia32cap_P;
  // SMI entry saves the FXSAVE state alone: an AVX instruction would damage the OS's registers.
  caps[1] &= ~(AVX | FMA | XOP);
  caps[2] &= BMI1 | BMI2 | ADX | SHA_NI;
  caps[3] = 0;

  // OpenSSL's code for the later extensions also uses these two, and does not ask for them. Every
  // processor that was made has them, but a hypervisor may show any set.
  caps[1] &= without & RIMM_WITHOUT_SSSE3 ? ~SSSE3 : ~0U;
  if (!(caps[1] & SSSE3) || !(caps[1] & SSE4_1)) {
    without |= RIMM_WITHOUT_SHA_NI | RIMM_WITHOUT_AES_NI | RIMM_WITHOUT_PCLMUL;
  }
  caps[1] &= without & RIMM_WITHOUT_AES_NI ? ~AES_NI : ~0U;
  caps[1] &= without & RIMM_WITHOUT_PCLMUL ? ~PCLMUL : ~0U;
  caps[2] &= without & RIMM_WITHOUT_SHA_NI ? ~SHA_NI : ~0U;

  bool random = !(without & RIMM_WITHOUT_RANDOM);
  rimm_cpu_has = (rimm_features){
      .sha_ni = caps[2] & SHA_NI,
      .ssse3 = caps[1] & SSSE3,
      .aes_ni = caps[1] & AES_NI,
      .pclmul = caps[1] & PCLMUL,
      .rdseed = random && rimm_cpuid_bit(7, 0, RIMM_EBX, 18),
      .rdrand = random && rimm_cpuid_bit(1, 0, RIMM_ECX, 30),
  };
}
