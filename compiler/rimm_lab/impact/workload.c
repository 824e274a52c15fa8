// SPDX-License-Identifier: Apache-2.0
//
// `workload NAME MILLISECONDS` runs in the lab's guest, and prints what it saw as JSON.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define BLOCK 4096
#define TICK_NS 2000000
#define MAX_TICKS (1U << 20)

static _Alignas(BLOCK) char block[BLOCK];
static uint64_t state = 1;
static int file;
static int peer;
static uint64_t lateness[MAX_TICKS];
static size_t ticks;

static void require(int holds, const char *what) {
  if (!holds) {
    perror(what);
    exit(1);
  }
}

static uint64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static uint64_t next_random(void) {
  state ^= state << 13;
  state ^= state >> 7;
  state ^= state << 17;
  return state;
}

static void compute(void) {
  for (int i = 0; i < 10000; i++) {
    next_random();
  }
}

// Reads past the page cache, from the read-only disk of modules.
static void disk(void) {
  static off_t blocks;
  if (!blocks) {
    file = open("/dev/nvme0n1", O_RDONLY | O_DIRECT);
    blocks = lseek(file, 0, SEEK_END) / BLOCK;
    require(blocks > 0, "/dev/nvme0n1");
  }
  off_t offset = (off_t)(next_random() % (uint64_t)blocks) * BLOCK;
  require(pread(file, block, BLOCK, offset) == BLOCK, "read");
}

// One block through a TCP connection on the loopback interface.
static void network(void) {
  if (!peer) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    file = socket(AF_INET, SOCK_STREAM, 0);
    require(!bind(listener, any, size) && !listen(listener, 1) &&
                !getsockname(listener, any, &size) && !connect(file, any, size),
            "loopback");
    peer = accept(listener, NULL, NULL);
  }
  require(send(file, block, BLOCK, 0) == BLOCK && recv(peer, block, BLOCK, MSG_WAITALL) == BLOCK,
          "loopback");
}

// Ticks are due at fixed times, so each one that an SMI swallows is counted as late.
static void latency(void) {
  static uint64_t due;
  due = (due ? due : read_clock(CLOCK_MONOTONIC)) + TICK_NS;
  struct timespec until = {(time_t)(due / 1000000000U), (long)(due % 1000000000U)};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
  if (ticks < MAX_TICKS) {
    lateness[ticks++] = read_clock(CLOCK_MONOTONIC) - due;
  }
}

static int ascending(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left;
  uint64_t b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

static void run(void (*operation)(void), uint64_t duration_ns) {
  operation();
  uint64_t billed = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  uint64_t began = read_clock(CLOCK_MONOTONIC);
  uint64_t operations = 0;
  uint64_t longest = 0;
  uint64_t last = began;
  for (; last - began < duration_ns; operations++) {
    operation();
    uint64_t now = read_clock(CLOCK_MONOTONIC);
    longest = now - last > longest ? now - last : longest;
    last = now;
  }
  billed = read_clock(CLOCK_PROCESS_CPUTIME_ID) - billed;
  qsort(lateness, ticks, sizeof *lateness, ascending);
  printf("{\"operations\": %lu, \"wall_ns\": %lu, \"billed_ns\": %lu, \"longest_ns\": %lu, "
         "\"late_p50_ns\": %lu, \"late_p99_ns\": %lu}\n",
         operations, last - began, billed, longest, lateness[ticks / 2],
         lateness[ticks * 99 / 100]);
}

int main(int count, char **arguments) {
  static const struct {
    const char *name;
    void (*operation)(void);
  } workloads[] = {
      {"compute", compute}, {"disk", disk}, {"network", network}, {"latency", latency}};
  for (size_t i = 0; count == 3 && i < sizeof workloads / sizeof *workloads; i++) {
    if (strcmp(arguments[1], workloads[i].name) == 0) {
      run(workloads[i].operation, strtoull(arguments[2], NULL, 10) * 1000000U);
      return state == 0; // never true; it keeps the computing from being optimised away
    }
  }
  (void)fputs("usage: workload compute|disk|network|latency MILLISECONDS\n", stderr);
  return 2;
}
