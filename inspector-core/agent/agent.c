// SPDX-License-Identifier: Apache-2.0
//
// The in-band agent. It runs as root on the monitored machine and only relays: frames to the
// mailbox, an SMI, a quote from the TPM, the firmware's event log. It holds no key, and nothing
// that it says is believed. docs/reference/hcm.md has its protocol.

#define _DEFAULT_SOURCE

#include "rimm_wire.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/io.h>
#include <sys/mman.h>
#include <termios.h>
#include <unistd.h>

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };
enum { IDENTITY = 1, EXCHANGE, QUOTE, LOG, ANSWER = 0x80 };
enum { HEAD_SIZE = 5, NONCE_SIZE = 32, MAX_LOG = 1 << 20, MAX_TPM_MESSAGE = 4096 };
enum { MAX_TABLES = 16, SMI_TRIES = 3, SMI_WAIT_MS = 1000 };

typedef enum { DONE, BAD_REQUEST, NO_TABLE, NO_MEMORY, NO_PORT, NO_ANSWER, NO_TPM, NO_LOG } outcome;

typedef struct __attribute__((packed)) {
  uint8_t header[36];
  uint8_t guid[16];
  uint16_t data_offset;
  uint16_t port;
  uint64_t address;
} mailbox_table;

static mailbox_table table;
static uint8_t *mailbox;
static uint8_t request[HEAD_SIZE + WIRE_MAX_FRAME];
static uint8_t answer[MAX_LOG + 1];
static size_t answer_size;

static void add(const void *bytes, size_t size) {
  memcpy(answer + answer_size, bytes, size);
  answer_size += size;
}

// ---- The mailbox --------------------------------------------------------------------------------

// Linux numbers the tables that share a signature.
static bool find_table(void) {
  static const uint8_t guid[] = {0x2b, 0x6c, 0x1f, 0xa7, 0x3e, 0xd4, 0x58, 0x4c,
                                 0x8b, 0x19, 0x60, 0xf2, 0xc7, 0x35, 0x9e, 0x4d};
  for (int n = 0; n <= MAX_TABLES; n++) {
    char path[64];
    snprintf(path, sizeof path, "/sys/firmware/acpi/tables/UEFI%.0d", n);
    FILE *file = fopen(path, "r");
    if (file) {
      bool whole = fread(&table, sizeof table, 1, file);
      fclose(file);
      if (whole && memcmp(table.guid, guid, sizeof guid) == 0) {
        return true;
      }
    } else if (errno == EACCES) {
      break;
    }
  }
  return false;
}

// Touches no memory and no port on a machine whose firmware does not name them.
static outcome open_mailbox(void) {
  if (mailbox) {
    return DONE;
  }
  if (!find_table()) {
    return NO_TABLE;
  }
  if (ioperm(table.port, 1, 1)) {
    return NO_PORT;
  }
  int memory = open("/dev/mem", O_RDWR);
  if (memory < 0) {
    return NO_MEMORY;
  }
  void *mapped =
      mmap(NULL, WIRE_MAILBOX_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, table.address);
  close(memory);
  mailbox = mapped == MAP_FAILED ? NULL : mapped;
  return mailbox ? DONE : NO_MEMORY;
}

static outcome identity(void) {
  add(&table.address, sizeof table.address);
  add(mailbox, sizeof(wire_identity));
  return DONE;
}

static bool raise_smi(void) {
  uint32_t *magic = (uint32_t *)(mailbox + WIRE_RESPONSE_OFFSET);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  outb(WIRE_SMI_COMMAND, table.port);
  for (int waited = 0; waited < SMI_WAIT_MS; waited++) {
    if (__atomic_load_n(magic, __ATOMIC_ACQUIRE) == WIRE_FRAME_MAGIC) {
      return true;
    }
    usleep(1000);
  }
  return false;
}

static outcome exchange(const uint8_t *frame, size_t size) {
  // Nothing is pinned here, so that place keeps our count over a restart of the agent.
  uint64_t *raised = (uint64_t *)(mailbox + WIRE_PIN_OFFSET);
  uint8_t *response = mailbox + WIRE_RESPONSE_OFFSET;
  memset(response, 0, sizeof(wire_header));
  memset(mailbox + WIRE_REQUEST_OFFSET, 0, sizeof(wire_header));
  memcpy(mailbox + WIRE_REQUEST_OFFSET, frame, size);
  // A firmware call on another CPU can replace the command byte. Such an SMI is counted by no one.
  for (int tries = 1; !raise_smi(); tries++) {
    if (tries == SMI_TRIES) {
      return NO_ANSWER;
    }
  }
  ++*raised;
  size = sizeof(wire_header) + ((volatile wire_header *)response)->length;
  add(raised, sizeof *raised);
  add(response, size < WIRE_MAX_FRAME ? size : WIRE_MAX_FRAME);
  return DONE;
}

// ---- The TPM ------------------------------------------------------------------------------------

#define BE16(n) (uint8_t)((n) >> 8), (uint8_t)(n)
#define BE32(n) BE16((n) >> 16), BE16(n)
#define COMMAND(code, handle) BE16(0x8002), BE32(0), BE32(code), BE32(handle), EMPTY_PASSWORD
#define EMPTY_PASSWORD BE32(9), BE32(0x40000009), BE16(0), 0, BE16(0)

enum { SIZE_AT = 2, CODE_AT = 6, HANDLE_AT = 10, PARAMETERS_AT = 27 };
enum { SHA256 = 0x0B, NONE = 0x10, ECDSA = 0x18, ECC = 0x23, P256 = 3 };

