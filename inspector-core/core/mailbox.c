// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Start-up and the SMI: the only code that touches the mailbox. The OS can change the mailbox at
// any moment, so each byte is copied into SMRAM once and only the copy is looked at.

#include "bin.h"
#include "channel.h"
#include "machine.h"

#define KIB 1024U
#define TIMINGS 8U

typedef struct {
  _Alignas(64) uint8_t arena[RIMM_ARENA_SIZE];
  rimm_frame request;
  rimm_frame response;
  _Alignas(64) uint8_t for_bins[];
} working_memory;

rimm_machine rimm_host;
rimm_history rimm_life;
static wire_identity identity;
static rimm_layout layout;
static wire_part gathered; // of a request that is coming in Parts: its length, and how much is here

static const wire_header blank = {.magic = WIRE_FRAME_MAGIC, .version = WIRE_VERSION};

size_t rimm_memory_size(uint32_t workers) {
  return sizeof(working_memory) + rimm_bin_memory_size(workers);
}

rimm_layout rimm_mailbox_layout(uint32_t size) {
  if (size >= WIRE_MAILBOX_SIZE) {
    return (rimm_layout){WIRE_REQUEST_OFFSET, WIRE_RESPONSE_OFFSET, WIRE_MAP_OFFSET,
                         WIRE_MAX_FRAME};
  }
  uint32_t head = WIRE_SMALL_MAILBOX_HEAD;
  uint32_t window = (uint32_t)rimm_min((size - head) / 2 & ~63U, WIRE_MAX_FRAME);
  return (rimm_layout){head, head + window, head, window};
}

