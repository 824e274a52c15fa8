// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// All that a primitive sees of the Inspector.
//
// A primitive is one function that runs one Task. It keeps no static state, as several CPUs may
// run it at once, and it should use under 4 KiB of stack: larger things go in rimm_scratch().
//
// Where a comment says that a call "ends the Task", the call does not return. The Task gets the
// named status and keeps the records written so far.

#ifndef RIMM_PLUGIN_H
#define RIMM_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RIMM_PAGE_SIZE 4096U
#define RIMM_DIGEST_SIZE 32U
#define RIMM_SCRATCH_SIZE 32768U
#define RIMM_MAX_CURSOR 1024U
#define RIMM_MAX_LABEL 64U
#define RIMM_MAX_VALUE 256U // without RIMM_REVEAL_BULK
#define RIMM_MAX_BATCH 16U
#define RIMM_MAX_STEPS 65536U
#define RIMM_NO_CPU 0xFFFFU
#define RIMM_RECORD_SIZE 14U // a record, before its value and label

typedef enum {
  RIMM_OK = 0,
  RIMM_PARTIAL = 1,
  RIMM_NOT_RUN = 2,
  RIMM_UNMAPPED = 3,
  RIMM_SMRAM = 4,
  RIMM_NOT_RAM = 5,
  RIMM_MSR_DENIED = 6,
  RIMM_MSR_MISSING = 7,
  RIMM_CPU_ABSENT = 8,
  RIMM_NO_PAGING = 9,
  RIMM_BAD_PARAMETERS = 10,
  RIMM_UNKNOWN_PRIMITIVE = 11,
  RIMM_TOO_LARGE = 12,
  RIMM_STEP_LIMIT = 13,
  RIMM_RESULT_FULL = 14,
  RIMM_WITHHELD = 15,
  RIMM_INCONSISTENT = 16,
  RIMM_INCOMPLETE = 17,
  RIMM_CONFINED = 18,
  RIMM_NO_CPUID = 19,
  RIMM_CPU_VACANT = 20,
  RIMM_CPU_PARKED = 21,
  RIMM_CPU_IN_GUEST = 22,
  RIMM_TOO_DEEP = 23,
  RIMM_FORBIDDEN = 24,
  RIMM_NOT_SAVED = 25,
} rimm_status;

// ---- The Task -----------------------------------------------------------------------------------

// An address that the monitored system chose. Nothing promises that it is mapped, canonical,
// aligned or outside SMRAM. It is a struct so that it cannot be dereferenced: only the calls below
// can follow it.
typedef struct {
  uint64_t value;
} rimm_virtual;

// The same for a physical address.
typedef struct {
  uint64_t value;
} rimm_physical;

static inline rimm_virtual rimm_va(uint64_t value) { return (rimm_virtual){value}; }
static inline rimm_physical rimm_pa(uint64_t value) { return (rimm_physical){value}; }

// Bytes in SMRAM, at any alignment.
typedef struct {
  const uint8_t *bytes;
  size_t length;
} rimm_bytes;

#define RIMM_NO_BYTES ((rimm_bytes){NULL, 0})

// Only the core makes one. Pass the pointer on; never copy the struct.
typedef struct rimm_task {
  uint64_t start;   // the span; `start + length` does not wrap
  uint64_t length;  // 0 if the Task has no span
  uint64_t granule; // a power of two
  uint32_t cpu;     // whose state is read, or RIMM_NO_CPU
  // Another Task, which has no CPU, measures what all CPUs have in common.
  bool differences_only;
  // The `ranges` that come in parts are in order, and say nothing of what lies past the last.
  bool more_ranges;
  rimm_bytes parameters;
  rimm_bytes data;   // the table, whose meaning is the primitive's
  rimm_bytes cursor; // empty, or what rimm_suspend() saved. Validate it like a parameter
} rimm_task;

// The little-endian integer of `width` bytes (1 to 8) at `bytes`.
static inline uint64_t rimm_load(const void *bytes, size_t width) {
  uint64_t value = 0;
  for (size_t i = 0; i < width; i++) {
    value |= (uint64_t)((const uint8_t *)bytes)[i] << (8 * i);
  }
  return value;
}

// The length of the granule that starts at `address`, which lies in the span.
static inline uint64_t rimm_granule_at(const rimm_task *task, uint64_t address) {
  uint64_t to_boundary = task->granule - (address & (task->granule - 1));
  uint64_t to_end = task->length - (address - task->start);
  return to_boundary < to_end ? to_boundary : to_end;
}

