// BPF programs that only return, attached in each of the ways that the kernel has. The network
// namespace and the cgroup are new and empty, so most of them never run.

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/perf_event.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "idle.h"

enum { LOOPBACK = 1, TCX_INGRESS = 46, OWN_FUNCTION = 3 };

#define ADDRESS(pointer) ((unsigned long)(pointer))
#define SET(to, value)                                                                             \
  { .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = (to), .imm = (value) }
#define CALL(source, target)                                                                       \
  { .code = BPF_JMP | BPF_CALL, .src_reg = (source), .imm = (target) }
#define EXIT                                                                                       \
  { .code = BPF_JMP | BPF_EXIT }
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// The kernel wants every unused byte of the union to be zero, which an initialiser does not
// promise.
#define BLANK(name)                                                                                \
  union bpf_attr name;                                                                             \
  memset(&(name), 0, sizeof(name))

typedef struct {
  const char *name;
  unsigned type, hook, target;
  int target_program, described_by, result;
} program;

static long bpf(int command, union bpf_attr *attributes) {
  return syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

static int load_code(program what, const struct bpf_insn *code, size_t length) {
  const struct bpf_func_info whole = {.type_id = OWN_FUNCTION};
  BLANK(load);
  snprintf(load.prog_name, sizeof(load.prog_name), "idle_%s", what.name);
  load.prog_type = what.type;
  load.expected_attach_type = what.hook;
  load.attach_btf_id = what.target;
  load.attach_prog_fd = what.target_program;
  load.insns = ADDRESS(code);
  load.insn_cnt = length;
  // The kernel admits most of these kinds only under such a licence.
  load.license = ADDRESS("Dual BSD/GPL");
  if (what.described_by) {
    load.prog_btf_fd = what.described_by;
    load.func_info = ADDRESS(&whole);
    load.func_info_rec_size = sizeof(whole);
    load.func_info_cnt = 1;
  }
  return must(bpf(BPF_PROG_LOAD, &load), what.name);
}

static int load(program what) {
  const struct bpf_insn code[] = {SET(0, what.result), EXIT};
  return load_code(what, code, COUNT(code));
}

static long link_to(int target, program what, unsigned hook) {
  BLANK(link);
  link.link_create.prog_fd = load(what);
  link.link_create.target_fd = target;
  link.link_create.attach_type = hook;
  long made = bpf(BPF_LINK_CREATE, &link);
  int error = errno;
  close(link.link_create.prog_fd);
  errno = error;
  return made;
}

static void trace(program what, const char *tracepoint) {
  BLANK(open);
  open.raw_tracepoint.prog_fd = load(what);
  open.raw_tracepoint.name = ADDRESS(tracepoint);
  must(bpf(BPF_RAW_TRACEPOINT_OPEN, &open), what.name);
}

static void change_entry(int command, int map, const void *value) {
  const unsigned key = 0;
  BLANK(entry);
  entry.map_fd = map;
  entry.key = ADDRESS(&key);
  entry.value = ADDRESS(value);
  must(bpf(command, &entry), "changing a map");
}

// Types that say `int idle(void)`.
static int describe_function(void) {
  struct {
    struct btf_header header;
    unsigned types[10];
    char names[10];
  } __attribute__((packed)) description = {
      {BTF_MAGIC, 1, 0, sizeof(struct btf_header), 0, 40, 40, 10},
      {1, BTF_KIND_INT << 24, 4, 32, 0, BTF_KIND_FUNC_PROTO << 24, 1, 5, BTF_KIND_FUNC << 24, 2},
      "\0int\0idle",
  };
  BLANK(load);
  load.btf = ADDRESS(&description);
  load.btf_size = sizeof(description);
  return must(bpf(BPF_BTF_LOAD, &load), "loading BTF");
}

// The programs whose code the kernel patches: one with a tail call, and one that is itself traced.
// A third is made of two functions.
static void hold_linked_code(int description) {
  BLANK(table);
  table.map_type = BPF_MAP_TYPE_PROG_ARRAY;
  table.key_size = table.value_size = 4;
  table.max_entries = 1;
  int map = must(bpf(BPF_MAP_CREATE, &table), "making a map");
  const struct bpf_insn jumping[] = {
      {.code = BPF_LD | BPF_IMM | BPF_DW, .dst_reg = 2, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
      {0},
      SET(3, 0),
      CALL(0, BPF_FUNC_tail_call),
      SET(0, 0),
      EXIT,
  };
  load_code((program){"caller", BPF_PROG_TYPE_XDP}, jumping, COUNT(jumping));
  int callee = load((program){"callee", BPF_PROG_TYPE_XDP});
  change_entry(BPF_MAP_UPDATE_ELEM, map, &callee);

  int traced = load((program){"traced", BPF_PROG_TYPE_XDP, .described_by = description});
  trace((program){"tracer", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, OWN_FUNCTION, traced}, NULL);

  const struct bpf_insn calling[] = {CALL(BPF_PSEUDO_CALL, 1), EXIT, SET(0, 0), EXIT};
  load_code((program){"functions", BPF_PROG_TYPE_XDP}, calling, COUNT(calling));
}

static void hold_tracing(void) {
  unsigned function = btf_id(BTF_KIND_FUNC, "vfs_mknod");
  trace((program){"fentry", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, function}, NULL);
  unsigned hook = btf_id(BTF_KIND_FUNC, "bpf_lsm_syslog");
  trace((program){"lsm", BPF_PROG_TYPE_LSM, BPF_LSM_MAC, hook}, NULL);
  trace((program){"raw", BPF_PROG_TYPE_RAW_TRACEPOINT}, "initcall_start");

  const char *path = "/sys/kernel/tracing/events/initcall/initcall_finish/id";
  char id[16] = {0};
  must(read(must(open(path, O_RDONLY), path), id, sizeof(id) - 1), path);
  struct perf_event_attr kind = {PERF_TYPE_TRACEPOINT, sizeof(kind), strtoul(id, NULL, 10)};
  int event = must(syscall(SYS_perf_event_open, &kind, -1, 0, -1, 0), "perf_event_open");
  int attached = load((program){"event", BPF_PROG_TYPE_TRACEPOINT});
  must(ioctl(event, PERF_EVENT_IOC_SET_BPF, attached), "PERF_EVENT_IOC_SET_BPF");
}

// Adds a queueing discipline to the loopback device, or with a program, a classifier.
static void add_to_loopback(int type, const char *kind, unsigned parent, int classifier) {
  struct {
    struct nlmsghdr header;
    struct tcmsg where;
    struct rtattr kind;
    char name[8];
    struct rtattr options, program;
    int descriptor;
  } request = {
      {sizeof(request), type, NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE},
      {.tcm_ifindex = LOOPBACK, .tcm_parent = parent, .tcm_info = htons(ETH_P_ALL)},
      {RTA_LENGTH(8), TCA_KIND},
      "",
      {RTA_LENGTH(RTA_LENGTH(4)), TCA_OPTIONS},
      {RTA_LENGTH(4), TCA_BPF_FD},
      classifier,
  };
  snprintf(request.name, sizeof(request.name), "%s", kind);
  request.header.nlmsg_len -= classifier ? 0 : request.options.rta_len;
  struct {
    struct nlmsghdr header;
    struct nlmsgerr result;
  } answer;
  int line = must(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), "netlink");
  must(send(line, &request, request.header.nlmsg_len, 0), kind);
  must(recv(line, &answer, sizeof(answer), 0), kind);
  errno = -answer.result.error;
  must(answer.result.error, kind);
}

static void hold_networking(void) {
  must(unshare(CLONE_NEWNET), "unshare");
  program xdp = {"xdp", BPF_PROG_TYPE_XDP, BPF_XDP, .result = XDP_PASS};
  must(link_to(LOOPBACK, xdp, BPF_XDP), "XDP");
  add_to_loopback(RTM_NEWQDISC, "clsact", TC_H_CLSACT, 0);
  int classifier = load((program){"tc", BPF_PROG_TYPE_SCHED_CLS});
  add_to_loopback(RTM_NEWTFILTER, "bpf", TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS), classifier);
  long tcx = link_to(LOOPBACK, (program){"tcx", BPF_PROG_TYPE_SCHED_CLS}, TCX_INGRESS);
  must(tcx < 0 && errno == EINVAL ? 0 : tcx, "tcx"); // Kernels before 6.6 have none.
  int space = must(open("/proc/self/ns/net", O_RDONLY), "/proc/self/ns/net");
  program lookup = {"lookup", BPF_PROG_TYPE_SK_LOOKUP, BPF_SK_LOOKUP, .result = SK_PASS};
  must(link_to(space, lookup, BPF_SK_LOOKUP), "sk_lookup");
  must(socket(AF_PACKET, SOCK_RAW, 0), "a packet socket");
}

