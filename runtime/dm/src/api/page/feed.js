// Keeps one of the daemon's answers up to date, and knows how old it is.

/** @import { Failure } from "./api.js" */

const REFRESH_MS = 2000;
/** An answer can grow this old with no failure, as when a phone sleeps. */
const CURRENT_FOR_MS = 10_000;

/** @template T */
export class Feed {
  /** @type {T | null} The last answer. It outlasts a failure. */
  value = null;
  /** @type {Failure | null} Why the last request failed, if it did. */
  failure = null;
  #receivedAt = 0;
  #requests = 0;
  #timer = 0;
  #load;
  #changed;

  /** @param {() => Promise<T>} load @param {() => void} changed */
  constructor(load, changed) {
    this.#load = load;
    this.#changed = changed;
  }

  /** By the wall clock, as the monotonic one stands still while a device sleeps. */
  get ageMs() {
    return Math.max(0, Date.now() - this.#receivedAt);
  }

  get isCurrent() {
    return !this.failure && this.ageMs < CURRENT_FOR_MS;
  }

  /** Asks now, and again after each answer. The answer to an earlier request is dropped. */
  async refresh() {
    clearTimeout(this.#timer);
    const request = ++this.#requests;
    const [result] = await Promise.allSettled([this.#load()]);
    if (request !== this.#requests) return;
    if (result.status === "fulfilled") {
      [this.value, this.failure, this.#receivedAt] = [result.value, null, Date.now()];
    } else {
      this.failure = result.reason;
    }
    this.#timer = setTimeout(() => this.refresh(), REFRESH_MS);
    this.#changed();
  }
}