// Keeps the CPU from running ahead of a bounds check on a value from the monitored system.
static inline void rimm_speculation_barrier(void) { __asm__ volatile("lfence" ::: "memory"); }

// The `index`th u64 of the data table. Past its end, ends the Task with RIMM_BAD_PARAMETERS.
uint64_t rimm_data_word(rimm_task *task, size_t index);

// RIMM_SCRATCH_SIZE bytes, aligned to 64, that are this Task's until it returns. Not cleared.
void *rimm_scratch(rimm_task *task);

// The C library's memcpy, memset and memcmp, which the compiler may also call by itself.
#define rimm_copy __builtin_memcpy
#define rimm_fill __builtin_memset
#define rimm_compare __builtin_memcmp

// ---- Stopping -----------------------------------------------------------------------------------
//
// Each call into the core costs a step, and one more for every 256 bytes that it reads or hashes.
// A Task starts with RIMM_MAX_STEPS and has them again whenever rimm_should_stop() says no.
// Running out ends it with RIMM_STEP_LIMIT. Reading past the firmware's cap on bytes a Task, by
// more than 64 KiB, ends it with RIMM_TOO_LARGE.

// Ask before each unit of work, with the most bytes of records that it may write. True means that
// time, room or the byte cap has run out: return rimm_suspend(). False sets that room aside.
// Time never stops a Task's first unit.
bool rimm_should_stop(rimm_task *task, size_t room);

// Returns RIMM_PARTIAL. The Task comes again with this cursor (which may be empty), and with its
// span less the first `done` bytes.
rimm_status rimm_suspend(rimm_task *task, uint64_t done, const void *cursor, size_t length);

// Returns `status`, and notes the address or number that the failure is about.
rimm_status rimm_fail(rimm_task *task, rimm_status status, uint64_t detail);

// Nanoseconds since the SMI began.
uint64_t rimm_elapsed_ns(rimm_task *task);

// ---- Completion ---------------------------------------------------------------------------------
//
// The core does not take RIMM_OK on trust. It becomes RIMM_INCOMPLETE unless all of these hold:
//
// - The Task examined something: memory, a page table or a CPU.
// - Each granule of its span was read, translated, digested, covered by a gap or passed over. If
//   it loops with rimm_should_stop(), less than one of its strides is left at the span's end.
// - It ran a walk for each walk parameter, and each walk to its end.
// - It owes nothing.
// - It wrote a record, if it has no span, no walk and no debt to be held to.
//
// The `done` of rimm_suspend() is held to the granules in the same way.

// Declares that `count` elements are still to be examined, in place of any earlier debt. A
// primitive that loops by itself calls this before all else, in each Bin, and a count of 0 says
// that there is nothing to examine. In a walk, a debt is the current element's, and a gap ends it.
void rimm_owe(rimm_task *task, uint64_t count);

// Pays for `count` elements, once they have been judged and their records written.
void rimm_settle(rimm_task *task, uint64_t count);

// Says that these bytes of the span hold nothing that the Task was to measure.
void rimm_pass_over(rimm_task *task, uint64_t address, uint64_t length);

typedef enum {
  RIMM_WALK_ASKED, // the Task has a walk parameter
  RIMM_WALK_OPENED,
  RIMM_WALK_ADVANCED, // to a new element
  RIMM_WALK_ENDED,
} rimm_walk_event;

// For the generated decoder and the walk library.
void rimm_note_walk(rimm_task *task, rimm_walk_event event);

// ---- Memory -------------------------------------------------------------------------------------
//
// Virtual addresses go through the Task's root. Only RAM is ever read.
//
// In a build that reveals no bytes of memory, every read ends the Task with RIMM_CONFINED. So does
// a translation, a register or an MSR, unless the build reveals that kind. Only whole, aligned
// pages are digested there.

// A refused read ends the Task with RIMM_UNMAPPED, RIMM_SMRAM, RIMM_NOT_RAM and so on.
void rimm_read(rimm_task *task, rimm_virtual from, void *to, size_t length);
uint64_t rimm_read_word(rimm_task *task, rimm_virtual from);
void rimm_read_physical(rimm_task *task, rimm_physical from, void *to, size_t length);

// These return the refusal instead, with `to` zeroed. Unknown is never clean: unless a gap, a
// finding or rimm_excuse() follows, the refusal replaces the Task's RIMM_OK or RIMM_PARTIAL.
rimm_status rimm_try_read(rimm_task *task, rimm_virtual from, void *to, size_t length);
rimm_status rimm_try_read_physical(rimm_task *task, rimm_physical from, void *to, size_t length);

