// Puts numbers, times and the API's names into words.

/** @type {Record<Severity, Tone>} The worst first. */
export const SEVERITY_TONES = {
  critical: "worst",
  high: "bad",
  medium: "warn",
  low: "calm",
  info: "calm",
};

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} name Such as `no_bundle`. */
export const spaced = (name) => name.replaceAll("_", " ");

/** @param {string | undefined} text A pack's prose, which is wrapped as its source file was. */
export const unwrapped = (text) => text?.replace(/[ \t\r\n]+/g, " ").trim();

/** @param {Child[]} parts @param {string} separator */
export const joined = (parts, separator = " · ") => parts.filter(Boolean).join(separator);

/** @param {number} ms */
export function age(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.round(s / 60)} min`;
  return s < 172800 ? `${Math.round(s / 3600)} h` : `${Math.round(s / 86400)} d`;
}

/** @param {number} ms Since 1970. */
export const moment = (ms) =>
  new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

/** @param {number} ns */
export const micros = (ns) => `${Math.round(ns / 1000).toLocaleString("en")} µs`;

/** @param {number} bytes */
export const size = (bytes) => (bytes < 4096 ? `${bytes} B` : `${Math.round(bytes / 1024)} KiB`);

/** @param {AlertCounts} counts Of the fleet, or of one node. */
export const alertCount = (counts) => counts.open_alerts + counts.unrecorded_alerts;
