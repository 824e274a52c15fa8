// SPDX-License-Identifier: Apache-2.0
//
// Maps a snapshot file privately, so that changes never reach it.

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hosted.h"

#define MAX_RANGES 2048U

static uint8_t *map_file(const char *path, size_t *size) {
  struct stat about;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0 || fstat(file, &about) != 0) {
    hosted_die(path, strerror(errno));
  }
  *size = (size_t)about.st_size;
  if (!S_ISREG(about.st_mode) || *size < sizeof(wire_snapshot)) {
    hosted_die(path, "not a snapshot; `rimm lab snapshot` makes one");
  }
  void *bytes = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
  if (bytes == MAP_FAILED) {
    hosted_die(path, strerror(errno));
  }
  close(file);
  return bytes;
}

static int by_start(const void *left, const void *right) {
  uint64_t a = ((const rimm_range *)left)->start;
  uint64_t b = ((const rimm_range *)right)->start;
  return (a > b) - (a < b);
}

// False if the table that starts at `at` does not lie in the file.
static bool take_leaves(rimm_bytes file, size_t at, rimm_machine *machine) {
  size_t first = at + sizeof(uint32_t);
  if (first > file.length) {
    return false;
  }
  machine->leaves = (const wire_leaf *)(file.bytes + first);
  machine->leaf_count = rimm_load(file.bytes + at, sizeof(uint32_t));
  return machine->leaf_count <= (file.length - first) / sizeof(wire_leaf);
}

void hosted_load_snapshot(const char *path, rimm_machine *machine) {
  static rimm_range ram[MAX_RANGES];
  static rimm_range smram[MAX_RANGES];
  size_t size;
  uint8_t *file = map_file(path, &size);
  const wire_snapshot *head = (const wire_snapshot *)file;
  if (memcmp(head->magic, WIRE_LABEL_SNAPSHOT, sizeof head->magic) != 0) {
    hosted_die(path, "not a snapshot; `rimm lab snapshot` makes one");
  }
  if (!head->version || head->version > WIRE_SNAPSHOT_VERSION) {
    hosted_die(path, "a snapshot of another version; take it again with this release");
  }
  size_t ranges_at = sizeof *head + head->cpu_count * sizeof(hosted_cpu);
  size_t leaves_at = ranges_at + head->range_count * sizeof(wire_range) + head->metadata_length;
  if (!head->cpu_count || head->cpu_count > RIMM_MAX_CPUS || head->range_count > MAX_RANGES ||
      leaves_at > size ||
      (head->version > 1 && !take_leaves((rimm_bytes){file, size}, leaves_at, machine))) {
    hosted_die(path, "the snapshot's tables are damaged or cut short; take it again");
  }
  hosted_cpus = (hosted_cpu *)(file + sizeof *head);
  machine->cpus = head->cpu_count;
  machine->ram = ram;
  machine->smram = smram;

  for (size_t i = 0; i < head->range_count; i++) {
    wire_range from = ((const wire_range *)(file + ranges_at))[i];
    rimm_range range = {from.physical, from.physical + from.length, NULL};
    bool aligned = (from.physical | from.file_offset) % RIMM_PAGE_SIZE == 0;
    bool held = from.file_offset <= size && from.length <= size - from.file_offset;
    if (range.end >= range.start && from.kind == WIRE_RANGE_SMRAM) {
      smram[machine->smram_count++] = range;
    } else if (range.end >= range.start && from.kind == WIRE_RANGE_RAM && aligned && held) {
      range.bytes = file + from.file_offset;
      ram[machine->ram_count++] = range;
    } else {
      hosted_die(path, "the snapshot's memory is damaged or cut short; take it again");
    }
  }
  qsort(ram, machine->ram_count, sizeof *ram, by_start);
  for (size_t i = 1; i < machine->ram_count; i++) {
    if (ram[i].start < ram[i - 1].end) {
      hosted_die(path, "the snapshot's ranges overlap; take it again");
    }
  }
}
