// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// Whether another unit of work fits before the deadline. A unit cannot be interrupted, so its
// length is guessed from the earlier ones, and so is the time that sealing will take.

#include "task.h"

#define SMALLEST_RISE_NS 1000U

// A guess follows a long unit quickly and short ones slowly. One stall adds at most a half.
// Opening units differ most, as each Task sets up something else, so their guess falls slowest.
static void learn(uint32_t *guess, uint64_t took_ns, bool opening) {
  uint32_t took = rimm_short_ns(rimm_min(took_ns, *guess + *guess / 2ULL + SMALLEST_RISE_NS));
  *guess = took > *guess ? took : *guess - (*guess - took) / (opening ? 32 : 8);
}

static uint32_t *guess_for(rimm_worker *worker, bool opening) {
  return &worker->unit_ns[worker->primitive - rimm_primitives][worker->manner][opening];
}

void rimm_end_unit(rimm_worker *worker, uint64_t now) {
  uint64_t took_ns = (now - worker->unit_started_ns) << worker->halved;
  learn(guess_for(worker, worker->opening), took_ns, worker->opening);
  worker->unit_started_ns = now;
  worker->opening = false;
  worker->halved = worker->halve_next;
}

static bool fits(const rimm_worker *worker, uint64_t now, uint64_t unit_ns) {
  const rimm_shared *shared = worker->shared;
  // The other CPUs are taken to have written as much as this one.
  uint64_t bytes = (worker->output_used + worker->written) * shared->sharers;
  uint64_t closing_ns = (shared->fixed_bytes + bytes) * shared->closing_ps_a_byte / 1000;
  uint64_t held_back_ns = rimm_min(unit_ns + closing_ns, shared->most_held_back_ns);
  return now + held_back_ns + rimm_posting_ns(bytes) < shared->deadline_ns;
}

bool rimm_unit_fits(rimm_worker *worker, uint64_t now) {
  return fits(worker, now, *guess_for(worker, worker->opening) >> worker->halved);
}

bool rimm_halve_unit(rimm_worker *worker) {
  uint64_t two_units_ns = 2ULL * *guess_for(worker, false);
  worker->halve_next = !worker->first_unit && !fits(worker, worker->unit_started_ns, two_units_ns);
  return worker->halve_next;
}
