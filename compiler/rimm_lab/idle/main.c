// Makes kernel objects that do nothing, for tests to measure. It returns when they are in place,
// and a process that is named after the kind keeps them until it is killed.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "idle.h"

static const struct {
  const char *kind, *process;
  void (*hold)(void);
} KINDS[] = {
    {"bpf", "idle-bpf", hold_bpf},
    {"suspect-bpf", "idle-suspect", hold_suspect_bpf},
    {"confined", "idle-confined", hold_confinement},
    {"server", "idle-server", hold_server},
};

int must(long result, const char *what) {
  if (result < 0) {
    perror(what);
    exit(1);
  }
  return (int)result;
}

int main(int count, char **arguments) {
  for (size_t i = 0; count == 2 && i < sizeof(KINDS) / sizeof(*KINDS); i++) {
    if (strcmp(arguments[1], KINDS[i].kind) != 0) {
      continue;
    }
    int ready[2];
    char byte = 0;
    must(pipe(ready), "pipe");
    if (must(fork(), "fork") != 0) {
      close(ready[1]);
      return read(ready[0], &byte, 1) != 1;
    }
    prctl(PR_SET_NAME, KINDS[i].process);
    // Older kernels count BPF's memory as locked.
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    KINDS[i].hold();
    must(write(ready[1], &byte, 1), "write");
    for (;;) {
      pause();
    }
  }
  fputs("usage: rimm-idle bpf|suspect-bpf|confined|server\n", stderr);
  return 2;
}
