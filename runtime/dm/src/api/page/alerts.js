// Shows the open alerts as cards, each with its evidence, its next steps and its button.

/** @import { Failure } from "./api.js" */
/** @import { Feed } from "./feed.js" */
import { badge, dim, element, notice } from "./dom.js";
import { evidence } from "./findings.js";
import { SEVERITY_TONES, age, counted, joined, moment, spaced, unwrapped } from "./format.js";

/** @typedef {"sending" | "done" | Failure} Attempt What became of an Acknowledge on this page. */

export const ALERTS_SHOWN = 200;
/** So many cards begin with their next steps unfolded. */
const UNFOLDED = 3;

/** @param {Alert} alert @param {boolean} open */
function advice({ next_steps: steps, detail }, open) {
  const step = (/** @type {Alert["next_steps"][0]} */ { text, command }) =>
    element("li", {}, text, command && element("code", {}, command));
  const harmless = detail?.false_positives?.map(unwrapped).join(" ");
  return element(
    "details.advice",
    { open },
    element("summary", {}, "What to do"),
    element("ol", {}, ...steps.map(step)),
    harmless && element("p", {}, element("b", {}, "Harmless causes: "), harmless),
  );
}

/**
 * The button stays when it has done its work, so that the keyboard's focus does too.
 * @param {Alert} alert @param {Attempt | undefined} attempt
 */
function button({ id, acknowledged_by: by }, attempt) {
  const sending = attempt === "sending";
  const text = by ? "Acknowledged" : sending ? "Sending…" : "Acknowledge";
  const attributes = { "aria-label": `${text} alert ${id}`, "aria-disabled": !!by || sending };
  return element("button", { "data-acknowledge": id, ...attributes }, text);
}

/** @param {Failure} failure */
function refusal({ message, cure, ofToken }) {
  return element(
    "p.refusal",
    { role: "alert" },
    element("b", {}, "Not acknowledged. "),
    joined([message, cure], " "),
    ofToken && element("button", { "data-enter-token": true }, "Enter the token"),
  );
}

/**
 * @param {Occurrence & Partial<Alert>} alert
 * @param {number} now
 * @param {{action?: Child, remark?: Child, steps?: Child}} parts
 */
function card(alert, now, { action, remark, steps }) {
  const { id, node, kind, subject, severity, acknowledged_by: by } = alert;
  const tone = SEVERITY_TONES[severity];
  const history = [
    id && `Alert ${id}`,
    `opened ${age(now - alert.opened_at_ms)} ago (${moment(alert.opened_at_ms)})`,
    `last seen ${age(now - alert.seen_at_ms)} ago`,
    by && `acknowledged by ${by}`,
  ];
  const description = unwrapped(alert.detail?.description);
  const origin = [badge(tone, severity), " ", element("b", {}, node || "This daemon")];
  return element(
    "article.alert",
    { "data-key": id ?? identity(alert), "data-tone": by ? "none" : tone },
    element("div.head", {}, element("p.origin", {}, ...origin), action),
    remark,
    element("h3", {}, alert.title),
    dim(joined([spaced(kind), subject])),
    alert.clearing && notice("good", "The cause has ended. If that lasts, the alert resolves."),
    element(
      "div.body",
      {},
      element(
        "div.evidence",
        {},
        description && element("p.description", {}, description),
        ...evidence(alert.detail ?? {}),
      ),
      steps,
    ),
    element("p.history", {}, joined(history)),
  );
}

/** @param {Occurrence} alert */
const identity = ({ node, kind, subject }) => JSON.stringify([node, kind, subject]);

/**
 * The unanswered first, and among them the worst. One that was acknowledged on this page keeps
 * its place, so that another alert's button does not slide under the operator's finger.
 * @param {Alert[]} alerts @param {Map<number, Attempt>} attempts
 */
function inOrder(alerts, attempts) {
  const answered = (/** @type {Alert} */ one) => +(!!one.acknowledged_by && !attempts.has(one.id));
  const rank = (/** @type {Alert} */ one) => Object.keys(SEVERITY_TONES).indexOf(one.severity);
  return alerts.toSorted((a, b) => answered(a) - answered(b) || rank(a) - rank(b) || b.id - a.id);
}

/**
 * Says what the list leaves out, so that a short one is never taken for the whole.
 * @param {Feed<Alert[]>} feed @param {Status} status @param {boolean} filtered
 */
function completeness({ value: alerts, failure, isCurrent, ageMs }, status, filtered) {
  const total = counted(status.open_alerts, "open alert");
  if (!alerts && !failure) return dim("Reading the alerts…");
  if (!alerts) return notice("warn", `The alerts cannot be read. ${failure?.message}`);
  if (!isCurrent)
    return notice("warn", joined([`This list is ${age(ageMs)} old.`, failure?.message], " "));
  if (alerts.length === ALERTS_SHOWN)
    return dim(`These are the ${ALERTS_SHOWN} most urgent of ${total}.`);
  if (filtered) return dim(`The filter shows ${alerts.length} of ${total}.`);
  return !alerts.length && !status.unrecorded_alerts && dim("None.");
}

/**
 * @param {Feed<Alert[]>} feed
 * @param {Status} status
 * @param {{now: number, filtered: boolean, attempts: Map<number, Attempt>}} context
 * @returns {Child[]}
 */
export function alertList(feed, status, { now, filtered, attempts }) {
  const alerts = inOrder(feed.value ?? [], attempts);
  const listed = new Set(alerts.map(identity));
  const waiting = (status.unrecorded ?? []).filter((one) => !listed.has(identity(one)));
  const unrecorded = counted(status.unrecorded_alerts, "alert");
  const cards = alerts.map((alert, index) => {
    const attempt = attempts.get(alert.id);
    return card(alert, now, {
      action: button(alert, attempt),
      remark: attempt instanceof Error && !alert.acknowledged_by && refusal(attempt),
      steps: advice(alert, index < UNFOLDED && !alert.acknowledged_by),
    });
  });
  return [
    completeness(feed, status, filtered),
    waiting.length &&
      notice(
        "warn",
        `The Oracle has yet to store ${unrecorded}. Until it has, only heartbeats tell the outputs.`,
      ),
    ...waiting.map((one) => card(one, now, { action: badge("none", "not stored yet") })),
    ...cards,
  ];
}
