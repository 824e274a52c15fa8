// SPDX-License-Identifier: Apache-2.0
//
// The Inspector as an ordinary process, over a snapshot or a capture.

#ifndef RIMM_HOSTED_H
#define RIMM_HOSTED_H

#include "rimm_inspector.h"

// A snapshot's CPU record.
typedef struct {
  uint64_t registers[RIMM_REGISTER_COUNT];
  uint64_t msr_count;
  struct {
    uint64_t index, value;
  } msrs[WIRE_SNAPSHOT_MSRS];
} hosted_cpu;

// platform.c

extern hosted_cpu *hosted_cpus;
extern uint32_t hosted_absent_cpu; // one that never enters SMM, or RIMM_NO_CPU

// WIRE_TRAIT_*: what is pretended of the board.
extern uint16_t hosted_traits;

// The value of an MSR in a CPU's record, or of an entry that stands where one would.
bool hosted_cpu_entry(uint32_t cpu, uint64_t index, uint64_t *value);

// If set, it sees each reading of the clock, and gives the time that the Inspector is told.
extern uint64_t (*hosted_clock_filter)(uint64_t now);

// Tells whoever started the process, and exits.
_Noreturn void hosted_die(const char *what, const char *why);
void *hosted_allocate(size_t size);

// Fills in the mailbox and the memory, starts the Inspector and pins its key.
const uint8_t *hosted_start(rimm_machine *machine);

// The longest frame that the mailbox holds.
size_t hosted_window(void);

// Raises an SMI for a request frame. The response stays in the mailbox.
rimm_bytes hosted_smi(rimm_bytes request);

// From now on only this many of the workers come to an SMI. False if there are fewer.
bool hosted_use_workers(uint32_t count);

// Each stand-in for a CPU moves to the core of the next.
void hosted_change_cores(void);

typedef struct {
  uint64_t cpu_ns, clock_ns;
} hosted_stopwatch;

// The time since the start: by the clock, or in this thread's CPU time if it was descheduled.
hosted_stopwatch hosted_start_stopwatch(void);
uint64_t hosted_read_stopwatch(hosted_stopwatch started);

// How long the last SMI took, by its lead's stopwatch.
uint64_t hosted_last_smi_ns(void);

// snapshot.c

// Sets `hosted_cpus`, and the machine's CPU count, ranges and CPUID leaves.
void hosted_load_snapshot(const char *path, rimm_machine *machine);

// capture.c

// Sets `hosted_cpus` and the machine's CPU count. From now on, all memory comes over this socket.
void hosted_open_capture(int socket, rimm_machine *machine);

// Before an SMI: forgets the pages and registers that may have changed.
void hosted_refresh_capture(void);

// fault.c

// How many times a Task called the core: in all, and until it last examined the monitored system.
typedef struct {
  uint64_t all, to_last_look;
} hosted_calls;

extern _Thread_local hosted_calls hosted_last_calls;

// If not 0, each Task's calls are counted, and it returns RIMM_OK in place of the one of this
// number.
extern uint64_t hosted_stop_at;

// Gives a WIRE_FAULT_* to the named primitive, or with no name to all. False if either is unknown.
bool hosted_set_fault(uint8_t how, rimm_bytes name);

// serve.c

// Answers requests until standard input ends.
void hosted_serve(const uint8_t *key);

// twin.c

// Forks a twin, which needs one worker and Bins that are not signed.
void hosted_start_twin(void);
void hosted_stop_twin(void);

// `hosted_smi`, noted for the twin if there is one.
rimm_bytes hosted_smi_for_twin(rimm_bytes request);

// The longest pause in each SMI since the last call, as `u64` nanoseconds. False if there is no
// twin, or if it gave another Result.
bool hosted_find_pauses(rimm_bytes *pauses);

// comparison.c

void hosted_evict(const uint8_t *const *pages, size_t count);

typedef enum {
  HOSTED_ONE_STREAM,
  HOSTED_PROTOTYPE,
  HOSTED_MULTI_BLOCK,
  HOSTED_METHODS
} hosted_method;

// Measures the pages as other designs would. Returns the nanoseconds.
uint64_t hosted_compare(hosted_method method, const uint8_t *const *pages, size_t count);

#endif
