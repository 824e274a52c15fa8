// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Finds the pieces of a span in memory, and has them fetched in good time.

#include "reader.h"

// The CPU's own prefetcher starts afresh on each page, and only after some misses.
#define PREFETCHED_BYTES 192U

rimm_status rimm_find_piece(rimm_worker *worker, rimm_reader *from, uint64_t address,
                            uint64_t length, rimm_bytes *piece) {
  if (address - from->stretch_start >= from->stretch.length) {
    uint64_t wanted = address < from->end ? from->end - address : length;
    rimm_status status = rimm_locate_run(worker, from->space, address, wanted, &from->stretch);
    from->stretch_start = address;
    if (status != RIMM_OK) {
      from->stretch.length = 0;
      return status;
    }
  }
  uint64_t offset = address - from->stretch_start;
  *piece =
      (rimm_bytes){from->stretch.bytes + offset, rimm_min(length, from->stretch.length - offset)};
  return RIMM_OK;
}

// All are located first, as the accessor's barrier would wait for each fetch in turn.
void rimm_look_ahead(rimm_worker *worker, rimm_reader from, const rimm_bytes *pieces,
                     size_t count) {
  uint64_t length = from.end - from.next;
  rimm_bytes next[RIMM_LANES];
  size_t found = 0;
  for (uint64_t at = 0; at < rimm_min(length, RIMM_BYTES_A_UNIT); at += RIMM_PAGE_SIZE) {
    found += rimm_find_piece(worker, &from, from.next + at, length - at, &next[found]) == RIMM_OK;
  }
  rimm_speculation_barrier();
  for (size_t i = 0; i < count; i++) {
    rimm_prefetch(pieces[i], 0, PREFETCHED_BYTES);
  }
  for (size_t i = 0; i < found; i++) {
    rimm_prefetch(next[i], 0, PREFETCHED_BYTES);
  }
}
