// Shows one row for each node.

import { badge, dim, element, folded } from "./dom.js";
import { SEVERITY_TONES, age, alertCount, counted, joined, micros, spaced } from "./format.js";

export const NODES_SHOWN = 50;

/** @type {Record<string, Tone>} */
export const STATE_TONES = {
  silent: "bad",
  no_bundle: "bad",
  unowned: "bad",
  connecting: "warn",
  refreshing: "warn",
  watching: "good",
  elsewhere: "calm",
};
const UNVERIFIED = ["changed", "error", "stale"];
/** The bars after these are of SMIs that overran their budget. */
const BARS_WITHIN_BUDGET = 4;

/** @param {NodeStatus} node @returns {Tone} Green needs something verified, and nothing amiss. */
export function stateTone({ state, tally }) {
  if (state !== "watching") return STATE_TONES[state];
  if (UNVERIFIED.some((status) => tally[status])) return "warn";
  return tally.unchanged && !tally.pending ? "good" : "calm";
}

/** @param {NodeStatus} node @param {boolean} isCurrent */
function stateCell(node, isCurrent) {
  const { worst_alert: worst } = node;
  const state = `${isCurrent ? "" : "was "}${spaced(node.state)}`;
  const note =
    node.state === "elsewhere" ? `Its Checks are on the page of ${node.owner}.` : node.reason;
  return [
    worst
      ? badge(SEVERITY_TONES[worst], `${worst} · ${counted(alertCount(node), "alert")}`)
      : badge(stateTone(node), state),
    dim(joined([worst && state, node.escalated && "escalated"])),
    dim(note),
  ];
}

/** @param {NodeStatus} node */
function checksCell({ tally, checks = [] }) {
  const counts = Object.entries(tally).map(([status, count]) => `${count} ${status}`);
  const reasons = checks
    .filter(
      ({ status, reason }) => status !== "unchanged" && (reason || UNVERIFIED.includes(status)),
    )
    .map(({ subject, status, reason }) =>
      element("li", {}, joined([subject, status, reason], ": ")),
    );
  const summary = counts.join(", ");
  return [reasons.length ? folded(summary, element("ul.items", {}, ...reasons)) : summary];
}

/** @param {number[]} buckets */
function histogram(buckets) {
  const bars = buckets.map((count, x) => {
    const height = Math.max(0.03, count / Math.max(...buckets));
    const name = x < BARS_WITHIN_BUDGET ? "rect" : "rect.over";
    return element(name, { x, y: 1 - height, width: 0.8, height });
  });
  const label = `SMIs by share of the budget: ${buckets.join(", ")}`;
  const box = { viewBox: `0 0 ${buckets.length} 1`, preserveAspectRatio: "none" };
  return element("svg.bars", { ...box, role: "img", "aria-label": label }, ...bars);
}

/** @param {NodeStatus} node */
function smiCell({ smis, measured_by: measuredBy }) {
  if (!smis.count) return [];
  return [
    histogram(smis.buckets),
    `mean ${micros(smis.total_ns / smis.count)} of ${micros(smis.budget_ns)}`,
    dim(`${smis.over_budget} of ${smis.count} over, ${measuredBy}`),
  ];
}

/** @param {NodeStatus} node @param {number} now @param {boolean} isCurrent */
const cells = (node, now, isCurrent) => ({
  State: stateCell(node, isCurrent),
  Heard: [node.heard_at_ms && `${age(now - node.heard_at_ms)} ago`],
  Checks: checksCell(node),
  Kernel: [node.kernel],
  "SMI times": smiCell(node),
});

/**
 * @param {Status} status
 * @param {{now: number, filtered: boolean, isCurrent: boolean}} context
 * @returns {Child[]}
 */
export function nodeTable({ nodes, more_nodes: more }, { now, filtered, isCurrent }) {
  if (!nodes.length) return [dim(filtered ? "No node's name or group matches." : "No nodes.")];
  const columns = ["Node", ...Object.keys(cells(nodes[0], now, isCurrent))];
  const rows = nodes.map((node) =>
    element(
      "tr",
      { "data-key": node.name },
      element(
        "th",
        { scope: "row" },
        node.name,
        dim(joined([node.group, node.in_band && "in-band", node.by_hypervisor && "by the hypervisor"])),
      ),
      ...Object.entries(cells(node, now, isCurrent)).map(([label, content]) =>
        element("td", { "data-label": label }, ...content),
      ),
    ),
  );
  const head = element("tr", {}, ...columns.map((name) => element("th", { scope: "col" }, name)));
  return [
    element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows)),
    more && dim(`And ${more} more, in no worse a state. Use the filter to find one.`),
  ];
}