// Afterwards, the current folder is the root of the cgroups.
static void hold_cgroup(const char *name) {
  must(unshare(CLONE_NEWNS), "unshare");
  must(mount("", "/", NULL, MS_REC | MS_PRIVATE, NULL), "mount");
  must(mount("none", "/mnt", "cgroup2", 0, NULL), "mounting cgroup2");
  must(chdir("/mnt"), "/mnt");
  must(mkdir(name, 0700), name);
  program ingress = {"cgroup", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS, .result = 1};
  must(link_to(must(open(name, O_RDONLY), name), ingress, BPF_CGROUP_INET_INGRESS), "cgroup");
}

// A congestion control that no connection uses. Gives its map.
static int hold_operations(const char *name, int description) {
  unsigned table = btf_id(BTF_KIND_STRUCT, "tcp_congestion_ops");
  unsigned wrapper = btf_id(BTF_KIND_STRUCT, "bpf_struct_ops_tcp_congestion_ops");
  unsigned data;
  unsigned at;
  btf_member(wrapper, "data", &data);
  char *value = calloc(1, btf_type(wrapper)->size);
  const char *members[] = {"ssthresh", "undo_cwnd", "cong_avoid"};
  for (size_t i = 0; i < COUNT(members); i++) {
    unsigned position = btf_member(table, members[i], &at);
    long loaded = load((program){"ops", BPF_PROG_TYPE_STRUCT_OPS, position, table, .result = 2});
    memcpy(value + data + at, &loaded, sizeof(loaded));
  }
  btf_member(table, "name", &at);
  strcpy(value + data + at, name);

  BLANK(holder);
  holder.map_type = BPF_MAP_TYPE_STRUCT_OPS;
  holder.key_size = 4;
  holder.value_size = btf_type(wrapper)->size;
  holder.max_entries = 1;
  holder.btf_fd = description;
  holder.btf_vmlinux_value_type_id = wrapper;
  int map = must(bpf(BPF_MAP_CREATE, &holder), "making a table of operations");
  change_entry(BPF_MAP_UPDATE_ELEM, map, value);
  return map;
}

