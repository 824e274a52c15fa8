// Runs in our own lab guest, and misuses the mailbox and the SMI port as any root there could.
//
//   meddler smi COUNT          raise our SMI, on whatever request the mailbox holds
//   meddler fill OFFSET        overwrite one page of the mailbox, once
//   meddler key                offer a made-up key, as a waiting Inspector would
//   meddler replay             say so, and put the present response back until killed

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/io.h>
#include <sys/mman.h>

enum { SIZE = 0x40000, PAGE = 0x1000, RESPONSE = 0x11000, PORT = 0xB2, COMMAND = 0x5A };

static uint8_t *mailbox(void) {
  int file = open("/run/mailbox/resource2", O_RDWR);
  void *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) {
    perror("mailbox");
    exit(1);
  }
  return memory;
}

int main(int count, char **arguments) {
  const char *action = count > 1 ? arguments[1] : "";
  long number = count > 2 ? strtol(arguments[2], NULL, 0) : 0;
  if (strcmp(action, "smi") == 0 && ioperm(PORT, 1, 1) == 0) {
    while (number-- > 0) {
      outb(COMMAND, PORT);
    }
  } else if (strcmp(action, "fill") == 0) {
    memset(mailbox() + number, 0x41, PAGE);
  } else if (strcmp(action, "key") == 0) {
    uint8_t *identity = mailbox();
    memset(identity + 8, 0x04, 65);
    memcpy(identity, "RIMI\2\0\1\0", 8);
  } else if (strcmp(action, "replay") == 0) {
    static uint8_t old[PAGE];
    uint8_t *response = mailbox() + RESPONSE;
    memcpy(old, response, PAGE);
    puts("replaying");
    fflush(stdout);
    for (;;) {
      memcpy(response, old, PAGE);
      __asm__ volatile("" ::: "memory"); // or the compiler may copy only once
    }
  } else {
    return 2;
  }
  return 0;
}
