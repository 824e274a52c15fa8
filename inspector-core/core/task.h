// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The core's side of a running Task.

#ifndef RIMM_TASK_H
#define RIMM_TASK_H

#include "crypto.h"
#include "machine.h"
#include "rimm_port.h"

#define RIMM_REGIONS 16U
#define RIMM_OPEN_PAGES 16U
#define RIMM_ISLANDS 32U
#define RIMM_LAST_STATUS RIMM_NOT_SAVED

#define RIMM_CR0_PG (1ULL << 31)
#define RIMM_FRAME 0x000FFFFFFFFFF000ULL // the bits of CR3 or of an entry that lead somewhere

// The address in CR3 or in an entry. The bits that choose an encryption key are no part of it.
static inline uint64_t rimm_frame_of(uint64_t entry) {
  return entry & RIMM_FRAME & ~rimm_board.encryption_bits;
}

// The first Task can count on this much of the Result, whatever the others write.
#define RIMM_FIRST_TASK_ROOM 12288U

typedef struct {
  uint8_t standing[RIMM_MAX_CPUS]; // RIMM_OK, or the status of a Task that asks for its state
  uint16_t missing[RIMM_MAX_CPUS];
  uint64_t parked_at[RIMM_MAX_CPUS]; // where it was first seen parked in this boot, or 0
} rimm_roll;

// What the CPUs share while they run one Bin. Only `room` changes once they have started.
typedef struct {
  uint64_t serial;
  uint64_t entered_ns;
  uint64_t deadline_ns;
  uint64_t most_held_back_ns; // so that no guess can stop all work
  uint64_t closing_ps_a_byte;
  uint64_t fixed_bytes; // what closing costs with no record, as if it were bytes
  uint32_t sharers;
  uint32_t lead_cpu;
  bool time_phases;
  rimm_roll roll;
  _Alignas(64) size_t room; // bytes of the Result that no Task has claimed
} rimm_shared;

// One Task of the Bin, and how it ended.
typedef struct {
  _Alignas(64) const wire_task *wire;
  wire_entry entry;
  const uint8_t *output; // its records, then its cursor
} rimm_slot;

typedef struct {
  uint64_t root;
  unsigned levels; // 0 until it is needed
  bool no_execute;
} rimm_tables;

// The upper levels of a walk, for 2 MiB or 1 GiB of addresses. It is good for one Bin.
typedef struct {
  uint64_t serial;
  uint64_t root;
  uint64_t number;
  unsigned levels;
  unsigned shift;
  uint64_t entry;
  uint64_t entry_address;
  uint64_t allowed;
} rimm_region;

// A virtual page that the accessor has allowed whole. It is good for one Task.
typedef struct {
  uint64_t last_address; // 0 while there is none
  const uint8_t *bytes;
} rimm_open_page;

// Offsets into the span, at the boundaries of granules.
typedef struct {
  uint64_t from, to;
} rimm_island;

// What rimm_digest_span() gives for the running Task.
typedef enum { RIMM_BY_DIGESTS, RIMM_BY_TAGS, RIMM_BY_BOTH, RIMM_MANNERS } rimm_manner;

// What the running Task has really done.
typedef struct {
  uint64_t looks; // calls that examined the monitored system
  uint64_t units;

  // Of the span, as offsets.
  uint64_t covered;    // every granule below it was touched
  uint64_t reach;      // the end of the furthest touch
  uint64_t last_touch; // where the latest began
  uint64_t unit_touch; // where the first of the latest unit began
  uint64_t touched_in; // that unit's number
  uint64_t stride;     // the widest step from one of either to the next
  size_t island_count; // runs of touched granules beyond `covered`

  uint64_t walks_asked, walks_opened, walks_ended, walked;
  bool declared;
  uint64_t owed, settled;
} rimm_tally;

// One CPU's state. It begins with what the primitive sees, so the two pointers convert.
typedef struct {
  rimm_task task;

  // Of the running Task.
  const rimm_primitive *primitive;
  rimm_slot *slot;
  rimm_manner manner;
  rimm_jump exit;
  rimm_status status;
  rimm_tables tables[2]; // by rimm_root
  rimm_open_page open_pages[RIMM_OPEN_PAGES];
  bool first_task;
  bool first_unit;
  bool told_to_stop;
  bool opening; // in the unit that includes the Task's own start
  bool halved, halve_next;
  uint64_t unit_started_ns;
  uint64_t steps;
  uint64_t bytes;
  rimm_status refusal; // not yet reported
  uint64_t refused_address;
  size_t claimed; // of the Result, cursor excluded
  size_t written;
  wire_record *last_record;
  uint64_t last_record_end;
  rimm_tally tally;
  rimm_island islands[RIMM_ISLANDS];
  uint8_t cursor[RIMM_MAX_CURSOR];

  // Of the Bin.
  rimm_shared *shared;
  uint32_t number; // among the workers
  uint32_t cpu;
  uint64_t seen_ns; // the latest rimm_now()
  uint64_t skew_ns;
  uint64_t translate_ns;
  uint64_t hash_ns;
  size_t output_used;
  rimm_region regions[2][RIMM_REGIONS]; // of 2 MiB, and of 1 GiB

  uint32_t unit_ns[RIMM_MAX_PRIMITIVES][RIMM_MANNERS][2]; // guesses; the last index is `opening`
  _Alignas(64) uint8_t scratch[RIMM_SCRATCH_SIZE];
  uint8_t run_copy[WIRE_TAG_RUN];
  uint8_t output[WIRE_MAX_FRAME];
} rimm_worker;

