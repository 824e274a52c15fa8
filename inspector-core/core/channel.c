// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Opens Bins and seals Results.

#include "channel.h"
#include "bin.h"
#include "machine.h"

static rimm_channel channels[2];
static rimm_channel *current = &channels[0];
static rimm_channel *pending = &channels[1];
static rimm_rate bins;

static void forget(rimm_channel *channel) {
  rimm_cipher_forget(&channel->bins);
  rimm_cipher_forget(&channel->results);
  rimm_tagger_forget(&channel->tags);
  EC_KEY_free(channel->bem_key);
  *channel = (rimm_channel){0};
}

bool rimm_set_pending(const rimm_digest *transcript, uint8_t keys[RIMM_KEYS][RIMM_SECRET_SIZE],
                      EC_KEY *bem_key, uint64_t serial) {
  if (current->serial < serial) {
    forget(current);
  }
  forget(pending);
  pending->serial = serial;
  pending->id = (uint32_t)rimm_load(transcript->bytes, sizeof pending->id);
  pending->transcript = *transcript;
  pending->bem_key = bem_key;
  pending->keyed = rimm_cipher_set(&pending->bins, keys[RIMM_BIN_KEY]) &&
                   rimm_cipher_set(&pending->results, keys[RIMM_RESULT_KEY]) &&
                   rimm_tagger_set(&pending->tags, keys[RIMM_TAG_KEY], rimm_host.workers);
  return pending->keyed;
}

static rimm_channel *channel_of(const wire_header *header) {
  if (pending->keyed && pending->id == header->channel) {
    return pending;
  }
  return current->keyed && current->id == header->channel ? current : NULL;
}

static size_t signature_size(const wire_header *header) {
  return header->flags & WIRE_FLAG_SIGNED ? WIRE_SIGNATURE_SIZE : 0;
}

rimm_refusal rimm_screen(const wire_header *header) {
  if (header->magic != WIRE_FRAME_MAGIC) {
    return WIRE_REFUSAL_MALFORMED;
  }
  if (header->version != WIRE_VERSION) {
    return WIRE_REFUSAL_VERSION;
  }
  if (header->kind != WIRE_KIND_BIN) {
    bool sized = (header->kind == WIRE_KIND_KNOCK && header->length == 0) ||
                 (header->kind == WIRE_KIND_HELLO && header->length == sizeof(wire_hello));
    bool plain = !header->flags && !header->channel && !header->counter;
    return sized && plain ? RIMM_ACCEPTED : WIRE_REFUSAL_MALFORMED;
  }
  if ((header->flags & ~WIRE_FLAG_SIGNED) || header->length > RIMM_MAX_BODY ||
      header->length < sizeof(wire_bin) + signature_size(header) + WIRE_TAG_SIZE) {
    return WIRE_REFUSAL_MALFORMED;
  }
  const rimm_channel *channel = channel_of(header);
  if (!channel) {
    return WIRE_REFUSAL_UNKNOWN_CHANNEL;
  }
  return header->counter > channel->counter ? RIMM_ACCEPTED : WIRE_REFUSAL_REPLAY;
}

// Nanoseconds since `*mark`, which moves to now.
static uint32_t lap(uint64_t *mark) {
  uint64_t before = *mark;
  *mark = rimm_platform_now_ns();
  return *mark > before ? rimm_short_ns(*mark - before) : 0; // the OS can make the clock wrap
}

static bool verify_bin(const rimm_channel *channel, uint64_t counter, rimm_bytes bin) {
  rimm_bytes text[] = {RIMM_LABEL(WIRE_LABEL_BIN), RIMM_BYTES(channel->transcript),
                       RIMM_BYTES(counter), bin};
  return rimm_verify(channel->bem_key, text, RIMM_COUNT(text), bin.bytes + bin.length);
}

static bool sign_result(const rimm_channel *channel, uint8_t *result, size_t length) {
  rimm_bytes text[] = {RIMM_LABEL(WIRE_LABEL_RESULT),
                       RIMM_BYTES(channel->transcript),
                       RIMM_BYTES(channel->counter),
                       {result, length}};
  return rimm_sign(rimm_identity(), text, RIMM_COUNT(text), result + length);
}

// Key confirmation: the BEM has shown that it holds the pending channel's keys.
static void confirm_pending(void) {
  rimm_channel *old = current;
  current = pending;
  pending = old;
  forget(old);
}

static void tell_history(wire_result *result) {
  result->time_ns = rimm_life.entered_ns - rimm_life.started_ns;
  result->smis = rimm_life.smis;
  result->other_smis = rimm_life.other_smis;
  result->rejects = rimm_life.rejects;
  result->last_seal_ns = rimm_life.last_seal_ns;
  result->last_sign_ns = rimm_life.last_sign_ns;
  result->last_total_ns = rimm_life.last_total_ns;
}

static void seal_answer(rimm_channel *channel, const wire_header *bin, uint8_t kind, size_t length,
                        rimm_frame *response) {
  response->header = *bin;
  response->header.kind = kind;
  response->header.length = (uint32_t)(length + WIRE_TAG_SIZE);
  rimm_seal(&channel->results, &response->header, response->body);
}

rimm_refusal rimm_answer_bin(rimm_frame *request, rimm_frame *response) {
  const wire_header *header = &request->header;
  rimm_channel *channel = channel_of(header);
  size_t signature = signature_size(header);
  rimm_bytes bin = {request->body, header->length - WIRE_TAG_SIZE - signature};
  uint64_t mark = rimm_life.entered_ns;

  if (!rimm_open(&channel->bins, header, request->body)) {
    return WIRE_REFUSAL_BAD_SEAL;
  }
  rimm_speculation_barrier();
  // Spent even if it is refused below, or the OS could send it again at a time of its choosing.
  channel->counter = header->counter;
  if (!rimm_rate_allows(&bins, rimm_host.policy.max_bins_per_minute)) {
    seal_answer(channel, header, WIRE_KIND_THROTTLED, 0, response);
    return RIMM_ACCEPTED;
  }
  uint32_t open_ns = lap(&mark);
  if (signature && !verify_bin(channel, header->counter, bin)) {
    return WIRE_REFUSAL_BAD_SIGNATURE;
  }
  uint32_t verify_ns = signature ? lap(&mark) : 0;

  rimm_clock clock = {.entered_ns = rimm_life.entered_ns,
                      .uncharged_ns = verify_ns,
                      .last_seal_ns = rimm_life.last_seal_ns};
  rimm_use_tagger(signature ? NULL : &channel->tags);
  size_t length =
      rimm_run_bin(bin, clock, response->body, RIMM_MAX_BODY - WIRE_TAG_SIZE - signature);
  if (!length) {
    return WIRE_REFUSAL_MALFORMED;
  }
  if (channel == pending) {
    confirm_pending();
  }

  wire_result *result = (wire_result *)response->body;
  result->counter = header->counter;
  result->open_ns = open_ns;
  result->verify_ns = verify_ns;
  tell_history(result);
  mark = rimm_life.entered_ns;
  result->elapsed_ns = lap(&mark);
  if (signature && !sign_result(channel, response->body, length)) {
    return WIRE_REFUSAL_BAD_SIGNATURE;
  }
  rimm_life.last_sign_ns = signature ? lap(&mark) : 0;
  rimm_life.sealing_ns = mark;
  seal_answer(channel, header, WIRE_KIND_RESULT, length + signature, response);
  return RIMM_ACCEPTED;
}
