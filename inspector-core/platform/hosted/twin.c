// SPDX-License-Identifier: Apache-2.0
//
// Tells the machine's pauses from the Inspector's own time. SMM runs with interrupts off. A process
// cannot, and its CPU clock goes on counting through them and through a hypervisor's.
//
// So a forked twin serves each SMI again later, and is told the times that the original read. It
// then runs the very same instructions. Work that is slow in itself is slow in both; a stretch
// between two readings that is slow only in the original was a pause.

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hosted.h"

#define MAX_READINGS ((size_t)1 << 17)
#define MAX_SMIS ((size_t)1 << 16)
#define JOURNAL_WORDS ((size_t)1 << 27)

// An SMI in the journal. Its readings follow, then its request.
typedef struct {
  uint64_t readings, request_length;
  uint8_t tag[WIRE_TAG_SIZE]; // the end of its response
} entry;

typedef struct {
  uint64_t smis, words;
  uint64_t pauses_ns[MAX_SMIS];
  uint64_t entries[];
} shared_journal;

static shared_journal *journal;
static pid_t twin;
static int line;

// Of the SMI that is being served.
static uint64_t *readings;
static size_t count;
static const entry *original;

static uint64_t note_reading(uint64_t now) {
  if (count == MAX_READINGS) {
    hosted_die("an SMI is too long for the twin", "use a smaller budget");
  }
  return readings[count++] = now;
}

static uint64_t repeat_reading(uint64_t now) {
  if (count == original->readings) {
    _Exit(1);
  }
  readings[count] = now;
  return ((const uint64_t *)(original + 1))[count++];
}

static rimm_bytes serve(rimm_bytes request, uint64_t (*filter)(uint64_t)) {
  count = 0;
  hosted_clock_filter = filter;
  rimm_bytes response = hosted_smi(request);
  hosted_clock_filter = NULL;
  return response;
}

static size_t words_of(const entry *smi) {
  return (sizeof *smi + smi->request_length + 7) / 8 + smi->readings;
}

static const uint8_t *tag_of(rimm_bytes response) {
  return response.bytes + response.length - WIRE_TAG_SIZE;
}

// The most by which a stretch of the original outlasted the twin's.
static uint64_t repeat(void) {
  const uint64_t *then = (const uint64_t *)(original + 1);
  rimm_bytes request = {(const uint8_t *)(then + original->readings), original->request_length};
  rimm_bytes response = serve(request, repeat_reading);
  if (count != original->readings || memcmp(tag_of(response), original->tag, WIRE_TAG_SIZE) != 0) {
    _Exit(1);
  }
  uint64_t longest = 0;
  for (size_t i = 1; i < count; i++) {
    uint64_t first = then[i] - then[i - 1];
    uint64_t second = readings[i] - readings[i - 1];
    longest = first > second + longest ? first - second : longest;
  }
  return longest;
}

static _Noreturn void follow(void) {
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  for (char word = 0; recv(line, &word, 1, 0) == 1; send(line, &word, 1, MSG_NOSIGNAL)) {
    for (size_t smi = 0, at = 0; smi < journal->smis; smi++, at += words_of(original)) {
      original = (const entry *)(journal->entries + at);
      journal->pauses_ns[smi] = repeat();
    }
  }
  _Exit(0);
}

void hosted_start_twin(void) {
  if (!journal) {
    journal = mmap(NULL, sizeof *journal + JOURNAL_WORDS * sizeof(uint64_t), PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    readings = hosted_allocate(MAX_READINGS * sizeof *readings);
  }
  int ends[2];
  if (journal == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
    hosted_die("cannot start the twin", strerror(errno));
  }
  journal->smis = journal->words = 0;
  twin = fork();
  if (twin < 0) {
    hosted_die("cannot start the twin", strerror(errno));
  }
  line = ends[!twin];
  close(ends[!!twin]);
  if (!twin) {
    follow();
  }
}

void hosted_stop_twin(void) {
  if (twin) {
    close(line);
    waitpid(twin, NULL, 0);
    twin = 0;
  }
}

rimm_bytes hosted_smi_for_twin(rimm_bytes request) {
  if (!twin) {
    return hosted_smi(request);
  }
  rimm_bytes response = serve(request, note_reading);
  entry smi = {.readings = count, .request_length = request.length};
  if (journal->smis == MAX_SMIS || words_of(&smi) > JOURNAL_WORDS - journal->words) {
    hosted_die("the twin is too far behind", "use fewer Checks, or a larger budget");
  }
  memcpy(smi.tag, tag_of(response), sizeof smi.tag);
  uint8_t *out = (uint8_t *)(journal->entries + journal->words);
  memcpy(out, &smi, sizeof smi);
  memcpy(out + sizeof smi, readings, count * sizeof *readings);
  memcpy(out + sizeof smi + count * sizeof *readings, request.bytes, request.length);
  journal->words += words_of(&smi);
  journal->smis++;
  return response;
}

bool hosted_find_pauses(rimm_bytes *pauses) {
  char word = 0;
  if (!twin || send(line, &word, 1, MSG_NOSIGNAL) != 1 || recv(line, &word, 1, 0) != 1) {
    return false;
  }
  *pauses = (rimm_bytes){(const uint8_t *)journal->pauses_ns, journal->smis * sizeof(uint64_t)};
  journal->smis = journal->words = 0;
  return true;
}
