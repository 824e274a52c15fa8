// Starts the kernel IMAGE with INITRAMFS and a command line, with no platform reset. With a fourth
// word it only loads the kernel, which then starts at a crash.

#include <fcntl.h>
#include <linux/kexec.h>
#include <linux/reboot.h>
#include <stdio.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
  if (count != 4 && count != 5) {
    return 2;
  }
  int image = open(arguments[1], O_RDONLY);
  int initramfs = open(arguments[2], O_RDONLY);
  const char *line = arguments[3];
  unsigned long flags = count == 5 ? KEXEC_FILE_ON_CRASH : 0;
  if (syscall(SYS_kexec_file_load, image, initramfs, strlen(line) + 1, line, flags) == 0) {
    if (flags) {
      return 0;
    }
    reboot(LINUX_REBOOT_CMD_KEXEC);
  }
  perror("kexec");
  return 1;
}
