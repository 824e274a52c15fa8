// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The identity key, and the handshake that makes a pending channel.

#include "channel.h"
#include "machine.h"

static EC_KEY *identity;
static uint8_t identity_point[WIRE_KEY_SIZE];
static EC_KEY *root;
static uint8_t challenge[32];
static rimm_rate handshakes;
static uint32_t throttled_hellos; // since the last Welcome
static uint64_t newest_serial;    // of the BEMs that were welcomed

const uint8_t *rimm_make_identity(void) {
  root = rimm_key_import(rimm_host.policy.root_key);
  identity = rimm_key_generate(identity_point);
  return identity && rimm_random(challenge, sizeof challenge) ? identity_point : NULL;
}

EC_KEY *rimm_identity(void) { return identity; }

rimm_refusal rimm_answer_knock(rimm_frame *response) {
  response->header.kind = WIRE_KIND_CHALLENGE;
  response->header.length = sizeof challenge;
  rimm_copy(response->body, challenge, sizeof challenge);
  return RIMM_ACCEPTED;
}

// Writes Info, its primitives and the board. Returns their length.
static size_t describe(uint8_t *out) {
  const rimm_policy *policy = &rimm_host.policy;
  *(wire_info *)out = (wire_info){
      .platform = rimm_host.platform,
      .cpus = (uint16_t)rimm_host.cpus,
      .features = (rimm_cpu_has.sha_ni ? WIRE_FEATURE_SHA_NI : 0) |
                  (rimm_cpu_has.aes_ni ? WIRE_FEATURE_AES_NI : 0) |
                  (rimm_cpu_has.ssse3 ? WIRE_FEATURE_MULTI_BLOCK : 0) |
                  (rimm_cpu_has.rdseed ? WIRE_FEATURE_RDSEED : 0) |
                  (rimm_offers_tags() ? WIRE_FEATURE_TAGS : 0),
      .reveals = policy->reveals,
      .max_task_bytes = policy->max_task_bytes,
      .max_bin_us = policy->max_bin_us,
      .max_bins_per_minute = policy->max_bins_per_minute,
      .primitive_count = (uint16_t)rimm_primitives_in_use(),
      .throttled_hellos = throttled_hellos,
      .board_length = sizeof rimm_board,
  };
  wire_primitive *entries = (wire_primitive *)(out + sizeof(wire_info));
  for (size_t i = 0; i < rimm_primitives_in_use(); i++) {
    const rimm_primitive *from = &rimm_primitives[i];
    entries[i] = (wire_primitive){
        .abi = from->abi, .major = from->major, .minor = from->minor, .patch = from->patch};
    for (size_t at = 0; at < sizeof entries[i].name - 1 && from->name[at]; at++) {
      entries[i].name[at] = (uint8_t)from->name[at];
    }
  }
  size_t length = sizeof(wire_info) + rimm_primitives_in_use() * sizeof(wire_primitive);
  *(wire_board *)(out + length) = rimm_board;
  return length + sizeof rimm_board;
}

static bool certified(const wire_hello *hello) {
  uint64_t serial = hello->serial;
  rimm_bytes text[] = {RIMM_LABEL(WIRE_LABEL_CERTIFICATE), RIMM_BYTES(hello->bem_key),
                       RIMM_BYTES(serial)};
  return rimm_verify(root, text, RIMM_COUNT(text), hello->certificate);
}

static bool signed_by(EC_KEY *bem_key, const wire_hello *hello) {
  rimm_bytes text[] = {RIMM_LABEL(WIRE_LABEL_HELLO),
                       RIMM_BYTES(identity_point),
                       {(const uint8_t *)hello, offsetof(wire_hello, signature)}};
  return rimm_verify(bem_key, text, RIMM_COUNT(text), hello->signature);
}

// Writes the Welcome, and derives the channel's keys.
static bool welcome(const wire_hello *hello, rimm_frame *response, rimm_digest *transcript,
                    uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE]) {
  EC_KEY *theirs = rimm_key_import(hello->ephemeral);
  EC_KEY *ours = rimm_key_generate(response->body);
  size_t length = WIRE_KEY_SIZE + describe(response->body + WIRE_KEY_SIZE);
  rimm_bytes bodies[] = {RIMM_BYTES(*hello), {response->body, length + WIRE_SIGNATURE_SIZE}};
  rimm_digest heard;
  rimm_sha256(bodies, 1, &heard);
  rimm_bytes text[] = {RIMM_LABEL(WIRE_LABEL_WELCOME), RIMM_BYTES(heard), {response->body, length}};
  bool good =
      theirs && ours && rimm_sign(identity, text, RIMM_COUNT(text), response->body + length);
  rimm_sha256(bodies, RIMM_COUNT(bodies), transcript);
  good = good && rimm_agree(ours, theirs, transcript, keys);
  EC_KEY_free(ours);
  EC_KEY_free(theirs);
  response->header.kind = WIRE_KIND_WELCOME;
  response->header.length = (uint32_t)bodies[1].length;
  return good;
}

rimm_refusal rimm_answer_hello(const rimm_frame *request, rimm_frame *response) {
  const wire_hello *hello = (const wire_hello *)request->body;
  if (rimm_compare(hello->challenge, challenge, sizeof challenge) != 0) {
    return WIRE_REFUSAL_STALE_CHALLENGE;
  }
  if (!rimm_rate_allows(&handshakes, rimm_host.policy.max_handshakes_per_minute)) {
    throttled_hellos += throttled_hellos < UINT32_MAX;
    return WIRE_REFUSAL_RATE_LIMIT;
  }
  if (!certified(hello)) {
    return WIRE_REFUSAL_BAD_CERTIFICATE;
  }
  if (hello->serial < rimm_host.policy.min_serial || hello->serial < newest_serial) {
    return WIRE_REFUSAL_REVOKED;
  }
  EC_KEY *bem_key = rimm_key_import(hello->bem_key);
  if (!signed_by(bem_key, hello)) {
    EC_KEY_free(bem_key);
    return WIRE_REFUSAL_BAD_SIGNATURE;
  }

  rimm_test_access(); // no Bin comes before a handshake
  uint8_t next_challenge[sizeof challenge];
  uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE] = {{0}};
  rimm_digest transcript;
  bool good = rimm_random(next_challenge, sizeof next_challenge) &&
              welcome(hello, response, &transcript, keys);
  if (good) {
    rimm_copy(challenge, next_challenge, sizeof challenge);
    throttled_hellos = 0;
    newest_serial = hello->serial;
    good = rimm_set_pending(&transcript, keys, bem_key, hello->serial);
  } else {
    EC_KEY_free(bem_key);
  }
  OPENSSL_cleanse(keys, sizeof keys);
  return good ? RIMM_ACCEPTED : WIRE_REFUSAL_MALFORMED;
}
