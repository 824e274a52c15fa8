// Runs a virtual machine whose one CPU only loops, in real mode.

#include <fcntl.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

int main(void) {
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  memcpy(page + 0xFF0, "\xEB\xFE", 2); // at the reset vector: jump to itself
  struct kvm_userspace_memory_region memory = {
      .guest_phys_addr = 0xFFFFF000, .memory_size = 4096, .userspace_addr = (unsigned long)page};
  int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
  int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
  if (cpu < 0 || ioctl(machine, KVM_SET_USER_MEMORY_REGION, &memory) != 0) {
    perror("kvm");
    return 1;
  }
  puts("running");
  fflush(stdout);
  ioctl(cpu, KVM_RUN, 0);
  perror("the virtual machine stopped");
  return 1;
}
