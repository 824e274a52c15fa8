// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// What digests and tags share: going through a span where it lies, without a copy.

#ifndef RIMM_READER_H
#define RIMM_READER_H

#include "task.h"

// Enough to fill the lanes, and short enough to stop close to the deadline.
#define RIMM_BYTES_A_UNIT ((uint64_t)RIMM_LANES * RIMM_PAGE_SIZE)
#define RIMM_ROOM_A_GRANULE (RIMM_RECORD_SIZE + RIMM_DIGEST_SIZE)

// What is left of the span, and the stretch of it that was located last.
typedef struct {
  rimm_space space;
  uint64_t next, end;
  uint64_t stretch_start;
  rimm_bytes stretch;
} rimm_reader;

// reader.c

// A speculation barrier must come before the piece is read.
rimm_status rimm_find_piece(rimm_worker *worker, rimm_reader *from, uint64_t address,
                            uint64_t length, rimm_bytes *piece);

// Places that barrier, and starts to fetch these pieces and the pages of the span that follow them.
void rimm_look_ahead(rimm_worker *worker, rimm_reader from, const rimm_bytes *pieces, size_t count);

// digest.c

// Writes a digest or a gap for each of these granules.
void rimm_report_granules(rimm_worker *worker, rimm_reader *from, rimm_granule *granules,
                          size_t count);

// tag.c

// rimm_digest_span(), for a Task whose manner is not RIMM_BY_DIGESTS.
rimm_status rimm_tag_span(rimm_worker *worker, rimm_reader from);

#endif
