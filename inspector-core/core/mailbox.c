// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Start-up and the SMI: the only code that touches the mailbox. The OS can change the mailbox at
// any moment, so each byte is copied into SMRAM once and only the copy is looked at.

#include "bin.h"
#include "channel.h"
#include "machine.h"

typedef struct {
  _Alignas(64) uint8_t arena[RIMM_ARENA_SIZE];
  rimm_frame request;
  rimm_frame response;
  _Alignas(64) uint8_t for_bins[];
} working_memory;

rimm_machine rimm_host;
rimm_history rimm_life;
static wire_identity identity;

size_t rimm_memory_size(uint32_t workers) {
  return sizeof(working_memory) + rimm_bin_memory_size(workers);
}

// Writes a message that starts with a 4-byte magic, the magic last.
static void post(size_t offset, const void *message, size_t length) {
  uint32_t *magic = (uint32_t *)(rimm_host.mailbox + offset);
  rimm_copy(magic + 1, (const uint8_t *)message + sizeof *magic, length - sizeof *magic);
  __asm__ volatile("sfence" ::: "memory");
  __atomic_store_n(magic, (uint32_t)rimm_load(message, sizeof *magic), __ATOMIC_RELEASE);
}

static void fetch(size_t offset, void *copy, size_t length) {
  rimm_copy(copy, rimm_host.mailbox + offset, length);
  rimm_speculation_barrier(); // also keeps the compiler from reading the mailbox again
}

static void enter_state(uint16_t state) {
  identity.state = state;
  post(0, &identity, sizeof identity);
}

// Tells the HCM what the accessor allows, so that a snapshot can hold exactly that.
static void publish_map(void) {
  uint8_t *out = rimm_host.mailbox + WIRE_MAP_OFFSET;
  uint64_t most = (WIRE_MAILBOX_SIZE - WIRE_MAP_OFFSET - sizeof(uint64_t)) / sizeof(wire_map_entry);
  uint64_t count = rimm_min(rimm_host.smram_count + rimm_host.ram_count, most);
  rimm_copy(out, &count, sizeof count);
  for (size_t i = 0; i < count; i++) {
    bool smram = i < rimm_host.smram_count;
    rimm_range range = smram ? rimm_host.smram[i] : rimm_host.ram[i - rimm_host.smram_count];
    ((wire_map_entry *)(out + sizeof count))[i] = (wire_map_entry){
        range.start, range.end - range.start, smram ? WIRE_RANGE_SMRAM : WIRE_RANGE_RAM};
  }
}

const uint8_t *rimm_start(const rimm_machine *machine) {
  working_memory *memory = machine->memory;
  rimm_host = *machine;
  rimm_life.started_ns = rimm_platform_now_ns();
  rimm_choose_features(machine->without);
  rimm_prepare_bins(memory->for_bins);
  publish_map();

  bool ready = rimm_give_openssl_arena(memory->arena) && rimm_give_openssl_randomness();
  const uint8_t *key = ready ? rimm_make_identity() : NULL;
  identity = (wire_identity){.magic = WIRE_IDENTITY_MAGIC, .version = WIRE_VERSION};
  if (key) {
    rimm_copy(identity.key, key, sizeof identity.key);
  }
  enter_state(key ? WIRE_STATE_WAITING : WIRE_STATE_NO_RANDOMNESS);
  return key;
}

bool rimm_await_pin(void) {
  uint64_t deadline = rimm_platform_now_ns() + WIRE_PIN_WAIT_S * 1000000000ULL;
  // Holding the boot gives the HCM time to see that there is no key, before an OS can offer one.
  while (identity.state == WIRE_STATE_NO_RANDOMNESS && rimm_platform_now_ns() <= deadline) {
    rimm_pause();
  }
  while (identity.state == WIRE_STATE_WAITING) {
    uint8_t pin[WIRE_KEY_SIZE];
    bool late = rimm_platform_now_ns() > deadline;
    fetch(WIRE_PIN_OFFSET, pin, sizeof pin);
    if (rimm_compare(pin, identity.key, sizeof pin) == 0) {
      enter_state(WIRE_STATE_PINNED);
    } else if (late) {
      enter_state(WIRE_STATE_MISSED);
    }
    rimm_pause();
  }
  return identity.state == WIRE_STATE_PINNED;
}

void rimm_assume_pinned(void) {
  if (identity.state == WIRE_STATE_WAITING) {
    enter_state(WIRE_STATE_PINNED);
  }
}

static rimm_refusal answer(rimm_frame *request, rimm_frame *response) {
  fetch(WIRE_REQUEST_OFFSET, &request->header, sizeof request->header);
  rimm_refusal refusal = rimm_screen(&request->header);
  if (refusal) {
    return refusal;
  }
  rimm_speculation_barrier();
  fetch(WIRE_REQUEST_OFFSET + sizeof request->header, request->body, request->header.length);
  switch (request->header.kind) {
  case WIRE_KIND_KNOCK:
    return rimm_answer_knock(response);
  case WIRE_KIND_HELLO:
    return rimm_answer_hello(request, response);
  default:
    return rimm_answer_bin(request, response);
  }
}

void rimm_serve_smi(void) {
  static const wire_header blank = {.magic = WIRE_FRAME_MAGIC, .version = WIRE_VERSION};
  rimm_life.smis++;
  if (identity.state != WIRE_STATE_PINNED) {
    return;
  }
  rimm_life.entered_ns = rimm_platform_now_ns();
  working_memory *memory = rimm_host.memory;
  rimm_frame *response = &memory->response;
  response->header = blank;
  rimm_refusal refusal = answer(&memory->request, response);
  if (refusal) {
    rimm_life.rejects += refusal != WIRE_REFUSAL_RATE_LIMIT; // the next Welcome tells of those
    response->header = blank;
    response->header.kind = WIRE_KIND_REFUSED;
    response->header.length = sizeof refusal;
    rimm_copy(response->body, &refusal, sizeof refusal);
  }
  post(WIRE_RESPONSE_OFFSET, response, sizeof response->header + response->header.length);
  if (response->header.kind == WIRE_KIND_RESULT) {
    uint64_t now = rimm_platform_now_ns();
    rimm_life.last_seal_ns = rimm_short_ns(now - rimm_life.sealing_ns);
    rimm_life.last_total_ns = rimm_short_ns(now - rimm_life.entered_ns);
  }
}

void rimm_count_other_smi(void) { rimm_life.other_smis++; }
