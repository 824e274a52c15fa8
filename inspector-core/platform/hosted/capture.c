// SPDX-License-Identifier: Apache-2.0
//
// A machine that another process reads for us, a page at a time: a dump, or a running guest.
//
// Such a capture may lack pages and registers. A Task that needs one ends at once, with a status
// that says so, and no primitive ever judges what was not there. The linker wraps five functions of
// the core for this, so no firmware has any of it.

#include <string.h>
#include <sys/socket.h>

#include "hosted.h"
#include "machine.h"
#include "task.h"

// Pages are forgotten only between SMIs, as a Task holds pointers into them.
#define PAGES_KEPT 8192U
#define MOST_PAGES ((size_t)1 << 19)
#define BUCKETS 8192U

#define CR4_LA57 (1ULL << 12)
#define MSR_EFER 0xC0000080U
#define PAGE_LACKING ((rimm_status)WIRE_LACK_PAGE)

typedef struct page {
  struct page *next; // in its bucket
  uint64_t address;
  uint32_t length;
  bool is_ram;
  _Alignas(64) uint8_t bytes[RIMM_PAGE_SIZE];
} page;

static int line = -1;
static page *pages;
static size_t page_count;
static page *buckets[BUCKETS];
static uint64_t waited_ns;

static void receive(void *bytes, size_t length) {
  for (size_t done = 0; done < length;) {
    ssize_t got = recv(line, (uint8_t *)bytes + done, length - done, 0);
    if (got <= 0) {
      hosted_die("--capture", "the other side has gone");
    }
    done += (size_t)got;
  }
}

// Puts the body of the answer, which has at most `room` bytes, in `body`.
static wire_envelope ask(uint8_t operation, uint64_t address, void *body, size_t room) {
  uint8_t request[sizeof(wire_envelope) + sizeof address];
  wire_envelope envelope = {sizeof address, operation};
  uint64_t began = rimm_platform_steady_ns();
  memcpy(request, &envelope, sizeof envelope);
  memcpy(request + sizeof envelope, &address, sizeof address);
  (void)send(line, request, sizeof request, MSG_NOSIGNAL); // a failure shows in the answer
  receive(&envelope, sizeof envelope);
  if (envelope.length > room) {
    hosted_die("--capture", "an answer is too long");
  }
  receive(body, envelope.length);
  waited_ns += rimm_platform_steady_ns() - began;
  return envelope;
}

// A Bin's time is for measuring, however slowly the pages come.
static uint64_t without_waiting(uint64_t now) { return now - waited_ns; }

static uint32_t ask_for_cpus(void) {
  return ask(WIRE_OPERATION_CAPTURED_CPUS, 0, hosted_cpus, RIMM_MAX_CPUS * sizeof *hosted_cpus)
             .length /
         sizeof *hosted_cpus;
}

void hosted_open_capture(int socket, rimm_machine *machine) {
  line = socket;
  pages = hosted_allocate(MOST_PAGES * sizeof *pages);
  hosted_cpus = hosted_allocate(RIMM_MAX_CPUS * sizeof *hosted_cpus);
  hosted_clock_filter = without_waiting;
  machine->cpus = ask_for_cpus();
}

void hosted_refresh_capture(void) {
  if (line >= 0 && (ask_for_cpus() != 0 || page_count > PAGES_KEPT)) {
    memset((void *)buckets, 0, sizeof buckets);
    page_count = 0;
  }
}

static const page *fetch(uint64_t address) {
  page **bucket = &buckets[address / RIMM_PAGE_SIZE % BUCKETS];
  for (const page *kept = *bucket; kept; kept = kept->next) {
    if (kept->address == address) {
      return kept;
    }
  }
  if (page_count == MOST_PAGES) {
    hosted_die("one Bin reads more than 2 GiB", "use a smaller budget");
  }
  page *fresh = &pages[page_count++];
  wire_envelope answer = ask(WIRE_OPERATION_CAPTURED_PAGE, address, fresh->bytes, RIMM_PAGE_SIZE);
  fresh->next = *bucket;
  fresh->address = address;
  fresh->length = answer.length;
  fresh->is_ram = answer.operation == WIRE_OPERATION_CAPTURED_PAGE;
  return *bucket = fresh;
}

static bool lacks(uint32_t cpu, rimm_register_id id) {
  uint64_t lacking;
  return line >= 0 && cpu < rimm_host.cpus && (unsigned)id < RIMM_REGISTER_COUNT &&
         hosted_cpu_entry(cpu, WIRE_SNAPSHOT_LACKING, &lacking) && (lacking >> id & 1);
}

// A CPU that is left out of a Check must say so, and not what it lacks.
static bool takes_part(const rimm_worker *worker, uint32_t cpu) {
  return worker->shared->roll.standing[cpu] == RIMM_OK;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names

rimm_status __real_rimm_access(rimm_physical address, uint64_t length, const uint8_t **bytes);
rimm_status __wrap_rimm_access(rimm_physical address, uint64_t length, const uint8_t **bytes) {
  if (line < 0) {
    return __real_rimm_access(address, length, bytes);
  }
  uint64_t offset = address.value % RIMM_PAGE_SIZE;
  if (length > RIMM_PAGE_SIZE - offset) {
    return RIMM_NOT_RAM; // the core then goes page by page
  }
  const page *held = fetch(address.value - offset);
  *bytes = held->bytes + offset;
  return !held->is_ram ? RIMM_NOT_RAM : offset + length > held->length ? PAGE_LACKING : RIMM_OK;
}

void __real_rimm_note_refusal(rimm_worker *worker, rimm_status status, uint64_t address);
void __wrap_rimm_note_refusal(rimm_worker *worker, rimm_status status, uint64_t address) {
  if (status == PAGE_LACKING) {
    rimm_end_task(worker, status, address);
  }
  __real_rimm_note_refusal(worker, status, address);
}

uint64_t __real_rimm_register(rimm_task *task, rimm_register_id id);
uint64_t __wrap_rimm_register(rimm_task *task, rimm_register_id id) {
  if (lacks(task->cpu, id) && takes_part(rimm_worker_of(task), task->cpu)) {
    rimm_end_task(rimm_worker_of(task), (rimm_status)WIRE_LACK_REGISTER, id);
  }
  return __real_rimm_register(task, id);
}

uint64_t __real_rimm_msr(rimm_task *task, uint32_t index);
uint64_t __wrap_rimm_msr(rimm_task *task, uint32_t index) {
  if (line >= 0 && (index != MSR_EFER || lacks(task->cpu, RIMM_EFER))) {
    rimm_end_task(rimm_worker_of(task), (rimm_status)WIRE_LACK_MSR, index);
  }
  return __real_rimm_msr(task, index);
}

// Page walks ask this. A CPU whose own tables are not known is taken to use the Task's.
uint64_t __real_rimm_register_of(rimm_worker *worker, uint32_t cpu, rimm_register_id id);
uint64_t __wrap_rimm_register_of(rimm_worker *worker, uint32_t cpu, rimm_register_id id) {
  if ((id != RIMM_CR3 && id != RIMM_CR4) || !lacks(cpu, id)) {
    return __real_rimm_register_of(worker, cpu, id);
  }
  uint64_t root = worker->slot->wire->root;
  uint64_t levels = root % RIMM_PAGE_SIZE;
  if (!levels) {
    rimm_end_task(worker, (rimm_status)WIRE_LACK_REGISTER, RIMM_CR3);
  }
  return id == RIMM_CR3 ? root - levels : levels == 5 ? CR4_LA57 : 0;
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
