// SPDX-License-Identifier: Apache-2.0
//
// The operations on standard input and output, as docs/reference/wire.md lists them.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hosted.h"
#include "machine.h"

#define MAX_BODY ((size_t)64 << 20)
#define MAX_PAGES 65536U

static void reply(uint8_t operation, const void *body, size_t length) {
  wire_envelope envelope = {(uint32_t)length, operation};
  if (fwrite(&envelope, sizeof envelope, 1, stdout) != 1 ||
      (length && fwrite(body, length, 1, stdout) != 1) || fflush(stdout) != 0) {
    _Exit(0); // the other side has gone
  }
}

// Each operation returns NULL once it has replied, or else what is wrong.

static const char *raise_smi(rimm_bytes body) {
  if (body.length > WIRE_MAX_FRAME) {
    return "a frame is at most 65,536 bytes";
  }
  if (body.length > hosted_window()) {
    return "the frame does not fit in the mailbox";
  }
  rimm_bytes response = hosted_smi_for_twin(body);
  reply(WIRE_OPERATION_SMI, response.bytes, response.length);
  return NULL;
}

// Goes page by page, as neighbouring ranges need not be neighbours in the file.
static bool transfer(uint64_t address, uint8_t *buffer, size_t length, bool writing) {
  for (size_t done = 0; done < length;) {
    size_t part = rimm_min(length - done, RIMM_PAGE_SIZE - (address + done) % RIMM_PAGE_SIZE);
    const uint8_t *bytes;
    if (rimm_access(rimm_pa(address + done), part, &bytes) != RIMM_OK) {
      return false;
    }
    memcpy(writing ? (uint8_t *)bytes : buffer + done, writing ? buffer + done : bytes, part);
    done += part;
  }
  return true;
}

static const char *read_memory(rimm_bytes body, uint8_t *buffer) {
  if (body.length != 12 || rimm_load(body.bytes + 8, 4) > MAX_BODY) {
    return "a read needs an address, and a length of at most 64 MiB";
  }
  size_t length = rimm_load(body.bytes + 8, 4);
  if (!transfer(rimm_load(body.bytes, 8), buffer, length, false)) {
    return "that address is not RAM in the snapshot";
  }
  reply(WIRE_OPERATION_READ, buffer, length);
  return NULL;
}

static const char *write_memory(uint8_t *body, size_t length) {
  if (length < 8 || !transfer(rimm_load(body, 8), body + 8, length - 8, true)) {
    return "that address is not RAM in the snapshot";
  }
  reply(WIRE_OPERATION_WRITE, NULL, 0);
  return NULL;
}

static const char *reach_cpu(uint8_t operation, rimm_bytes body) {
  size_t given = operation == WIRE_OPERATION_SET_CPU ? sizeof(hosted_cpu) : 0;
  if (body.length != 4 + given || rimm_load(body.bytes, 4) >= rimm_host.cpus) {
    return "the snapshot has no such CPU";
  }
  hosted_cpu *cpu = &hosted_cpus[rimm_load(body.bytes, 4)];
  memcpy(cpu, body.bytes + 4, given);
  reply(operation, cpu, sizeof *cpu - given);
  return NULL;
}

static const char *use_pages(uint8_t operation, rimm_bytes body) {
  static const uint8_t *pages[MAX_PAGES];
  size_t skip = operation == WIRE_OPERATION_COMPARE ? 1 : 0;
  size_t count = body.length / 8;
  if (body.length != skip + count * 8 || count > MAX_PAGES ||
      (skip && body.bytes[0] >= HOSTED_METHODS)) {
    return "not a list of pages";
  }
  for (size_t i = 0; i < count; i++) {
    rimm_physical page = rimm_pa(rimm_load(body.bytes + skip + i * 8, 8));
    if (rimm_access(page, RIMM_PAGE_SIZE, &pages[i]) != RIMM_OK) {
      return "that address is not RAM in the snapshot";
    }
  }
  hosted_evict(pages, count);
  uint64_t took = 0;
  if (skip) {
    took = hosted_compare((hosted_method)body.bytes[0], pages, count);
    hosted_evict(pages, count);
  }
  reply(operation, &took, skip * sizeof took);
  return NULL;
}

static const char *use_twin(rimm_bytes body) {
  if (body.length != 1 || body.bytes[0] > 1) {
    return "the twin is started with 1 and stopped with 0";
  }
  hosted_stop_twin();
  if (body.bytes[0]) {
    hosted_use_workers(1);
    hosted_start_twin();
  }
  reply(WIRE_OPERATION_USE_TWIN, NULL, 0);
  return NULL;
}

static const char *find_pauses(void) {
  rimm_bytes pauses;
  if (!hosted_find_pauses(&pauses)) {
    return "there is no twin, or it did not give the same Results";
  }
  reply(WIRE_OPERATION_FIND_PAUSES, pauses.bytes, pauses.length);
  return NULL;
}

static const char *perform(uint8_t operation, uint8_t *buffer, size_t length) {
  rimm_bytes body = {buffer, length};
  uint64_t smi_ns = hosted_last_smi_ns();
  switch (operation) {
  case WIRE_OPERATION_SMI:
    return raise_smi(body);
  case WIRE_OPERATION_READ:
    return read_memory(body, buffer);
  case WIRE_OPERATION_WRITE:
    return write_memory(buffer, length);
  case WIRE_OPERATION_GET_CPU:
  case WIRE_OPERATION_SET_CPU:
    return reach_cpu(operation, body);
  case WIRE_OPERATION_EVICT:
  case WIRE_OPERATION_COMPARE:
    return use_pages(operation, body);
  case WIRE_OPERATION_SMI_TIME:
    reply(operation, &smi_ns, sizeof smi_ns);
    return NULL;
  case WIRE_OPERATION_USE_WORKERS:
    if (length != 1 || !hosted_use_workers(buffer[0])) {
      return "there are not that many workers";
    }
    hosted_stop_twin(); // it has no threads
    reply(operation, NULL, 0);
    return NULL;
  case WIRE_OPERATION_CHANGE_CORES:
    hosted_change_cores();
    reply(operation, NULL, 0);
    return NULL;
  case WIRE_OPERATION_USE_TWIN:
    return use_twin(body);
  case WIRE_OPERATION_FIND_PAUSES:
    return find_pauses();
  case WIRE_OPERATION_FAULT:
    if (!length || !hosted_set_fault(buffer[0], (rimm_bytes){buffer + 1, length - 1})) {
      return "there is no such fault, or no such primitive";
    }
    reply(operation, NULL, 0);
    return NULL;
  default:
    return "unknown operation";
  }
}

void hosted_serve(const uint8_t *key) {
  uint8_t *buffer = hosted_allocate(MAX_BODY);
  wire_envelope envelope;
  reply(WIRE_OPERATION_KEY, key, WIRE_KEY_SIZE);
  while (fread(&envelope, sizeof envelope, 1, stdin) == 1) {
    if (envelope.length > MAX_BODY) {
      hosted_die("a request is too long", "the limit is 64 MiB");
    }
    if (fread(buffer, 1, envelope.length, stdin) != envelope.length) {
      return;
    }
    const char *wrong = perform(envelope.operation, buffer, envelope.length);
    if (wrong) {
      reply(WIRE_OPERATION_ERROR, wrong, strlen(wrong));
    }
  }
}
