// Makes Xen's dom0 lend one page to itself, and map it, so that a grant is in use. Then it sleeps.

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

// Xen's own headers would declare these.
typedef uint16_t domid_t;
typedef uint32_t grant_ref_t;

#include <xen/gntalloc.h>
#include <xen/gntdev.h>

int main(void) {
  int lender = open("/dev/xen/gntalloc", O_RDWR);
  int borrower = open("/dev/xen/gntdev", O_RDWR);
  struct ioctl_gntalloc_alloc_gref lent = {.flags = GNTALLOC_FLAG_WRITABLE, .count = 1};
  struct ioctl_gntdev_map_grant_ref borrowed = {.count = 1};
  int failed = ioctl(lender, IOCTL_GNTALLOC_ALLOC_GREF, &lent);
  borrowed.refs[0].ref = lent.gref_ids[0];
  if (failed || ioctl(borrower, IOCTL_GNTDEV_MAP_GRANT_REF, &borrowed) ||
      mmap(NULL, 4096, PROT_READ, MAP_SHARED, borrower, (off_t)borrowed.index) == MAP_FAILED) {
    perror("grant");
    return 1;
  }
  puts("mapped");
  fflush(stdout);
  return pause();
}
