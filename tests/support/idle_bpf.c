// Attaches BPF programs that do nothing, and keeps them until it is killed: to the entry and the
// exit of the function with the BTF id given, and to the loopback device's XDP hook. It also keeps
// an LDT with one plain segment, where the kernel offers that.

#include <asm/ldt.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOOPBACK = 1 };

static int bpf(int command, union bpf_attr *attributes) {
  int descriptor = (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
  if (descriptor < 0) {
    perror("bpf");
    exit(1);
  }
  return descriptor;
}

static void attach(unsigned type, unsigned hook, unsigned function, unsigned device, int result) {
  struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = result},
                            {.code = BPF_JMP | BPF_EXIT}};
  static union bpf_attr load, link, trace;
  load.prog_type = type;
  load.expected_attach_type = hook;
  load.attach_btf_id = function;
  load.insns = (unsigned long)code;
  load.insn_cnt = 2;
  load.license = (unsigned long)"Dual BSD/GPL";
  int program = bpf(BPF_PROG_LOAD, &load);
  if (type == BPF_PROG_TYPE_TRACING) {
    // Older kernels attach these in no other way.
    trace.raw_tracepoint.prog_fd = program;
    bpf(BPF_RAW_TRACEPOINT_OPEN, &trace);
    return;
  }
  link.link_create.prog_fd = program;
  link.link_create.attach_type = hook;
  link.link_create.target_ifindex = device;
  bpf(BPF_LINK_CREATE, &link);
}

int main(int count, char **arguments) {
  if (count != 2) {
    return 2;
  }
  unsigned function = strtoul(arguments[1], NULL, 10);
  attach(BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, function, 0, 0);
  // With this one, a recent kernel jumps to the trampoline in place of calling it.
  attach(BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, function, 0, 0);
  attach(BPF_PROG_TYPE_XDP, BPF_XDP, 0, LOOPBACK, XDP_PASS);
  struct user_desc segment = {.limit = 1, .seg_32bit = 1};
  syscall(SYS_modify_ldt, 1, &segment, sizeof(segment));
  puts("attached");
  fflush(stdout);
  return pause();
}