// Adds the TPM's response to the answer.
static bool ask_tpm(int tpm, uint8_t *command, size_t size) {
  memcpy(command + SIZE_AT, (uint8_t[]){BE32(size)}, 4);
  ssize_t got = write(tpm, command, size);
  got = got < 0 ? got : read(tpm, answer + answer_size, MAX_TPM_MESSAGE);
  answer_size += got < 0 ? 0 : got;
  return got >= HANDLE_AT;
}

// The attestation key is a primary key, so the TPM derives the same one each time and none is
// stored.
static outcome quote(const uint8_t *nonce) {
  // clang-format off
  uint8_t create_primary[] = {
      COMMAND(0x131, 0x4000000B),                    // in the endorsement hierarchy
      BE16(4), BE16(0), BE16(0),                     // no password, no data
      BE16(24), BE16(ECC), BE16(SHA256),
      BE32(0x00050472), BE16(0),                     // a restricted signer, fixed to this TPM
      BE16(NONE), BE16(ECDSA), BE16(SHA256), BE16(P256), BE16(NONE), BE16(0), BE16(0),
      BE16(0), BE32(0),                              // no creation data
  };
  uint8_t sign[] = {
      COMMAND(0x158, 0), BE16(NONCE_SIZE),
      [PARAMETERS_AT + 2 + NONCE_SIZE] = BE16(NONE), // the key's own scheme
      BE32(1), BE16(SHA256), 3, 1 << 6, 0, 0,        // PCR 6
  };
  // clang-format on
  int tpm = open("/dev/tpmrm0", O_RDWR); // closing it unloads the key
  if (tpm < 0) {
    return NO_TPM;
  }
  bool answered = ask_tpm(tpm, create_primary, sizeof create_primary);
  if (answered && memcmp(answer + CODE_AT, (uint8_t[]){BE32(0)}, 4) == 0) {
    memcpy(sign + HANDLE_AT, answer + HANDLE_AT, 4);
    memcpy(sign + PARAMETERS_AT + 2, nonce, NONCE_SIZE);
    answered = ask_tpm(tpm, sign, sizeof sign);
  }
  close(tpm);
  return answered ? DONE : NO_TPM;
}

static outcome event_log(void) {
  FILE *file = fopen("/sys/kernel/security/tpm0/binary_bios_measurements", "r");
  if (!file) {
    return NO_LOG;
  }
  answer_size = fread(answer, 1, sizeof answer, file);
  errno = answer_size > MAX_LOG ? EFBIG : errno;
  bool whole = feof(file);
  fclose(file);
  return whole ? DONE : NO_LOG;
}

// ---- The line -----------------------------------------------------------------------------------

static outcome serve(uint8_t operation, const uint8_t *body, size_t size) {
  if (operation == IDENTITY || operation == EXCHANGE) {
    outcome opened = open_mailbox();
    return opened ? opened : operation == IDENTITY ? identity() : exchange(body, size);
  }
  if (operation == QUOTE && size == NONCE_SIZE) {
    return quote(body);
  }
  return operation == LOG ? event_log() : BAD_REQUEST;
}

// Waits for a message that can be a request, and gives its size; or 0 when the line closes.
static size_t receive(void) {
  size_t size = 0;
  for (int byte, last = END; (byte = getchar()) != EOF; last = byte) {
    if (byte == END) {
      if (size >= HEAD_SIZE && size <= sizeof request && request[0] < ANSWER) {
        return size;
      }
      size = 0;
    } else if (byte != ESCAPE && size++ < sizeof request) {
      request[size - 1] = last != ESCAPE ? byte : byte == ESCAPED_END ? END : ESCAPE;
    }
  }
  return 0;
}

static void send_bytes(const uint8_t *bytes, size_t size) {
  for (const uint8_t *byte = bytes; byte < bytes + size; byte++) {
    if (*byte == END || *byte == ESCAPE) {
      putchar(ESCAPE);
    }
    putchar(*byte == END ? ESCAPED_END : *byte == ESCAPE ? ESCAPED_ESCAPE : *byte);
  }
}

static bool use_port(const char *path) {
  struct termios mode;
  int port = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK); // or it might wait for a carrier
  if (port < 0 || tcgetattr(port, &mode)) {
    return false;
  }
  cfmakeraw(&mode);
  mode.c_cflag |= CLOCAL | CREAD;
  mode.c_iflag &= ~IXOFF;
  return !tcsetattr(port, TCSANOW, &mode) && !fcntl(port, F_SETFL, 0) &&
         dup2(port, STDIN_FILENO) >= 0 && dup2(port, STDOUT_FILENO) >= 0;
}

int main(int count, char **arguments) {
  if (count > 2 || (count == 2 ? arguments[1][0] == '-' : isatty(STDIN_FILENO))) {
    fputs("usage: rimm-agent [SERIAL_PORT]\n"
          "Serves `rimm hcm attach` on that port, or else on standard input and output.\n",
          stderr);
    return 2;
  }
  if (count == 2 && !use_port(arguments[1])) {
    fprintf(stderr, "error: cannot use %s: %s\nhelp: Name a serial port, and run as root.\n",
            arguments[1], strerror(errno));
    return 2;
  }
  setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
  for (size_t size; (size = receive());) {
    answer_size = 0;
    errno = 0;
    outcome result = serve(request[0], request + HEAD_SIZE, size - HEAD_SIZE);
    uint8_t ending[] = {result, result ? errno : 0};
    request[0] |= ANSWER;
    putchar(END);
    send_bytes(request, HEAD_SIZE);
    send_bytes(ending, sizeof ending);
    send_bytes(answer, result ? 0 : answer_size);
    putchar(END);
    if (fflush(stdout)) {
      return 1;
    }
  }
  return 0;
}