// The cgroup and the table of operations would outlast this process. A child removes them.
static void remove_at_exit(const char *name, int operations) {
  int alive[2];
  must(pipe(alive), "pipe");
  if (must(fork(), "fork") != 0) {
    return;
  }
  // A scene ends the processes that have its mark in their environment.
  for (char **setting = environ; *setting; setting++) {
    memset(*setting, 0, strlen(*setting));
  }
  char byte;
  close(alive[1]);
  must(read(alive[0], &byte, 1), "read");
  change_entry(BPF_MAP_DELETE_ELEM, operations, NULL);
  exit(rmdir(name) != 0);
}

void hold_bpf(void) {
  char name[16];
  snprintf(name, sizeof(name), "idle_%d", getpid());
  int description = describe_function();
  hold_linked_code(description);
  hold_tracing();
  hold_networking();
  hold_cgroup(name);
  remove_at_exit(name, hold_operations(name, description));
}

// What a scan reports until it is approved. Neither program is attached, and the socket is deaf.
void hold_suspect_bpf(void) {
  const struct bpf_insn writing[] = {
      {.code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = 10, .off = -8},
      SET(1, 0),
      {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = 2, .src_reg = 10},
      {.code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = 2, .imm = -8},
      SET(3, 8),
      CALL(0, BPF_FUNC_probe_write_user),
      SET(0, 0),
      EXIT,
  };
  load_code((program){"writer", BPF_PROG_TYPE_TRACEPOINT}, writing, COUNT(writing));
  unsigned function = btf_id(BTF_KIND_FUNC, "security_syslog");
  load((program){"returner", BPF_PROG_TYPE_TRACING, BPF_MODIFY_RETURN, function});

  struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
  struct sock_fprog filter = {1, &drop};
  int listener = must(socket(AF_PACKET, SOCK_RAW, 0), "a packet socket");
  must(setsockopt(listener, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)), "a filter");
}