// Gets through a sparse table quickly. Of `most` words that lie `stride` bytes apart, how many in a
// row have no bit of `mask` set. It may stop early, as at the end of a page or where it cannot
// read, and notes no refusal: read the next word in another way.
uint64_t rimm_count_clear(rimm_task *task, rimm_virtual first, uint64_t stride, uint64_t most,
                          uint64_t mask);

// Says that the refusals so far hide nothing that the Task was to measure.
void rimm_excuse(rimm_task *task);

typedef enum {
  RIMM_ROOT_TASK, // the Task's root
  RIMM_ROOT_LIVE, // the saved CR3 of the Task's CPU
} rimm_root;

// Effective permissions: what all the levels together allow.
enum {
  RIMM_PAGE_WRITABLE = 1,
  RIMM_PAGE_USER = 2,
  RIMM_PAGE_EXECUTABLE = 4,
};

typedef struct {
  rimm_physical physical;      // of the very byte; not checked to be RAM
  uint64_t page_size;          // of the page, or of the hole
  uint64_t remaining;          // bytes from the address to the end of the page or hole
  uint32_t permissions;        // RIMM_PAGE_*
  uint64_t entry;              // the last that the walk read, with any encryption bit
  rimm_physical entry_address; // where that entry is
} rimm_mapping;

// Walks the page tables. With RIMM_UNMAPPED, `remaining` spans the absent entry and the absent
// ones that follow it in the same table, so adding it skips a hole. It is never 0; the sum may
// wrap. With RIMM_SMRAM or RIMM_NOT_RAM, a table lies there and `remaining` spans what it would
// map: that is a refusal, as in rimm_try_read(). A CPU that is absent or not paging ends the Task.
rimm_status rimm_translate(rimm_task *task, rimm_root root, rimm_virtual address,
                           rimm_mapping *mapping);

// The same, but a page's `remaining` also spans the pages after it in its table, for as long as
// they have the same flags and follow it in physical memory.
rimm_status rimm_translate_run(rimm_task *task, rimm_root root, rimm_virtual address,
                               rimm_mapping *mapping);

// For how many bytes from `address` the CPU's page tables lead to the same table or page as the
// Task's, with the same permissions. It is 0 where they do not.
uint64_t rimm_common_length(rimm_task *task, rimm_virtual address);

// Like rimm_translate(), from a top table that the primitive found, with as many levels as the
// Task's root.
rimm_status rimm_translate_under(rimm_task *task, rimm_physical root, rimm_virtual address,
                                 rimm_mapping *mapping);

// ---- Digests ------------------------------------------------------------------------------------
//
// SHA-256. Granules of equal length in one call are hashed several at a time, which is nearly
// twice as fast: pass 4 or 8 where you can.

typedef enum { RIMM_VIRTUAL, RIMM_PHYSICAL } rimm_space;

typedef struct {
  uint8_t bytes[RIMM_DIGEST_SIZE];
} rimm_digest;

typedef struct {
  uint64_t address; // in
  uint64_t length;  // in
  rimm_status status;
  rimm_digest digest; // zero unless `status` is RIMM_OK
} rimm_granule;

// A whole primitive: writes the digest of each granule of the span, and a gap for each that cannot
// be read, until it is done (RIMM_OK) or must stop (RIMM_PARTIAL). Return what it returns.
rimm_status rimm_digest_span(rimm_task *task, rimm_space space);

// Digests up to RIMM_MAX_BATCH granules that lie anywhere, and writes no record. A status other
// than RIMM_OK is a refusal, as in rimm_try_read().
void rimm_digest_granules(rimm_task *task, rimm_space space, rimm_granule *granules, size_t count);

// Digests up to RIMM_MAX_BATCH buffers of the primitive's own, such as pages that it has masked.
void rimm_digest_buffers(rimm_task *task, const rimm_bytes *buffers, rimm_digest *digests,
                         size_t count);

// ---- CPU state ----------------------------------------------------------------------------------

