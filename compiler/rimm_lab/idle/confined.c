// A process that has given up all that it can, as a sandboxed service does.

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "idle.h"

enum { NOBODY = 65534, FILTERS = 3 };

void hold_confinement(void) {
  const gid_t group = NOBODY;
  must(setgroups(1, &group), "setgroups");
  must(setresgid(NOBODY, NOBODY, NOBODY), "setresgid");
  must(setresuid(NOBODY, NOBODY, NOBODY), "setresuid");

  // The new namespace brings every capability, within itself.
  must(unshare(CLONE_NEWUSER), "unshare");
  must(prctl(PR_CAPBSET_DROP, CAP_SYS_MODULE), "PR_CAPBSET_DROP");
  must(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED), "PR_SET_SECUREBITS");
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
  must(syscall(SYS_capset, &header, none), "capset");

  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  struct sock_fprog filter = {1, &allow};
  must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "PR_SET_NO_NEW_PRIVS");
  for (int i = 0; i < FILTERS; i++) {
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "PR_SET_SECCOMP");
  }
}
