// Looks up types in the running kernel's BTF, by whose numbers BPF names its targets.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "idle.h"

enum { MAX_BYTES = 32 << 20, MAX_TYPES = 1 << 20 };

static const struct btf_type *types[MAX_TYPES];
static unsigned type_count;
static const char *names;

// How many bytes follow a type of this kind.
static size_t tail_of(const struct btf_type *type) {
  // By number, as older headers lack the later kinds.
  static const unsigned char once[32] = {[1] = 4, [3] = 12, [14] = 4, [17] = 4};
  static const unsigned char each[32] = {
      [4] = 12, [5] = 12, [6] = 8, [13] = 8, [15] = 12, [19] = 12};
  return once[BTF_INFO_KIND(type->info)] +
         each[BTF_INFO_KIND(type->info)] * BTF_INFO_VLEN(type->info);
}

static void load(void) {
  static _Alignas(8) char bytes[MAX_BYTES];
  int file = must(open("/sys/kernel/btf/vmlinux", O_RDONLY), "/sys/kernel/btf/vmlinux");
  for (size_t size = 0, more = 1; more != 0; size += more) {
    more = must(read(file, bytes + size, MAX_BYTES - size), "reading BTF");
  }
  close(file);
  const struct btf_header *header = (const void *)bytes;
  const char *first = bytes + header->hdr_len + header->type_off;
  names = bytes + header->hdr_len + header->str_off;
  for (const char *at = first; at < first + header->type_len && type_count + 1 < MAX_TYPES;) {
    types[++type_count] = (const void *)at;
    at += sizeof(struct btf_type) + tail_of(types[type_count]);
  }
}

static _Noreturn void lacking(const char *name) {
  fprintf(stderr, "this kernel's BTF has no %s\n", name);
  exit(1);
}

unsigned btf_id(unsigned kind, const char *name) {
  if (type_count == 0) {
    load();
  }
  for (unsigned id = 1; id <= type_count; id++) {
    if (BTF_INFO_KIND(types[id]->info) == kind && strcmp(names + types[id]->name_off, name) == 0) {
      return id;
    }
  }
  lacking(name);
}

const struct btf_type *btf_type(unsigned id) { return types[id]; }

unsigned btf_member(unsigned id, const char *name, unsigned *offset) {
  const struct btf_member *members = (const void *)(types[id] + 1);
  for (unsigned i = 0; i < BTF_INFO_VLEN(types[id]->info); i++) {
    if (strcmp(names + members[i].name_off, name) == 0) {
      *offset = BTF_MEMBER_BIT_OFFSET(members[i].offset) / 8;
      return i;
    }
  }
  lacking(name);
}