// In the order of a snapshot's CPU record.
typedef enum {
  RIMM_CR0,
  RIMM_CR3,
  RIMM_CR4,
  RIMM_EFER,
  RIMM_IDTR_BASE,
  RIMM_IDTR_LIMIT,
  RIMM_GDTR_BASE,
  RIMM_GDTR_LIMIT,
  RIMM_LDTR_BASE,
  RIMM_LDTR_SELECTOR,
  RIMM_DR6,
  RIMM_DR7,
  RIMM_RIP,
  RIMM_RSP,
  RIMM_RFLAGS,
  RIMM_CS,
  RIMM_REGISTER_COUNT,
} rimm_register_id;

// What the Task's CPU held when the SMI came. Ends the Task with a RIMM_CPU_* status if that is not
// the monitored system's state, or with RIMM_NOT_SAVED if the processor does not save the register.
uint64_t rimm_register(rimm_task *task, rimm_register_id id);

// Intel's processors do not save the limits of the IDT and the GDT. A primitive that leaves such a
// register out of its answer says so with a gap of RIMM_NOT_SAVED, whose address is the `id`.
bool rimm_register_is_saved(rimm_task *task, rimm_register_id id);

// An MSR of the Task's CPU, for a primitive with RIMM_READS_MSRS. Ends the Task with
// RIMM_MSR_DENIED, RIMM_MSR_MISSING or a RIMM_CPU_* status.
uint64_t rimm_msr(rimm_task *task, uint32_t index);

typedef enum { RIMM_EAX, RIMM_EBX, RIMM_ECX, RIMM_EDX } rimm_cpuid_register;

// What CPUID gave before any code of the OS ran, since an OS can hide features through MSRs. A
// leaf that the CPU lacks is all zeros. False, with `word` zeroed, if the leaf was not recorded.
bool rimm_cpuid(rimm_task *task, uint32_t leaf, uint32_t subleaf, rimm_cpuid_register where,
                uint32_t *word);

// ---- Records ------------------------------------------------------------------------------------
//
// Writing more than the Result can hold ends the Task with RIMM_RESULT_FULL.

// What a value gives away. Using a kind that the primitive does not declare ends the Task with
// RIMM_WITHHELD. So does a value record of a kind that the firmware does not allow; a finding or a
// label is then kept without its bytes, and flagged.
typedef enum {
  RIMM_REVEAL_NOTHING = 0, // a count, a verdict or a digest: at most 32 bytes
  RIMM_REVEAL_REGISTERS = 1,
  RIMM_REVEAL_MSRS = 2,
  RIMM_REVEAL_TRANSLATIONS = 4,
  RIMM_REVEAL_POINTERS = 8,
  RIMM_REVEAL_SITES = 16,
  RIMM_REVEAL_LABELS = 32, // any label that is not empty
  RIMM_REVEAL_BULK = 64,
} rimm_reveal;

// The digests of `count` consecutive granules, of which the first starts at `address`. Calls that
// continue one another share a record.
void rimm_emit_digests(rimm_task *task, uint64_t address, const rimm_digest *digests, size_t count);

// A label is cut at its first zero byte, and at RIMM_MAX_LABEL.
void rimm_emit_value(rimm_task *task, uint64_t key, rimm_reveal reveal, rimm_bytes value,
                     rimm_bytes label);

// `code` indexes the manifest's findings.
void rimm_emit_finding(rimm_task *task, uint8_t code, uint64_t address, rimm_reveal reveal,
                       rimm_bytes value, rimm_bytes label);

// What could not be measured, and why. The Task goes on, and its Check cannot be clean. Only after
// RIMM_NOT_SAVED is the rest judged, and the Check's result then names what was left out.
void rimm_emit_gap(rimm_task *task, rimm_status why, uint64_t address, uint64_t length);

// A variable or an array, as a value: rimm_emit_value(task, key, reveal, RIMM_BYTES(word), ...).
#define RIMM_BYTES(object) ((rimm_bytes){(const uint8_t *)&(object), sizeof(object)})

// ---- The dispatch table, which is generated from the manifests ----------------------------------

enum {
  RIMM_READS_MSRS = 1, // its Tasks run first, while the other CPUs are free to answer
  RIMM_SPLITS = 2,     // its span may be cut at any granule's boundary
};

typedef struct {
  const char *name; // "namespace/name", at most 63 bytes
  uint64_t abi;
  uint16_t major, minor, patch;
  uint32_t reveals; // RIMM_REVEAL_*
  uint32_t flags;   // RIMM_READS_MSRS and RIMM_SPLITS
  rimm_status (*run)(rimm_task *task);
} rimm_primitive;

extern const rimm_primitive rimm_primitives[];
extern const size_t rimm_primitive_count;

#endif
