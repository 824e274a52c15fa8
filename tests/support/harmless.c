// Does one harmless thing that a Check names as a false positive, and keeps it up until it is
// killed: `watch` sets a watchpoint of perf's on CPU 0, and `compile` maps code from a memfd.

#define _GNU_SOURCE
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int watch(void) {
  static long watched;
  struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT, .size = sizeof(event)};
  event.bp_type = HW_BREAKPOINT_W;
  event.bp_addr = (unsigned long)&watched;
  event.bp_len = HW_BREAKPOINT_LEN_8;
  return syscall(SYS_perf_event_open, &event, -1, 0, -1, 0) >= 0;
}

static int compile(void) {
  int file = memfd_create("compiled", 0);
  if (write(file, "\xc3", 1) != 1) {
    return 0;
  }
  volatile char *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  return code != MAP_FAILED && *code;
}

int main(int count, char **words) {
  if (count != 2 || !(strcmp(words[1], "watch") == 0 ? watch() : compile())) {
    perror("harmless");
    return 1;
  }
  puts("ready");
  fflush(stdout);
  return pause();
}
