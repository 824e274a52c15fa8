// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Four- and five-level page walks. The tables are the OS's, so each entry is read once, through the
// accessor.

#include "task.h"

#define PRESENT 1ULL
#define WRITABLE 2ULL
#define USER 4ULL
#define ACCESSED_OR_DIRTY 0x60ULL
#define LARGE 0x80ULL
#define NO_EXECUTE (1ULL << 63)

#define CR4_LA57 (1ULL << 12)
#define EFER_LMA (1ULL << 10)
#define EFER_NXE (1ULL << 11)

#define PAGE_SHIFT 12U
#define REGION_SHIFT 21U
#define LARGEST_PAGE_SHIFT 30U
#define LEVEL_BITS 9U
#define ENTRIES 512U

static bool is_leaf(const rimm_region *at) {
  return at->shift == PAGE_SHIFT || (at->entry & LARGE);
}

static bool is_canonical(const rimm_tables *tables, uint64_t address) {
  uint64_t half = 1ULL << (PAGE_SHIFT + LEVEL_BITS * tables->levels - 1);
  return address < half || address >= -half;
}

static uint64_t read_entry(const uint8_t *table, uint64_t index) {
  return ((const volatile uint64_t *)table)[index] | rimm_host.feigned_bits;
}

// Where a walk begins, above the top table.
static rimm_region top_of(const rimm_tables *tables) {
  return (rimm_region){.root = tables->root,
                       .levels = tables->levels,
                       .shift = PAGE_SHIFT + LEVEL_BITS * tables->levels,
                       .entry = tables->root,
                       .allowed = UINT64_MAX};
}

// Moves one level down, to the entry for `address`.
static rimm_status descend(rimm_region *at, uint64_t address) {
  const uint8_t *bytes;
  at->shift -= LEVEL_BITS;
  at->entry_address =
      rimm_frame_of(at->entry) + (address >> at->shift) % ENTRIES * sizeof at->entry;
  rimm_status status = rimm_access(rimm_pa(at->entry_address), sizeof at->entry, &bytes);
  if (status != RIMM_OK) {
    at->entry = 0;
    at->shift += LEVEL_BITS;
    return status;
  }
  at->entry = read_entry(bytes, 0);
  at->allowed &= at->entry ^ NO_EXECUTE;
  // There are no pages above 1 GiB: the CPU faults on such an entry.
  bool reserved = (at->entry & LARGE) && at->shift > LARGEST_PAGE_SHIFT;
  return (at->entry & PRESENT) && !reserved ? RIMM_OK : RIMM_UNMAPPED;
}

// Where the region of this size around `address` is kept, whether or not it is there now.
static rimm_region *place_of(rimm_worker *worker, const rimm_tables *tables, uint64_t address,
                             unsigned shift) {
  uint64_t mixed = address >> shift ^ tables->root >> PAGE_SHIFT;
  return &worker->regions[shift != REGION_SHIFT][mixed % RIMM_REGIONS];
}

static bool recall(rimm_worker *worker, const rimm_tables *tables, uint64_t address, unsigned shift,
                   rimm_region *at) {
  const rimm_region *kept = place_of(worker, tables, address, shift);
  bool is_it = kept->serial == worker->shared->serial && kept->number == address >> shift &&
               kept->root == tables->root && kept->levels == tables->levels;
  *at = is_it ? *kept : top_of(tables);
  return is_it;
}

// Goes down to the region of this size, and keeps it.
static rimm_status reach(rimm_worker *worker, const rimm_tables *tables, uint64_t address,
                         unsigned shift, rimm_region *at) {
  while (at->shift > LARGEST_PAGE_SHIFT || (at->shift > shift && !is_leaf(at))) {
    rimm_status status = descend(at, address);
    if (status != RIMM_OK) {
      return status;
    }
  }
  at->serial = worker->shared->serial;
  at->number = address >> shift;
  *place_of(worker, tables, address, shift) = *at;
  return RIMM_OK;
}

static rimm_status find_region(rimm_worker *worker, const rimm_tables *tables, uint64_t address,
                               rimm_region *at) {
  if (recall(worker, tables, address, REGION_SHIFT, at)) {
    return RIMM_OK;
  }
  rimm_status status = recall(worker, tables, address, LARGEST_PAGE_SHIFT, at)
                           ? RIMM_OK
                           : reach(worker, tables, address, LARGEST_PAGE_SHIFT, at);
  return status == RIMM_OK ? reach(worker, tables, address, REGION_SHIFT, at) : status;
}

