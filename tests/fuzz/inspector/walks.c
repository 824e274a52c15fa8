// SPDX-License-Identifier: Apache-2.0
//
// Fuzzes page walks and digests over hostile tables, against a plain walk with no cache.
//
// An input is `five_levels u8 | 4 addresses u64 | writes to memory`.

#include "bin.h"
#include "crypto.h"
#include "rig.h"

#define ADDRESSES 4U
#define FRAME 0x000FFFFFFFFFF000ULL

static uint64_t addresses[ADDRESSES];
static unsigned levels;

static rimm_status class_of(uint64_t physical) {
  if (physical >= SMRAM_START && physical < SMRAM_END) {
    return RIMM_SMRAM;
  }
  return physical < RAM_END ? RIMM_OK : RIMM_NOT_RAM;
}

static rimm_status plain_walk(uint64_t address, uint64_t *physical, uint32_t *permissions) {
  int64_t top = (int64_t)address >> (11 + 9 * levels);
  uint64_t table = 0;
  *permissions = RIMM_PAGE_WRITABLE | RIMM_PAGE_USER | RIMM_PAGE_EXECUTABLE;
  for (unsigned shift = 3 + 9 * levels; top == 0 || top == -1; shift -= 9) {
    if (class_of(table) != RIMM_OK) {
      return class_of(table);
    }
    uint64_t entry = rimm_load(rig_ram + table + (address >> shift & 511) * 8, 8);
    bool large = shift > 12 && (entry & 0x80);
    if (!(entry & 1) || (large && shift > 30)) {
      break;
    }
    *permissions &= (entry >> 1 & 3) | (entry >> 63 ? 0 : RIMM_PAGE_EXECUTABLE);
    table = entry & FRAME;
    if (large || shift == 12) {
      *physical = (table >> shift << shift) | (address & ((1ULL << shift) - 1));
      return RIMM_OK;
    }
  }
  return RIMM_UNMAPPED;
}

static void compare_walks(rimm_task *task, uint64_t address) {
  rimm_mapping found;
  uint64_t physical = 0;
  uint32_t permissions;
  rimm_status status = plain_walk(address, &physical, &permissions);
  REQUIRE(rimm_translate(task, RIMM_ROOT_TASK, rimm_va(address), &found) == status);
  REQUIRE(found.remaining != 0);
  if (status == RIMM_OK) {
    REQUIRE(found.physical.value == physical && found.permissions == permissions);
  } else { // skipping it must miss nothing
    REQUIRE(plain_walk(address + found.remaining - 1, &physical, &permissions) != RIMM_OK);
    REQUIRE(plain_walk(address + found.remaining / 2, &physical, &permissions) != RIMM_OK);
  }
}

static void compare_digests(rimm_task *task, const rimm_granule *granule) {
  uint8_t *copy = rimm_scratch(task);
  rimm_digest digest = {{0}};
  REQUIRE(rimm_try_read(task, rimm_va(granule->address), copy, granule->length) == granule->status);
  if (granule->status == RIMM_OK) {
    rimm_sha256(&(rimm_bytes){copy, granule->length}, 1, &digest);
  }
  REQUIRE(rimm_compare(&digest, &granule->digest, sizeof digest) == 0);
}

static rimm_status compare(rimm_task *task) {
  rimm_granule granules[ADDRESSES];
  rimm_owe(task, ADDRESSES);
  for (size_t i = 0; i < ADDRESSES; i++) {
    compare_walks(task, addresses[i]);
    compare_walks(task, addresses[i] + RIMM_PAGE_SIZE);
    granules[i] = (rimm_granule){.address = addresses[i], .length = 1 + addresses[i] % 4999};
  }
  rimm_digest_granules(task, RIMM_VIRTUAL, granules, ADDRESSES);
  for (size_t i = 0; i < ADDRESSES; i++) {
    compare_digests(task, &granules[i]);
    rimm_settle(task, 1);
  }
  rimm_excuse(task);
  return RIMM_OK;
}

const rimm_primitive rimm_primitives[] = {{.name = "compare", .run = compare}};
const size_t rimm_primitive_count = 1;

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static uint8_t result[WIRE_MAX_FRAME];
  static const struct {
    wire_bin bin;
    wire_task task;
  } one_task = {.bin = {.task_count = 1}};
  rimm_bytes input = {bytes, size};
  levels = 4 + rig_take_number(&input, 1) % 2;
  for (size_t i = 0; i < ADDRESSES; i++) {
    addresses[i] = rig_take_number(&input, sizeof addresses[i]);
  }
  rig_fill(input, levels == 5);
  REQUIRE(rimm_run_bin(RIMM_BYTES(one_task), (rimm_clock){0}, result, sizeof result));
  REQUIRE(((const wire_entry *)(result + sizeof(wire_result)))->status == RIMM_OK);
  return 0;
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
  (void)count, (void)arguments;
  rig_start();
  return 0;
}
