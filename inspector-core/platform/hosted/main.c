// SPDX-License-Identifier: Apache-2.0
//
// rimm-hosted's command line. The snapshot is the user's own file, so the policy may be changed
// here.

#include <stdlib.h>
#include <string.h>

#include "hosted.h"

#define USAGE                                                                                      \
  "rimm-hosted --snapshot FILE|--capture FD --root-key HEX [--workers N] [--absent-cpu N] "        \
  "[--without sha-ni|ssse3|aes-ni|pclmul|random]... [--reveals MASK] [--min-serial N] "            \
  "[--max-task-bytes N] [--max-bin-us N] [--max-bins-per-minute N] "                               \
  "[--max-handshakes-per-minute N] [--save-state intel] [--encryption-bit N] [--mailbox BYTES] "   \
  "[--forbid os-memory] [--self-test save-state]"

static uint32_t number(const char *text, uint32_t least, uint32_t most) {
  char *end;
  unsigned long long value = strtoull(text, &end, 0);
  if (end == text || *end || value < least || value > most) {
    hosted_die(text, "this number is out of range");
  }
  return (uint32_t)value;
}

static void read_key(const char *hex, uint8_t *key) {
  size_t digits = (size_t)2 * WIRE_KEY_SIZE;
  if (strlen(hex) != digits || strspn(hex, "0123456789abcdefABCDEF") != digits) {
    hosted_die("--root-key", "give an uncompressed P-256 point as 130 hex digits");
  }
  for (size_t i = 0; i < WIRE_KEY_SIZE; i++) {
    char pair[] = {hex[2 * i], hex[2 * i + 1], 0};
    key[i] = (uint8_t)strtoul(pair, NULL, 16);
  }
}

static uint32_t feature(const char *name) {
  static const char *const names[] = {"sha-ni", "ssse3", "aes-ni", "pclmul", "random"};
  for (unsigned bit = 0; bit < sizeof names / sizeof *names; bit++) {
    if (strcmp(name, names[bit]) == 0) {
      return 1U << bit;
    }
  }
  hosted_die("usage", USAGE);
}

// False if the option is not one of those that make it look like a real board.
static bool pretend(const char *option, const char *value, rimm_machine *machine) {
  if (strcmp(option, "--save-state") == 0 && strcmp(value, "intel") == 0) {
    hosted_traits |= WIRE_TRAIT_INTEL_STATE;
  } else if (strcmp(option, "--encryption-bit") == 0) {
    machine->feigned_bits |= 1ULL << number(value, 32, 51);
  } else if (strcmp(option, "--mailbox") == 0) {
    machine->mailbox_size = number(value, WIRE_SMALLEST_MAILBOX, WIRE_MAILBOX_SIZE);
  } else if (strcmp(option, "--forbid") == 0 && strcmp(value, "os-memory") == 0) {
    hosted_traits |= WIRE_TRAIT_FORBIDDEN;
  } else if (strcmp(option, "--self-test") == 0 && strcmp(value, "save-state") == 0) {
    machine->tests_save_state = true;
  } else {
    return false;
  }
  return true;
}

static void apply(const char *option, const char *value, rimm_machine *machine) {
  rimm_policy *policy = &machine->policy;
  if (strcmp(option, "--snapshot") == 0 && !machine->cpus) {
    hosted_load_snapshot(value, machine);
  } else if (strcmp(option, "--capture") == 0 && !machine->cpus) {
    hosted_open_capture((int)number(value, 3, INT32_MAX), machine);
  } else if (strcmp(option, "--root-key") == 0) {
    read_key(value, policy->root_key);
  } else if (strcmp(option, "--workers") == 0) {
    machine->workers = number(value, 1, RIMM_MAX_WORKERS);
  } else if (strcmp(option, "--absent-cpu") == 0) {
    hosted_absent_cpu = number(value, 1, RIMM_MAX_CPUS);
  } else if (strcmp(option, "--without") == 0) {
    machine->without |= feature(value);
  } else if (strcmp(option, "--reveals") == 0) {
    policy->reveals = number(value, 0, UINT32_MAX);
  } else if (strcmp(option, "--min-serial") == 0) {
    policy->min_serial = number(value, 0, UINT32_MAX);
  } else if (strcmp(option, "--max-task-bytes") == 0) {
    policy->max_task_bytes = number(value, 1, UINT32_MAX);
  } else if (strcmp(option, "--max-bin-us") == 0) {
    policy->max_bin_us = number(value, 1, UINT32_MAX);
  } else if (strcmp(option, "--max-bins-per-minute") == 0) {
    policy->max_bins_per_minute = number(value, 1, UINT32_MAX);
  } else if (strcmp(option, "--max-handshakes-per-minute") == 0) {
    policy->max_handshakes_per_minute = number(value, 1, UINT32_MAX);
  } else if (!pretend(option, value, machine)) {
    hosted_die("usage", USAGE);
  }
}

int main(int count, char **arguments) {
  rimm_machine machine = {.policy = rimm_built_policy, .workers = 1};
  for (int i = 1; i + 1 < count; i += 2) {
    apply(arguments[i], arguments[i + 1], &machine);
  }
  if (count % 2 == 0 || !machine.cpus || !machine.policy.root_key[0]) {
    hosted_die("usage", USAGE);
  }
  if (!machine.ram && machine.workers > 1) {
    hosted_die("--workers", "a capture is read by one worker");
  }
  hosted_serve(hosted_start(&machine));
  return 0;
}