static rimm_status walk(rimm_worker *worker, const rimm_tables *tables, uint64_t address,
                        rimm_mapping *mapping) {
  if (!is_canonical(tables, address)) {
    uint64_t half = 1ULL << (PAGE_SHIFT + LEVEL_BITS * tables->levels - 1);
    *mapping = (rimm_mapping){.page_size = -half - half, .remaining = -half - address};
    return RIMM_UNMAPPED;
  }
  rimm_region at;
  rimm_status status = find_region(worker, tables, address, &at);
  if (status == RIMM_OK && !is_leaf(&at)) {
    status = descend(&at, address);
  }
  uint64_t size = 1ULL << at.shift;
  uint64_t offset = address & (size - 1);
  *mapping = (rimm_mapping){.page_size = size,
                            .remaining = size - offset,
                            .entry = at.entry,
                            .entry_address = rimm_pa(at.entry_address)};
  if (status == RIMM_OK) {
    bool executable = (at.allowed & NO_EXECUTE) || !tables->no_execute;
    mapping->physical = rimm_pa((rimm_frame_of(at.entry) & ~(size - 1)) + offset);
    mapping->permissions = (at.allowed & WRITABLE ? RIMM_PAGE_WRITABLE : 0) |
                           (at.allowed & USER ? RIMM_PAGE_USER : 0) |
                           (executable ? RIMM_PAGE_EXECUTABLE : 0);
  }
  return status;
}

// The CPU whose mode of paging a root is walked in.
static uint32_t cpu_for(const rimm_worker *worker, bool given_root) {
  uint32_t cpu = worker->slot->wire->cpu;
  return given_root && cpu == RIMM_NO_CPU ? worker->shared->lead_cpu : cpu;
}

// How a walk ends tells of the words that it read. So a confined build takes a page for a top table
// only if that page maps the IDT where the CPU's own tables do, as all of a kernel's tables must.
static void confine_root(rimm_worker *worker, const rimm_tables *given) {
  if (!rimm_confined()) {
    return;
  }
  uint32_t cpu = cpu_for(worker, true);
  uint64_t idt = rimm_register_of(worker, cpu, RIMM_IDTR_BASE);
  rimm_tables own = *given;
  own.root = rimm_frame_of(rimm_register_of(worker, cpu, RIMM_CR3));
  rimm_mapping by_own;
  rimm_mapping by_given;
  if (given->root != own.root && (walk(worker, &own, idt, &by_own) != RIMM_OK ||
                                  walk(worker, given, idt, &by_given) != RIMM_OK ||
                                  by_own.physical.value != by_given.physical.value)) {
    rimm_end_task(worker, RIMM_CONFINED, 0);
  }
}

// The number of levels that a Task gives with its root, or 0. A confined build takes none, since a
// walk of one level too many would read a page of data as a table.
static unsigned levels_given(uint64_t root) {
  unsigned levels = root % RIMM_PAGE_SIZE;
  return (levels == 4 || levels == 5) && !rimm_confined() ? levels : 0;
}

static const rimm_tables *tables_for(rimm_worker *worker, rimm_root root) {
  rimm_tables *tables = &worker->tables[root];
  if (tables->levels) {
    return tables;
  }
  uint64_t given = root == RIMM_ROOT_TASK ? worker->slot->wire->root : 0;
  unsigned levels = levels_given(given);
  if (levels && worker->slot->wire->cpu == RIMM_NO_CPU) {
    // No CPU is asked, as any of them may be running a guest with a mode of its own.
    *tables = (rimm_tables){.root = rimm_frame_of(given), .levels = levels, .no_execute = true};
    return tables;
  }
  uint32_t cpu = cpu_for(worker, given);
  uint64_t efer = rimm_register_of(worker, cpu, RIMM_EFER);
  if (!(efer & EFER_LMA) || !(rimm_register_of(worker, cpu, RIMM_CR0) & RIMM_CR0_PG)) {
    rimm_end_task(worker, RIMM_NO_PAGING, cpu);
  }
  tables->root = rimm_frame_of(given ? given : rimm_register_of(worker, cpu, RIMM_CR3));
  tables->no_execute = efer & EFER_NXE;
  unsigned own_levels = rimm_register_of(worker, cpu, RIMM_CR4) & CR4_LA57 ? 5 : 4;
  tables->levels = levels ? levels : own_levels;
  if (given) {
    confine_root(worker, tables);
  }
  return tables;
}

