// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// From a request frame to a response frame, both in SMRAM.
//
// Invariants:
// - Nothing unauthenticated changes the open channel, the pending one or the challenge.
// - Only a Bin that opens spends the Bins' rate limit.
// - A Bin that the rate limit holds back gets a sealed answer, which the OS cannot put in the place
//   of a Result.
// - A counter is accepted once, so no nonce is used twice under the Result key.

#ifndef RIMM_CHANNEL_H
#define RIMM_CHANNEL_H

#include "crypto.h"

#define RIMM_MAX_BODY (WIRE_MAX_FRAME - sizeof(wire_header))
#define RIMM_ACCEPTED 0U

typedef struct {
  wire_header header;
  uint8_t body[RIMM_MAX_BODY];
} rimm_frame;

typedef uint32_t rimm_refusal; // WIRE_REFUSAL_*, or RIMM_ACCEPTED

typedef struct {
  bool keyed;
  uint32_t id;
  uint64_t serial; // of the BEM's certificate
  uint64_t counter;
  EC_KEY *bem_key;
  rimm_digest transcript;
  rimm_cipher bins;
  rimm_cipher results;
  rimm_tagger tags;
} rimm_channel;

// What a Result tells of the Inspector's life.
typedef struct {
  uint64_t started_ns;
  uint64_t entered_ns;
  uint64_t sealing_ns; // when it began
  uint64_t smis, other_smis, rejects;
  uint32_t last_seal_ns, last_sign_ns, last_total_ns;
} rimm_history;

extern rimm_history rimm_life;

// rate.c

typedef struct {
  uint64_t seen_ns;
  uint64_t debt_ns;
} rimm_rate;

// Allows `per_minute` evenly, and a tenth of that at once.
bool rimm_rate_allows(rimm_rate *rate, uint32_t per_minute);

// tag.c

bool rimm_offers_tags(void);

// For the next Bin. With NULL, its Tasks get no tags.
void rimm_use_tagger(const rimm_tagger *chosen);

// handshake.c

// Returns the public key, or NULL.
const uint8_t *rimm_make_identity(void);
EC_KEY *rimm_identity(void);
rimm_refusal rimm_answer_knock(rimm_frame *response);
rimm_refusal rimm_answer_hello(const rimm_frame *request, rimm_frame *response);

// channel.c

// Takes over `bem_key`, and replaces any channel that is pending. Closes one of a lower serial.
bool rimm_set_pending(const rimm_digest *transcript, uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE],
                      EC_KEY *bem_key, uint64_t serial);

// Checks what the header alone can show, so that junk is dropped before its body is copied.
rimm_refusal rimm_screen(const wire_header *header);
rimm_refusal rimm_answer_bin(rimm_frame *request, rimm_frame *response);

#endif
