// SPDX-License-Identifier: Apache-2.0
//
// The platform's hooks. Threads stand in for the other CPUs: they gather before the handler starts,
// and spin until it ends, as CPUs do in SMM.

#define _GNU_SOURCE // NOLINT: for CPU affinity

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "hosted.h"
#include "machine.h"

#define PULSE_NS 2000U
#define LONGEST_RENDEZVOUS_NS 200000000U
#define WAKEFUL_NS 1000000000U

typedef struct {
  _Alignas(64) void *work;
  sem_t wake;
  pthread_t thread;
  _Alignas(64) uint64_t pulse; // counts while it spins
} helper;

hosted_cpu *hosted_cpus;
uint32_t hosted_absent_cpu = RIMM_NO_CPU;
uint16_t hosted_traits;
uint64_t (*hosted_clock_filter)(uint64_t now);

static uint8_t *mailbox;
static rimm_layout layout;
static helper helpers[RIMM_MAX_WORKERS]; // by CPU; the first leads, in the main thread
static uint32_t threads;
static uint32_t workers; // the threads that come to an SMI
static uint32_t gathered;
static cpu_set_t allowed;
static bool cores_shared;
static bool in_smi;
static uint64_t last_smi_ns;

_Noreturn void hosted_die(const char *what, const char *why) {
  char text[1024];
  (void)snprintf(text, sizeof text, "%s: %s", what, why);
  wire_envelope envelope = {(uint32_t)strlen(text), WIRE_OPERATION_ERROR};
  (void)fwrite(&envelope, sizeof envelope, 1, stdout);
  (void)fputs(text, stdout);
  (void)fflush(stdout);
  _Exit(2);
}

void *hosted_allocate(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    hosted_die("cannot allocate memory", strerror(errno));
  }
  return memory;
}

static uint64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t rimm_platform_now_ns(void) {
  uint64_t now = read_clock(CLOCK_MONOTONIC);
  return hosted_clock_filter ? hosted_clock_filter(now) : now;
}

uint64_t rimm_platform_steady_ns(void) { return read_clock(CLOCK_MONOTONIC); }

hosted_stopwatch hosted_start_stopwatch(void) {
  uint64_t cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
  return (hosted_stopwatch){cpu_ns, rimm_platform_now_ns()};
}

uint64_t hosted_read_stopwatch(hosted_stopwatch started) {
  uint64_t by_clock = rimm_platform_now_ns() - started.clock_ns;
  return rimm_min(by_clock, read_clock(CLOCK_THREAD_CPUTIME_ID) - started.cpu_ns);
}

bool hosted_cpu_entry(uint32_t cpu, uint64_t index, uint64_t *value) {
  const hosted_cpu *state = &hosted_cpus[cpu];
  for (size_t i = 0; i < state->msr_count && i < WIRE_SNAPSHOT_MSRS; i++) {
    if (state->msrs[i].index == index) {
      *value = state->msrs[i].value;
      return true;
    }
  }
  return false;
}

static bool stands_as(uint32_t cpu, rimm_status standing) {
  uint64_t value;
  return hosted_cpu_entry(cpu, WIRE_SNAPSHOT_STANDING, &value) && value == standing;
}

bool rimm_platform_reads_ram(uint64_t encryption_bits) {
  (void)encryption_bits;
  return !(hosted_traits & WIRE_TRAIT_FORBIDDEN);
}

uint32_t rimm_platform_lead_cpu(void) { return 0; }
bool rimm_platform_cpu_vacant(uint32_t cpu) { return stands_as(cpu, RIMM_CPU_VACANT); }
bool rimm_platform_cpu_in_guest(uint32_t cpu) { return stands_as(cpu, RIMM_CPU_IN_GUEST); }

bool rimm_platform_hail(uint32_t cpu) {
  return cpu != hosted_absent_cpu && !stands_as(cpu, RIMM_CPU_ABSENT);
}

void rimm_platform_await_hailed(void) {}

bool rimm_platform_start_helper(uint32_t cpu, void *argument) {
  if (cpu >= workers || cpu == hosted_absent_cpu) {
    return false;
  }
  __atomic_store_n(&helpers[cpu].work, argument, __ATOMIC_RELEASE);
  return true;
}

bool rimm_platform_register(uint32_t cpu, rimm_register_id id, uint64_t *value) {
  static const uint8_t any_state[1024];
  if ((hosted_traits & WIRE_TRAIT_INTEL_STATE) &&
      !rimm_saved_register(RIMM_SAVE_STATE_INTEL, any_state, id, value)) {
    return false;
  }
  *value = hosted_cpus[cpu].registers[id] | (id == RIMM_CR3 ? rimm_host.feigned_bits : 0);
  return true;
}

bool rimm_platform_msr(uint32_t cpu, const rimm_msr_rule *rule, uint64_t *value) {
  return hosted_cpu_entry(cpu, rule->index, value);
}

// No PAUSE: a hypervisor takes the core from a guest that loops on it.
static void spin(void) {
  if (cores_shared) { // the thread that is waited for may need this one
    sched_yield();
  }
}

// It sleeps only when SMIs have stopped coming. A virtual CPU that sleeps gives up its real core,
// and may wake on the one that the lead is using.
static bool await_smi(helper *self) {
  uint64_t until = read_clock(CLOCK_MONOTONIC) + WAKEFUL_NS;
  while (!cores_shared && read_clock(CLOCK_MONOTONIC) < until) {
    if (sem_trywait(&self->wake) == 0) {
      return true;
    }
    sched_yield();
  }
  return sem_wait(&self->wake) == 0;
}