// Adds the entries that continue this hole or page, in the same table.
static void widen(rimm_worker *worker, rimm_mapping *first, bool is_hole) {
  uint64_t next = first->entry_address.value + sizeof first->entry;
  uint64_t following = -next % RIMM_PAGE_SIZE / sizeof first->entry;
  const uint8_t *bytes;
  if (!following ||
      rimm_access(rimm_pa(next), following * sizeof first->entry, &bytes) != RIMM_OK) {
    return;
  }
  uint64_t alike = 0;
  for (; alike < following; alike++) {
    uint64_t entry = read_entry(bytes, alike);
    uint64_t in_a_run = first->entry + (alike + 1) * first->page_size;
    bool frame_wraps = (in_a_run ^ first->entry) & ~rimm_frame_of(UINT64_MAX);
    if (is_hole ? entry & PRESENT : frame_wraps || ((entry ^ in_a_run) & ~ACCESSED_OR_DIRTY)) {
      break;
    }
  }
  first->remaining += alike * first->page_size;
  rimm_charge(worker, alike * sizeof first->entry);
}

static rimm_status translate(rimm_worker *worker, const rimm_tables *tables, uint64_t address,
                             rimm_mapping *mapping) {
  rimm_charge(worker, 0);
  rimm_confine(worker, RIMM_REVEAL_TRANSLATIONS);
  uint64_t started = rimm_phase_clock(worker);
  rimm_status status = walk(worker, tables, address, mapping);
  bool canonical = mapping->page_size <= 1ULL << (PAGE_SHIFT + 4 * LEVEL_BITS);
  if (status != RIMM_UNMAPPED) {
    rimm_note_refusal(worker, status, address);
  } else if (canonical) {
    widen(worker, mapping, true);
  }
  rimm_note_look(worker, address, mapping->remaining);
  worker->translate_ns += rimm_phase_clock(worker) - started;
  return status;
}

rimm_status rimm_walk(rimm_worker *worker, uint64_t address, rimm_mapping *mapping) {
  return walk(worker, tables_for(worker, RIMM_ROOT_TASK), address, mapping);
}

rimm_status rimm_translate(rimm_task *task, rimm_root root, rimm_virtual address,
                           rimm_mapping *mapping) {
  rimm_worker *worker = rimm_worker_of(task);
  if (root != RIMM_ROOT_TASK && root != RIMM_ROOT_LIVE) {
    rimm_end_task(worker, RIMM_BAD_PARAMETERS, root);
  }
  return translate(worker, tables_for(worker, root), address.value, mapping);
}

rimm_status rimm_translate_run(rimm_task *task, rimm_root root, rimm_virtual address,
                               rimm_mapping *mapping) {
  rimm_status status = rimm_translate(task, root, address, mapping);
  if (status == RIMM_OK) {
    widen(rimm_worker_of(task), mapping, false);
    rimm_note_look(rimm_worker_of(task), address.value, mapping->remaining);
  }
  return status;
}

uint64_t rimm_common_length(rimm_task *task, rimm_virtual address) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  rimm_confine(worker, RIMM_REVEAL_TRANSLATIONS);
  const rimm_tables *given = tables_for(worker, RIMM_ROOT_TASK);
  const rimm_tables *live = tables_for(worker, RIMM_ROOT_LIVE);
  // In another mode of paging, the same entries mean something else.
  if (given->levels != live->levels || !live->no_execute || !is_canonical(live, address.value)) {
    return 0;
  }
  rimm_region one = top_of(given);
  rimm_region other = top_of(live);
  while (descend(&one, address.value) == RIMM_OK && descend(&other, address.value) == RIMM_OK) {
    if (!((one.entry ^ other.entry) & (RIMM_FRAME | LARGE)) &&
        !((one.allowed ^ other.allowed) & (WRITABLE | USER | NO_EXECUTE))) {
      uint64_t length = (1ULL << one.shift) - address.value % (1ULL << one.shift);
      rimm_note_look(worker, address.value, length);
      return length;
    }
    if (is_leaf(&one) || is_leaf(&other)) {
      break;
    }
  }
  return 0;
}

rimm_status rimm_translate_under(rimm_task *task, rimm_physical root, rimm_virtual address,
                                 rimm_mapping *mapping) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_tables tables = *tables_for(worker, RIMM_ROOT_TASK);
  tables.root = rimm_frame_of(root.value);
  confine_root(worker, &tables);
  return translate(worker, &tables, address.value, mapping);
}
