// A server that nobody can reach, since its network namespace has no interface that is up.

#include <asm/ldt.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "idle.h"

enum { WRITE_LDT = 1 };

void hold_server(void) {
  must(unshare(CLONE_NEWNET), "unshare");
  must(listen(must(socket(AF_INET, SOCK_STREAM, 0), "socket"), 1), "listen");

  // A segment that is never loaded. Not every kernel has this call.
  struct user_desc segment = {.limit = 1, .seg_32bit = 1};
  syscall(SYS_modify_ldt, WRITE_LDT, &segment, sizeof(segment));
}
