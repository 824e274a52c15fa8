// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Holds each primitive to what it was asked. rimm_plugin.h gives the rules, under Completion.

#include "task.h"

// The widest stride that each primitive has suspended after. A Task that resumes with one element
// left cannot show its own.
static uint64_t known_strides[RIMM_MAX_PRIMITIVES];

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }
static uint64_t advance(uint64_t from, uint64_t to) { return to > from ? to - from : 0; }

// Joins `run` with every island that it meets. Granules that no island has room for stay uncovered.
static void cover(rimm_worker *worker, rimm_island run) {
  rimm_tally *tally = &worker->tally;
  for (size_t i = 0; i < tally->island_count;) {
    rimm_island *other = &worker->islands[i];
    if (other->from <= run.to && run.from <= other->to) {
      run = (rimm_island){rimm_min(run.from, other->from), larger(run.to, other->to)};
      *other = worker->islands[--tally->island_count];
    } else {
      i++;
    }
  }
  if (run.from <= tally->covered) {
    tally->covered = larger(tally->covered, run.to);
  } else if (tally->island_count < RIMM_ISLANDS) {
    worker->islands[tally->island_count++] = run;
  }
}

static void note_stride(rimm_tally *tally, uint64_t offset) {
  if (tally->reach) {
    tally->stride = larger(tally->stride, advance(tally->last_touch, offset));
  }
  if (tally->touched_in != tally->units) {
    if (tally->touched_in) {
      tally->stride = larger(tally->stride, advance(tally->unit_touch, offset));
    }
    tally->touched_in = tally->units;
    tally->unit_touch = offset;
  }
  tally->last_touch = offset;
}

void rimm_note_touch(rimm_worker *worker, uint64_t address, uint64_t length) {
  const wire_task *span = worker->slot->wire;
  rimm_tally *tally = &worker->tally;
  uint64_t from = advance(span->start, address);
  uint64_t to = advance(span->start, address + rimm_min(length, UINT64_MAX - address));
  to = rimm_min(to, span->length);
  if (from >= to) {
    return;
  }
  note_stride(tally, from);
  tally->reach = larger(tally->reach, to);
  uint64_t in_granule = (1ULL << span->granule_shift) - 1;
  from -= rimm_min(from, (span->start + from) & in_granule);
  to += rimm_min(span->length - to, -(span->start + to) & in_granule);
  cover(worker, (rimm_island){from, to});
}

void rimm_pass_over(rimm_task *task, uint64_t address, uint64_t length) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  rimm_note_look(worker, address, length);
}

void rimm_owe(rimm_task *task, uint64_t count) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  worker->tally.declared = true;
  worker->tally.owed = count;
}

void rimm_settle(rimm_task *task, uint64_t count) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_charge(worker, 0);
  worker->tally.owed -= rimm_min(count, worker->tally.owed);
  worker->tally.settled += count;
}

void rimm_note_walk(rimm_task *task, rimm_walk_event event) {
  rimm_worker *worker = rimm_worker_of(task);
  rimm_tally *tally = &worker->tally;
  rimm_charge(worker, 0);
  if (event == RIMM_WALK_ADVANCED && tally->owed) {
    rimm_end_task(worker, RIMM_INCOMPLETE, 0);
  }
  tally->walks_asked += event == RIMM_WALK_ASKED;
  tally->walks_opened += event == RIMM_WALK_OPENED;
  tally->walked += event == RIMM_WALK_ADVANCED;
  tally->walks_ended += event == RIMM_WALK_ENDED;
}

static uint64_t *known_stride(const rimm_worker *worker) {
  return &known_strides[worker->primitive - rimm_primitives];
}

// A primitive may read only a part of each entry of a table, so bytes that it leaves at the end
// count against it only if another entry would fit in them.
static bool reached_the_end(const rimm_worker *worker) {
  const rimm_tally *tally = &worker->tally;
  uint64_t left = worker->slot->wire->length - tally->reach;
  uint64_t stride = larger(tally->stride, __atomic_load_n(known_stride(worker), __ATOMIC_RELAXED));
  // The runtime may cut a span so that a Task has a single entry, and shows no stride.
  uint64_t fewest_units = worker->primitive->flags & RIMM_SPLITS ? 2 : 1;
  return left == 0 || left < stride || tally->units < fewest_units;
}

static bool finished(const rimm_worker *worker) {
  const wire_task *wire = worker->slot->wire;
  const rimm_tally *tally = &worker->tally;
  bool resumed = wire->cursor_length != 0; // so the walks before the cursor's have ended
  uint64_t walks_due = rimm_min(tally->walks_asked, resumed ? 1 : UINT64_MAX);
  if (tally->owed || tally->walks_ended < larger(tally->walks_opened, walks_due)) {
    return false;
  }
  if (wire->length) {
    return tally->covered == wire->length && reached_the_end(worker);
  }
  if (tally->walks_ended || tally->declared) {
    return true;
  }
  // A loop may suspend just before it learns that nothing is left.
  return resumed ? tally->units || worker->written : tally->looks && worker->written;
}

// A granule counts in the Bin that reaches its end, so that none counts twice.
static uint64_t elements(const rimm_worker *worker, uint64_t done) {
  const wire_task *wire = worker->slot->wire;
  const rimm_tally *tally = &worker->tally;
  if (wire->length) {
    uint64_t end = wire->start + done;
    bool short_last = done == wire->length && end % (1ULL << wire->granule_shift) != 0;
    return (end >> wire->granule_shift) - (wire->start >> wire->granule_shift) + short_last;
  }
  if (tally->declared) {
    return tally->settled;
  }
  return tally->walks_opened ? tally->walked : worker->status == RIMM_OK;
}

rimm_status rimm_audit(rimm_worker *worker, rimm_status status) {
  const wire_task *wire = worker->slot->wire;
  const rimm_tally *tally = &worker->tally;
  wire_entry *entry = &worker->slot->entry;
  uint64_t done = status == RIMM_OK ? wire->length : entry->done;
  if (status == RIMM_OK ? !finished(worker) : done > tally->covered) {
    entry->detail = wire->length ? wire->start + rimm_min(tally->covered, tally->reach) : 0;
    return RIMM_INCOMPLETE;
  }
  if (status == RIMM_PARTIAL) {
    uint64_t stride = advance(tally->unit_touch, done);
    if (stride > __atomic_load_n(known_stride(worker), __ATOMIC_RELAXED)) {
      __atomic_store_n(known_stride(worker), stride, __ATOMIC_RELAXED);
    }
  }
  entry->done = done;
  entry->detail = elements(worker, done);
  return status;
}