uint64_t rimm_posting_ns(uint64_t length) {
  return rimm_min(length, layout.window) * rimm_board.write_ns_per_kib / KIB;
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

// The best of several tries, as any one may be held up. Reading a byte back waits for the writes,
// which a bus may have only queued.
static void time_mailbox(uint8_t *zeros) {
  uint8_t *place = rimm_host.mailbox + layout.response;
  uint64_t writing = UINT32_MAX;
  uint64_t reading = UINT32_MAX;
  for (unsigned i = 0; i < TIMINGS; i++) {
    uint64_t began = rimm_platform_now_ns();
    rimm_copy(place, zeros, KIB);
    fetch(layout.response, zeros, 1);
    uint64_t written = rimm_platform_now_ns();
    fetch(layout.response, zeros, KIB);
    reading = rimm_min(reading, rimm_platform_now_ns() - written);
    writing = rimm_min(writing, written - began);
  }
  rimm_board.write_ns_per_kib = (uint32_t)writing;
  rimm_board.read_ns_per_kib = (uint32_t)reading;
}

// Tells the HCM what the accessor allows, so that a snapshot can hold exactly that.
static void publish_map(void) {
  uint8_t *out = rimm_host.mailbox + layout.map;
  uint64_t most = (rimm_host.mailbox_size - layout.map - sizeof(uint64_t)) / sizeof(wire_map_entry);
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
  layout = rimm_mailbox_layout(machine->mailbox_size);
  rimm_board.mailbox_size = machine->mailbox_size;
  rimm_test_processor();
  time_mailbox(memory->request.body);
  publish_map();
  rimm_copy(machine->mailbox + WIRE_SIZE_OFFSET, &machine->mailbox_size, sizeof(uint32_t));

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

static bool is_of_kind(const wire_header *header, uint8_t kind) {
  return header->magic == WIRE_FRAME_MAGIC && header->version == WIRE_VERSION &&
         header->kind == kind && !header->flags && !header->channel && !header->counter;
}

// Posts a frame that has no place in SMRAM, as the buffers hold the frames that it is about.
static void post_piece(uint8_t kind, rimm_bytes head, rimm_bytes rest) {
  wire_header header = blank;
  header.kind = kind;
  header.length = (uint32_t)(head.length + rest.length);
  uint8_t *body = rimm_host.mailbox + layout.response + sizeof header;
  rimm_copy(body, head.bytes, head.length);
  if (rest.length) {
    rimm_copy(body + head.length, rest.bytes, rest.length);
  }
  post(layout.response, &header, sizeof header);
}

static uint32_t length_of(const rimm_frame *frame) {
  return sizeof frame->header + frame->header.length;
}

static void post_part(const rimm_frame *response, uint32_t offset) {
  wire_part part = {length_of(response), offset};
  size_t length = rimm_min(part.total - offset, layout.window - sizeof(wire_header) - sizeof part);
  post_piece(WIRE_KIND_PART, RIMM_BYTES(part),
             (rimm_bytes){(const uint8_t *)response + offset, length});
}

// False unless `header` asks for a Part of a response that was too long. Only what was meant to be
// posted can be had in this way.
static bool send_more(const wire_header *header, const rimm_frame *response) {
  uint32_t offset;
  if (!is_of_kind(header, WIRE_KIND_MORE) || header->length != sizeof offset) {
    return false;
  }
  fetch(layout.request + sizeof *header, &offset, sizeof offset);
  if (length_of(response) <= layout.window || offset >= length_of(response)) {
    return false;
  }
  rimm_speculation_barrier();
  post_part(response, offset);
  return true;
}

// Adds a Part to the request. False unless it begins a frame, or follows the one before it.
static bool gather(const wire_header *header, rimm_frame *request) {
  wire_part part;
  if (header->length <= sizeof part || header->length > layout.window - sizeof *header) {
    return false;
  }
  fetch(layout.request + sizeof *header, &part, sizeof part);
  uint32_t length = header->length - sizeof part;
  bool follows = !part.offset || (part.offset == gathered.offset && part.total == gathered.total);
  if (!follows || part.total > sizeof *request || length > part.total - part.offset) {
    return false;
  }
  rimm_speculation_barrier();
  fetch(layout.request + sizeof *header + sizeof part, (uint8_t *)request + part.offset, length);
  gathered = (wire_part){part.total, part.offset + length};
  return true;
}

// For a request that has come in Parts.
static rimm_refusal screen_gathered(const rimm_frame *request) {
  bool whole = gathered.total >= sizeof request->header &&
               request->header.length == gathered.total - sizeof request->header;
  return whole ? rimm_screen(&request->header) : WIRE_REFUSAL_MALFORMED;
}

static rimm_refusal fetch_whole(const wire_header *header, rimm_frame *request) {
  request->header = *header;
  rimm_refusal refusal = rimm_screen(header);
  if (refusal || header->length > layout.window - sizeof *header) {
    return refusal ? refusal : WIRE_REFUSAL_MALFORMED;
  }
  rimm_speculation_barrier();
  fetch(layout.request + sizeof *header, request->body, header->length);
  return RIMM_ACCEPTED;
}

static rimm_refusal answer(rimm_frame *request, rimm_frame *response) {
  rimm_speculation_barrier();
  switch (request->header.kind) {
  case WIRE_KIND_KNOCK:
    return rimm_answer_knock(response);
  case WIRE_KIND_HELLO:
    return rimm_answer_hello(request, response);
  default:
    return rimm_answer_bin(request, response);
  }
}

static void respond(rimm_refusal refusal, rimm_frame *request, rimm_frame *response) {
  gathered = (wire_part){0};
  response->header = blank;
  refusal = refusal ? refusal : answer(request, response);
  if (refusal) {
    rimm_life.rejects += refusal != WIRE_REFUSAL_RATE_LIMIT; // the next Welcome tells of those
    response->header = blank;
    response->header.kind = WIRE_KIND_REFUSED;
    response->header.length = sizeof refusal;
    rimm_copy(response->body, &refusal, sizeof refusal);
  }
  if (length_of(response) <= layout.window) {
    post(layout.response, response, length_of(response));
  } else {
    post_part(response, 0);
  }
  if (response->header.kind == WIRE_KIND_RESULT) {
    uint64_t now = rimm_platform_now_ns();
    rimm_life.last_seal_ns = rimm_short_ns(now - rimm_life.sealing_ns);
    rimm_life.last_total_ns = rimm_short_ns(now - rimm_life.entered_ns);
  }
}

void rimm_serve_smi(void) {
  rimm_life.smis++;
  if (identity.state != WIRE_STATE_PINNED) {
    return;
  }
  rimm_life.entered_ns = rimm_platform_now_ns();
  working_memory *memory = rimm_host.memory;
  rimm_frame *request = &memory->request;
  wire_header header;
  fetch(layout.request, &header, sizeof header);
  if (send_more(&header, &memory->response)) {
    return;
  }
  if (!is_of_kind(&header, WIRE_KIND_PART)) {
    respond(fetch_whole(&header, request), request, &memory->response);
  } else if (!gather(&header, request)) {
    respond(WIRE_REFUSAL_MALFORMED, request, &memory->response);
  } else if (gathered.offset == gathered.total) {
    respond(screen_gathered(request), request, &memory->response);
  } else {
    uint32_t wanted = gathered.offset;
    post_piece(WIRE_KIND_MORE, RIMM_BYTES(wanted), RIMM_NO_BYTES);
  }
}

void rimm_count_other_smi(void) { rimm_life.other_smis++; }
