// Says at a glance how the fleet is, and whether the page can be believed.

/** @import { Feed } from "./feed.js" */
import { badge, element, notice } from "./dom.js";
import { SEVERITY_TONES, age, alertCount, counted, joined, spaced } from "./format.js";
import { STATE_TONES, stateTone } from "./nodes.js";

/** @param {Status} status @returns {[Tone, string]} */
function verdict(status) {
  const [count, worst] = [alertCount(status), status.worst_alert];
  if (worst) {
    const text =
      count === 1 ? `1 open alert: ${worst}` : `${count} open alerts, the worst ${worst}`;
    return [SEVERITY_TONES[worst], text];
  }
  if (Object.keys(status.problems).length) return ["warn", "The daemon has a problem"];
  const states = Object.keys(status.states).map((state) => STATE_TONES[state]);
  const tones = [...states, ...status.nodes.map(stateTone)];
  if (tones.includes("bad") || tones.includes("warn")) {
    return ["warn", "No open alerts, but not everything is verified"];
  }
  return [tones.includes("good") ? "good" : "calm", "No open alerts"];
}

/** @param {Status} status @param {boolean} isCurrent @returns {Child[]} */
export function summary(status, isCurrent) {
  const [tone, text] = verdict(status);
  const states = Object.entries(status.states).map(([state, count]) =>
    // A node that is watched may still have alerts, so its state alone earns no green.
    badge(state === "watching" ? "none" : STATE_TONES[state], `${count} ${spaced(state)}`),
  );
  const escalations = status.escalations.length;
  return [
    element("p.verdict", { "data-tone": tone }, isCurrent ? text : `Last known: ${text}`),
    element(
      "p.states",
      {},
      element("a", { href: "#nodes-heading" }, "Nodes"),
      ...states,
      escalations && badge("warn", counted(escalations, "escalation")),
    ),
  ];
}

/** @param {Feed<Status>} feed @returns {Child[]} What keeps the page, or the daemon, from working. */
export function problems({ value, failure }) {
  if (failure) {
    const tone = failure.ofToken && !value ? "calm" : "bad";
    return [notice(tone, element("b", {}, failure.message), " ", failure.cure)];
  }
  // An Oracle that is away troubles many parts for the one reason.
  const byReason = Map.groupBy(Object.entries(value?.problems ?? {}), ([, why]) => why);
  return [...byReason].map(([why, entries]) => {
    const parts = entries.map(([part]) => part).join(", ");
    return notice("bad", element("b", {}, `Problem with ${parts}: `), why);
  });
}

/** @param {Feed<Status>} feed */
export const staleWarning = ({ value, isCurrent, ageMs }) =>
  value && !isCurrent && element("p", {}, `No current status. This is from ${age(ageMs)} ago.`);

/** @param {Feed<Status>} feed The tab's title, which is all that a tab in the background shows. */
export function title({ value, isCurrent }) {
  const alerts = value?.worst_alert && `(${alertCount(value)}) ${value.worst_alert}`;
  return joined([value && !isCurrent ? "No current status" : alerts, "rimmkit"]);
}
