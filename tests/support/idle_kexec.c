// Loads an empty kexec image, which nothing ever starts.

#include <linux/kexec.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  static char zeros[4096];
  struct kexec_segment segment = {zeros, sizeof(zeros), (void *)0x4000000, sizeof(zeros)};
  return syscall(SYS_kexec_load, segment.mem, 1UL, &segment, 0UL) != 0;
}