static void *stand_in_for_cpu(void *argument) {
  helper *self = argument;
  for (;;) {
    if (!await_smi(self)) {
      continue;
    }
    __atomic_fetch_add(&gathered, 1, __ATOMIC_ACQ_REL);
    for (; __atomic_load_n(&in_smi, __ATOMIC_ACQUIRE); spin()) {
      __atomic_store_n(&self->pulse, self->pulse + 1, __ATOMIC_RELAXED);
      void *work = __atomic_load_n(&self->work, __ATOMIC_ACQUIRE);
      if (work) {
        __atomic_store_n(&self->work, NULL, __ATOMIC_RELAXED);
        rimm_help(work);
      }
    }
    __atomic_fetch_sub(&gathered, 1, __ATOMIC_ACQ_REL);
  }
  return NULL;
}

static void await_gathered(uint32_t count) {
  while (__atomic_load_n(&gathered, __ATOMIC_ACQUIRE) != count) {
    spin();
  }
}

// On a busy machine a thread that has gathered may have lost its core again.
static void await_running(const helper *other) {
  uint64_t give_up = rimm_platform_now_ns() + LONGEST_RENDEZVOUS_NS;
  for (uint64_t from = 0; from < give_up;) {
    from = rimm_platform_now_ns();
    uint64_t before = __atomic_load_n(&other->pulse, __ATOMIC_RELAXED);
    while (rimm_platform_now_ns() < from + PULSE_NS) {
    }
    if (__atomic_load_n(&other->pulse, __ATOMIC_RELAXED) != before &&
        rimm_platform_now_ns() < from + 2ULL * PULSE_NS) {
      return;
    }
  }
}

static void pin(pthread_t thread, uint32_t place) {
  int skip = (int)place % CPU_COUNT(&allowed);
  for (int core = 0; core < CPU_SETSIZE; core++) {
    if (CPU_ISSET(core, &allowed) && skip-- == 0) {
      cpu_set_t only;
      CPU_ZERO(&only);
      CPU_SET(core, &only);
      pthread_setaffinity_np(thread, sizeof only, &only);
    }
  }
}

// Keeps the stand-ins on different cores, which a scheduler that sees them wait would not.
void hosted_change_cores(void) {
  static uint32_t changes;
  for (uint32_t cpu = 0; threads > 1 && cpu < threads; cpu++) {
    pin(helpers[cpu].thread, (cpu + changes) % threads);
  }
  changes++;
}

static void start_helpers(void) {
  if (workers > 1 && sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    workers = 1;
  }
  threads = workers;
  cores_shared = workers > 1 && (int)workers > CPU_COUNT(&allowed);
  helpers[0].thread = pthread_self();
  for (uint32_t cpu = 1; cpu < workers; cpu++) {
    sem_init(&helpers[cpu].wake, 0, 0);
    int error = pthread_create(&helpers[cpu].thread, NULL, stand_in_for_cpu, &helpers[cpu]);
    if (error) {
      hosted_die("cannot start a thread", strerror(error));
    }
  }
  hosted_change_cores();
}

const uint8_t *hosted_start(rimm_machine *machine) {
  workers = machine->workers;
  machine->platform = WIRE_PLATFORM_HOSTED;
  machine->traits = hosted_traits & WIRE_TRAIT_INTEL_STATE;
  machine->cpus_plugged = machine->cpus_in_smm = (uint16_t)machine->cpus;
  machine->mailbox_size = machine->mailbox_size ? machine->mailbox_size : WIRE_MAILBOX_SIZE;
  machine->mailbox = mailbox = hosted_allocate(machine->mailbox_size);
  layout = rimm_mailbox_layout(machine->mailbox_size);
  machine->memory = hosted_allocate(rimm_memory_size(workers));
  const uint8_t *key = rimm_start(machine);
  if (!key) {
    hosted_die("the Inspector cannot make its key", "this CPU has no RDSEED or RDRAND");
  }
  rimm_copy(mailbox + WIRE_PIN_OFFSET, key, WIRE_KEY_SIZE);
  rimm_await_pin();
  start_helpers();
  return key;
}

bool hosted_use_workers(uint32_t count) {
  bool possible = count >= 1 && count <= threads;
  workers = possible ? count : workers;
  return possible;
}

size_t hosted_window(void) { return layout.window; }

rimm_bytes hosted_smi(rimm_bytes request) {
  hosted_refresh_capture();
  rimm_fill(mailbox + layout.request, 0, sizeof(wire_header));
  rimm_copy(mailbox + layout.request, request.bytes, request.length);
  __atomic_store_n(&in_smi, true, __ATOMIC_RELEASE);
  for (uint32_t cpu = 1; cpu < workers; cpu++) {
    sem_post(&helpers[cpu].wake);
  }
  await_gathered(workers - 1);
  for (uint32_t cpu = 1; cpu < workers && !cores_shared; cpu++) {
    await_running(&helpers[cpu]);
  }
  hosted_stopwatch entered = hosted_start_stopwatch();
  rimm_serve_smi();
  last_smi_ns = hosted_read_stopwatch(entered);
  __atomic_store_n(&in_smi, false, __ATOMIC_RELEASE);
  await_gathered(0);
  const wire_header *response = (const wire_header *)(mailbox + layout.response);
  return (rimm_bytes){(const uint8_t *)response, sizeof *response + response->length};
}

uint64_t hosted_last_smi_ns(void) { return last_smi_ns; }
