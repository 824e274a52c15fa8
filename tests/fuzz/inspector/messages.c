// SPDX-License-Identifier: Apache-2.0
//
// Fuzzes the mailbox, before and behind the seal, with all the built-in primitives. Whatever comes,
// nothing unauthenticated is answered with a Result, and the open channel still works afterwards.
//
// An input is `mode u8 | length u16 | message | writes to memory`.

#include "channel.h"
#include "rig.h"
#include "task.h"

enum { RAW, TAMPERED, SEALED, SIGNED, HELLO, SIGNED_HELLO, MODES };

static rimm_frame frame;
static rimm_frame answer;
static rimm_cipher bins;
static rimm_cipher results;
static const rimm_digest transcript = {{1}};
static uint64_t counter;
static EC_KEY *bem;
static const uint8_t *identity;
static wire_hello good_hello;

static void frame_up(uint8_t kind, size_t length) {
  frame.header = (wire_header){
      .magic = WIRE_FRAME_MAGIC, .version = WIRE_VERSION, .kind = kind, .length = (uint32_t)length};
}

static uint8_t send(size_t length) {
  rimm_bytes response = hosted_smi((rimm_bytes){(const uint8_t *)&frame, length});
  REQUIRE(response.length <= sizeof answer);
  rimm_copy(&answer, response.bytes, response.length);
  return answer.header.kind;
}

static uint8_t send_frame(void) { return send(sizeof frame.header + frame.header.length); }

static void seal(rimm_bytes text, bool sign) {
  frame_up(WIRE_KIND_BIN, text.length + (sign ? WIRE_SIGNATURE_SIZE : 0) + WIRE_TAG_SIZE);
  frame.header.flags = sign;
  frame.header.channel = 1;
  frame.header.counter = ++counter;
  rimm_copy(frame.body, text.bytes, text.length);
  rimm_bytes parts[] = {RIMM_LABEL(WIRE_LABEL_BIN), RIMM_BYTES(transcript), RIMM_BYTES(counter),
                        text};
  REQUIRE(!sign || rimm_sign(bem, parts, RIMM_COUNT(parts), frame.body + text.length));
  rimm_seal(&bins, &frame.header, frame.body);
}

// It opens, and its entries and records fill it exactly.
static void check_result(void) {
  REQUIRE(answer.header.counter == counter && rimm_open(&results, &answer.header, answer.body));
  const uint8_t *at = answer.body + sizeof(wire_result);
  for (size_t i = 0; i < ((const wire_result *)answer.body)->task_count; i++) {
    const wire_entry *entry = (const wire_entry *)at;
    REQUIRE(entry->status <= RIMM_LAST_STATUS && entry->cursor_length <= RIMM_MAX_CURSOR);
    at += sizeof *entry + entry->cursor_length;
    const uint8_t *end = at + entry->records_length;
    while (at < end) {
      const wire_record *record = (const wire_record *)at;
      REQUIRE(record->kind == WIRE_RECORD_DIGESTS || record->value_length <= RIMM_MAX_VALUE);
      at += sizeof *record + record->value_length + record->label_length;
    }
    REQUIRE(at == end);
  }
  at += WIRE_TAG_SIZE + (answer.header.flags ? WIRE_SIGNATURE_SIZE : 0);
  REQUIRE(at == answer.body + answer.header.length);
}

// Returns whether anything changed.
static bool tamper(void *target, size_t length, rimm_bytes changes) {
  uint8_t any = 0;
  for (size_t i = 0; i < rimm_min(length, changes.length); i++) {
    ((uint8_t *)target)[i] ^= changes.bytes[i];
    any |= changes.bytes[i];
  }
  return any;
}

static void sign_hello(wire_hello *hello) {
  rimm_bytes parts[] = {RIMM_LABEL(WIRE_LABEL_HELLO),
                        {identity, WIRE_KEY_SIZE},
                        {(const uint8_t *)hello, offsetof(wire_hello, signature)}};
  REQUIRE(rimm_sign(bem, parts, RIMM_COUNT(parts), hello->signature));
}

static void send_hello(rimm_bytes changes, bool sign_afterwards) {
  wire_hello *hello = (wire_hello *)frame.body;
  frame_up(WIRE_KIND_KNOCK, 0);
  REQUIRE(send_frame() == WIRE_KIND_CHALLENGE);
  frame_up(WIRE_KIND_HELLO, sizeof *hello);
  *hello = good_hello;
  rimm_copy(hello->challenge, answer.body, sizeof hello->challenge);
  sign_hello(hello);
  bool changed = tamper(hello, sizeof *hello, changes);
  if (sign_afterwards) {
    sign_hello(hello);
  }
  bool welcomed = send_frame() == WIRE_KIND_WELCOME;
  REQUIRE(changed ? sign_afterwards || !welcomed : welcomed);
}

static void send_empty_bin(void) {
  static const wire_bin empty;
  seal(RIMM_BYTES(empty), false);
  REQUIRE(send_frame() == WIRE_KIND_RESULT);
  check_result();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  rimm_bytes input = {bytes, size};
  uint64_t mode = rig_take_number(&input, 1) % MODES;
  size_t most = RIMM_MAX_BODY - WIRE_SIGNATURE_SIZE - WIRE_TAG_SIZE;
  rimm_bytes message = rig_take(&input, rimm_min(rig_take_number(&input, 2), most));
  rig_fill(input, false);
  if (mode == RAW) {
    rimm_copy(&frame, message.bytes, message.length);
    uint8_t kind = send(message.length);
    REQUIRE(kind == WIRE_KIND_REFUSED || kind == WIRE_KIND_CHALLENGE || kind == WIRE_KIND_MORE);
  } else if (mode == TAMPERED) {
    static const wire_bin empty;
    seal(RIMM_BYTES(empty), false);
    size_t length = sizeof frame.header + frame.header.length;
    REQUIRE(tamper(&frame, length, message) == (send(length) != WIRE_KIND_RESULT));
  } else if (mode == SEALED || mode == SIGNED) {
    seal(message, mode == SIGNED);
    if (send_frame() == WIRE_KIND_RESULT) {
      check_result();
    }
  } else {
    send_hello(message, mode == SIGNED_HELLO);
  }
  send_empty_bin();
  return 0;
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
  (void)count, (void)arguments;
  uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE] = {{1}, {2}};
  rig_start();
  rimm_host.policy.max_handshakes_per_minute = UINT32_MAX;
  // OpenSSL cannot make a key before the Inspector has started, so it takes its root again now.
  EC_KEY *root = rimm_key_generate(rimm_host.policy.root_key);
  identity = rimm_make_identity();
  bem = rimm_key_generate(good_hello.bem_key);
  EC_KEY_free(rimm_key_generate(good_hello.ephemeral));
  uint64_t serial = 0;
  rimm_bytes parts[] = {RIMM_LABEL(WIRE_LABEL_CERTIFICATE), RIMM_BYTES(good_hello.bem_key),
                        RIMM_BYTES(serial)};
  REQUIRE(rimm_sign(root, parts, RIMM_COUNT(parts), good_hello.certificate));
  REQUIRE(rimm_cipher_set(&bins, keys[0]) && rimm_cipher_set(&results, keys[1]));
  REQUIRE(rimm_set_pending(&transcript, keys, rimm_key_import(good_hello.bem_key), serial));
  send_empty_bin();
  return 0;
}