static inline rimm_worker *rimm_worker_of(rimm_task *task) { return (rimm_worker *)task; }

// Never goes back, so a clock that the OS has set behind, or to wrap, does not move the deadline.
static inline uint64_t rimm_now(rimm_worker *worker) {
  uint64_t now = rimm_platform_now_ns() + worker->skew_ns;
  if (now < worker->seen_ns) {
    worker->skew_ns += worker->seen_ns - now;
  } else {
    worker->seen_ns = now;
  }
  return worker->seen_ns;
}

// For timing a phase: 0 unless the Bin asks for that.
static inline uint64_t rimm_phase_clock(const rimm_worker *worker) {
  return worker->shared->time_phases ? rimm_platform_now_ns() : 0;
}

// task.c

void rimm_run_task(rimm_worker *worker, rimm_slot *slot, bool first);
_Noreturn void rimm_end_task(rimm_worker *worker, rimm_status status, uint64_t detail);

// Charges one call that reads or hashes `bytes`.
void rimm_charge(rimm_worker *worker, uint64_t bytes);

// Whether the build reveals no bytes of memory. A primitive that saw any could pass them on in a
// key, a cursor, a count or a verdict, so it is then shown nothing but digests of whole pages.
static inline bool rimm_confined(void) {
  return !(rimm_host.policy.reveals &
           (RIMM_REVEAL_POINTERS | RIMM_REVEAL_SITES | RIMM_REVEAL_LABELS | RIMM_REVEAL_BULK));
}

// Called before a primitive is shown something of this kind. It may end the Task.
static inline void rimm_confine(rimm_worker *worker, rimm_reveal kind) {
  if (rimm_confined() && !(rimm_host.policy.reveals & kind)) {
    rimm_end_task(worker, RIMM_CONFINED, 0);
  }
}

// Makes sure that the Task can write `bytes` more.
bool rimm_claim_room(rimm_worker *worker, size_t bytes);
void rimm_note_refusal(rimm_worker *worker, rimm_status status, uint64_t address);

// records.c

// `value` is the tag of the run at `address`, and may go on with the run's digests.
void rimm_emit_tag(rimm_worker *worker, uint64_t address, uint64_t length, rimm_bytes value);

// tag.c

// A Task's flags only ask for tags. Where there can be none, it gets digests.
rimm_manner rimm_manner_of(const wire_task *wire);

// tally.c

void rimm_note_touch(rimm_worker *worker, uint64_t address, uint64_t length);

// The Task has examined these addresses; with a length of 0, something that has none.
static inline void rimm_note_look(rimm_worker *worker, uint64_t address, uint64_t length) {
  worker->tally.looks++;
  if (worker->slot->wire->length) {
    rimm_note_touch(worker, address, length);
  }
}

// Holds a Task that ends as RIMM_OK or RIMM_PARTIAL to what it was asked, and counts its elements
// in `detail`. Returns that status, or RIMM_INCOMPLETE.
rimm_status rimm_audit(rimm_worker *worker, rimm_status status);

// pace.c

void rimm_end_unit(rimm_worker *worker, uint64_t now);
bool rimm_unit_fits(rimm_worker *worker, uint64_t now);

// Whether the deadline is so near that the next unit should be half the usual. The caller obeys.
bool rimm_halve_unit(rimm_worker *worker);

// roll.c

void rimm_call_roll(rimm_shared *shared, const rimm_slot *slots, size_t count);

// cpu.c

uint64_t rimm_register_of(rimm_worker *worker, uint32_t cpu, rimm_register_id id);

// paging.c

rimm_status rimm_walk(rimm_worker *worker, uint64_t address, rimm_mapping *mapping);

// read.c

// Where the first of `length` bytes can be read, and how many of them follow it in that page.
rimm_status rimm_locate(rimm_worker *worker, rimm_space space, uint64_t address, uint64_t length,
                        rimm_bytes *piece);

// The same, but as far as the page that maps it goes, however large, if the accessor allows it all.
rimm_status rimm_locate_run(rimm_worker *worker, rimm_space space, uint64_t address,
                            uint64_t length, rimm_bytes *run);

#endif
