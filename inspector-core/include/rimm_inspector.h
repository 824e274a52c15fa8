// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// What a platform calls, and what it must provide. Everything here runs on the CPU that leads the
// SMI, unless its comment says otherwise.

#ifndef RIMM_INSPECTOR_H
#define RIMM_INSPECTOR_H

#include "rimm_plugin.h"
#include "rimm_wire.h"

#define RIMM_MAX_CPUS 4096U
#define RIMM_MAX_WORKERS 16U

// ---- Fixed when the firmware is built -----------------------------------------------------------

// An MSR may be read if a rule names it. It exists if the CPUID bit of one such rule is set.
typedef struct {
  uint32_t index;
  uint32_t leaf, subleaf;
  rimm_cpuid_register where;
  uint8_t bit;
} rimm_msr_rule;

typedef struct {
  uint8_t root_key[WIRE_KEY_SIZE];
  uint64_t min_serial;
  uint32_t reveals;
  uint32_t max_task_bytes;
  uint32_t max_bin_us;
  uint32_t max_bins_per_minute;
  uint32_t max_handshakes_per_minute;
  uint32_t cpu_wait_us;
  const rimm_msr_rule *msrs;
  size_t msr_count;
} rimm_policy;

extern const rimm_policy rimm_built_policy;

// ---- Learnt at boot -----------------------------------------------------------------------------

typedef struct {
  uint64_t start;
  uint64_t end;
  const uint8_t *bytes; // where `start` can be read; unused for SMRAM
} rimm_range;

// CPU features to do without, so that the fallbacks can be tested.
enum {
  RIMM_WITHOUT_SHA_NI = 1,
  RIMM_WITHOUT_SSSE3 = 2,
  RIMM_WITHOUT_AES_NI = 4,
  RIMM_WITHOUT_PCLMUL = 8,
  RIMM_WITHOUT_RANDOM = 16,
};

// The core keeps a copy. What it points to must last, and lie in SMRAM, except the mailbox.
typedef struct {
  rimm_policy policy;
  uint8_t platform; // WIRE_PLATFORM_*
  uint32_t cpus;
  uint32_t workers; // how many CPUs may share a Bin: 1 to RIMM_MAX_WORKERS
  uint32_t without;
  const rimm_range *ram; // ascending and apart
  size_t ram_count;
  const rimm_range *smram; // wins where it overlaps RAM
  size_t smram_count;
  const wire_leaf *leaves; // of CPUID
  size_t leaf_count;
  uint16_t traits; // WIRE_TRAIT_*, as far as the platform can tell
  uint16_t cpus_plugged, cpus_in_smm;
  bool tests_save_state; // some CPU is known to run in long mode
  uint64_t feigned_bits; // for tests: every page-table entry seems to have these encryption bits
  uint8_t *mailbox;
  uint32_t mailbox_size; // from WIRE_SMALLEST_MAILBOX to WIRE_MAILBOX_SIZE
  void *memory;          // rimm_memory_size(workers) zeroed bytes, aligned to 64
} rimm_machine;

size_t rimm_memory_size(uint32_t workers);

// Offsets in a mailbox, and the longest frame that it holds.
typedef struct {
  uint32_t request, response, map, window;
} rimm_layout;

rimm_layout rimm_mailbox_layout(uint32_t size);

// Makes this boot's identity key and publishes it. Returns the key, or NULL if the CPU gives no
// random numbers. Call it once, before any code of the OS has run.
const uint8_t *rimm_start(const rimm_machine *machine);

// Waits, bounded, for the HCM to pin the key. The Inspector answers only after a true.
bool rimm_await_pin(void);

// For a platform with no resident HCM, once it has vouched for the key in another way.
void rimm_assume_pinned(void);

// An SMI with our command byte came; any other SMI came.
void rimm_serve_smi(void);
void rimm_count_other_smi(void);

// Fills `leaves` from this CPU: subleaves 0 to 3 of the first 64 basic and extended leaves.
#define RIMM_RECORDED_LEAVES 512U
void rimm_record_cpuid(wire_leaf leaves[RIMM_RECORDED_LEAVES]);

bool rimm_cpuid_bit(uint32_t leaf, uint32_t subleaf, rimm_cpuid_register where, unsigned bit);

typedef enum { RIMM_SAVE_STATE_AMD, RIMM_SAVE_STATE_INTEL } rimm_save_state_layout;

// Reads a register from the 1 KiB of save state at SMBASE + 0xFC00. False if it is not saved there.
bool rimm_saved_register(rimm_save_state_layout layout, const uint8_t *state, rimm_register_id id,
                         uint64_t *value);

// Whether that save state is a guest's, as the SMI came while the CPU ran a virtual machine.
bool rimm_saved_in_guest(rimm_save_state_layout layout, const uint8_t *state);

// ---- Provided by the platform -------------------------------------------------------------------

// A fast clock, on any CPU, that stays below 2^63. The OS may be able to move it between SMIs, to
// set the CPUs' apart, and to make it wrap during one.
uint64_t rimm_platform_now_ns(void);

// A clock that the OS cannot set, for the rate limits. It may lose time, but must not gain any.
uint64_t rimm_platform_steady_ns(void);

// Whether all RAM can be read with no fault. Platforms close it only once they are locked, so this
// is asked at each handshake.
bool rimm_platform_reads_ram(uint64_t encryption_bits);

uint32_t rimm_platform_lead_cpu(void);

// Whether the firmware keeps this number for a CPU that is not plugged in.
bool rimm_platform_cpu_vacant(uint32_t cpu);

// Whether another CPU has entered SMM. It does not wait, and is true at most once for a CPU before
// rimm_platform_await_hailed(), after which each such CPU is idle again.
bool rimm_platform_hail(uint32_t cpu);
void rimm_platform_await_hailed(void);

// About a CPU that is present.
bool rimm_platform_cpu_in_guest(uint32_t cpu);

// Has another CPU call rimm_help(argument), and does not wait for it. False if it is not in SMM.
bool rimm_platform_start_helper(uint32_t cpu, void *argument);
void rimm_help(void *argument);

// On any CPU, about one that is present. False if the processor does not save the register.
bool rimm_platform_register(uint32_t cpu, rimm_register_id id, uint64_t *value);

// About a CPU that is present and idle. False if it does not have the rule's MSR.
bool rimm_platform_msr(uint32_t cpu, const rimm_msr_rule *rule, uint64_t *value);

// The platform's `rimm_port.h` also defines a non-local exit: the type `rimm_jump`,
// `rimm_set_jump(jump)` and `rimm_long_jump(jump)`.

#endif
