// Processes that change their credentials in every way that the kernel allows and a monitor might
// take amiss. Each is named after its case. It says "NAME before", waits until /tmp/go exists,
// makes its change, and says "NAME after". One that ends up blocked says so just before.

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USER = 1000, OTHER = 2000 };

static const char *name;

#define MUST(call) must((long)(call), #call)
static long must(long result, const char *what) {
  if (result < 0) {
    printf("%s failed: %s: %m\n", name, what);
    exit(1);
  }
  return result;
}

static void wait_for(const char *path) {
  while (access(path, F_OK) != 0) {
    usleep(500000);
  }
}

static void before(void) {
  printf("%s before\n", name);
  wait_for("/tmp/go");
}

static void after(void) { printf("%s after\n", name); }

static void *rest(void *unused) {
  for (;;) {
    pause();
  }
}

// For this thread alone, which the C library's calls are not.
static void become(int real, int effective, int saved) {
  MUST(syscall(SYS_setresgid, real, effective, saved));
  MUST(syscall(SYS_setresuid, real, effective, saved));
}

static void confine(int flags) {
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){1, &allow}));
}

static void regain(void) {
  become(USER, USER, 0);
  before();
  become(0, 0, 0);
  after();
}

static void swap(void) {
  become(USER, USER, OTHER);
  before();
  become(OTHER, OTHER, USER);
  after();
}

static void keepcaps(void) {
  MUST(prctl(PR_SET_KEEPCAPS, 1));
  become(USER, USER, USER);
  before();
  unsigned ids = 1 << CAP_SETUID | 1 << CAP_SETGID;
  struct __user_cap_data_struct sets[2] = {{ids, ids, 0}};
  MUST(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, sets));
  become(0, 0, 0);
  after();
}

static void userns(void) {
  MUST(prctl(PR_CAPBSET_DROP, CAP_SYS_MODULE));
  become(USER, USER, USER);
  before();
  MUST(unshare(CLONE_NEWUSER));
  after();
}

// Root maps its own IDs into a namespace that already exists.
static void mapped(void) {
  if (MUST(fork()) == 0) {
    char line[200];
    prctl(PR_SET_NAME, "mapper");
    wait_for("/tmp/go");
    sprintf(line,
            "cd /proc/%d; for m in uid_map gid_map; do echo 0 0 65536 >$m; done; >/tmp/mapped",
            getppid());
    exit(system(line));
  }
  become(USER, USER, USER);
  MUST(unshare(CLONE_NEWUSER));
  before();
  wait_for("/tmp/mapped");
  become(0, 0, 0);
  after();
}

static void *run_setuid_copy(void *unused) {
  before();
  MUST(execl("/tmp/setuid", "setuid", name, NULL));
  return NULL;
}

static void setuid_exec(void) {
  become(USER, USER, USER);
  run_setuid_copy(NULL);
}

static void *run_in_turn(void *turn) {
  pthread_mutex_lock(turn);
  return run_setuid_copy(NULL);
}

// A thread that is root and unconfined takes over the ID of a leader that is neither.
static void thread_exec(void) {
  static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&turn);
  pthread_create(&(pthread_t){0}, NULL, run_in_turn, &turn);
  become(USER, USER, USER);
  confine(0);
  pthread_mutex_unlock(&turn);
}

static void tsync(void) {
  confine(0);
  pthread_create(&(pthread_t){0}, NULL, rest, NULL);
  before();
  confine(SECCOMP_FILTER_FLAG_TSYNC);
  after();
}

// A process that is root gets the ID of a confined one.
static void reuse(void) {
  pid_t first = MUST(fork());
  if (first == 0) {
    become(USER, USER, USER);
    confine(0);
    before();
    exit(0);
  }
  prctl(PR_SET_NAME, "reaper");
  MUST(waitpid(first, NULL, 0));
  struct clone_args same = {.exit_signal = SIGCHLD, .set_tid = (long)&first, .set_tid_size = 1};
  if (MUST(syscall(SYS_clone3, &same, sizeof(same))) == 0) {
    prctl(PR_SET_NAME, name);
    after();
  }
}

// A worker waits for a FIFO, with the credentials that its process had when it was root.
static void uring(void) {
  struct io_uring_params set = {0};
  int ring = MUST(syscall(SYS_io_uring_setup, 1, &set));
  int root = MUST(syscall(SYS_io_uring_register, ring, IORING_REGISTER_PERSONALITY, NULL, 0));
  char *queue = mmap(NULL, set.sq_off.array + 4, PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe *entry = mmap(NULL, 64, PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
  become(USER, USER, USER);
  before();
  *entry = (struct io_uring_sqe){IORING_OP_OPENAT, IOSQE_ASYNC, .addr = (long)"/tmp/fifo",
                                 .personality = root};
  *(unsigned *)(queue + set.sq_off.tail) = 1;
  MUST(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0));
  after();
}

// Opening a file waits for a lease on the layer below, with the credentials of the overlay's maker.
static void overlay(void) {
  signal(SIGIO, SIG_IGN);
  MUST(fcntl(MUST(open("/tmp/lower/file", O_RDWR)), F_SETLEASE, F_WRLCK));
  become(USER, USER, USER);
  before();
  after();
  MUST(open("/tmp/merged/file", O_RDONLY));
}

// `access` waits for a file system that never answers, with the real ID as the effective one.
static void slow_access(void) {
  char options[100];
  sprintf(options, "fd=%ld,rootmode=40000,user_id=0,group_id=0,allow_other",
          MUST(open("/dev/fuse", O_RDWR)));
  MUST(mount("silent", "/tmp/silent", "fuse", 0, options));
  become(USER, 0, 0);
  before();
  after();
  MUST(access("/tmp/silent/file", R_OK));
}

// The core goes to a program that does not read it.
static void core(void) {
  before();
  after();
  *(volatile int *)0 = 0;
}

int main(int count, char **arguments) {
  const struct {
    const char *name;
    void (*run)(void);
  } cases[] = {
      {"regain", regain}, {"swap", swap},       {"keepcaps", keepcaps},
      {"userns", userns}, {"mapped", mapped},   {"setuid_exec", setuid_exec},
      {"tsync", tsync},   {"reuse", reuse},     {"thread_exec", thread_exec},
      {"uring", uring},   {"overlay", overlay}, {"access", slow_access},
      {"core", core},
  };
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (count == 2) {
    prctl(PR_SET_NAME, name = arguments[1]);
    MUST(geteuid() == 0 ? 0 : -1);
    after();
    rest(NULL);
  }
  for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
    if (MUST(fork()) == 0) {
      prctl(PR_SET_NAME, name = cases[i].name);
      cases[i].run();
      rest(NULL);
    }
  }
}
