// Shows the evidence of one alert: why it was raised, and what was found where.

import { dim, element, folded } from "./dom.js";
import { counted, joined } from "./format.js";

const SHOWN_AT_FIRST = 3;

/** @param {Element[]} items The first few, and the rest behind their number. */
function firstFew(items) {
  const rest = items.slice(SHOWN_AT_FIRST);
  return [
    items.length && element("ul.items", {}, ...items.slice(0, SHOWN_AT_FIRST)),
    rest.length && folded(`${rest.length} more`, element("ul.items", {}, ...rest)),
  ];
}

/** @param {Finding} finding */
function findingItem({ message, address, symbols, cpu, label, owner, expected, found }) {
  const where = joined([address, label, cpu !== null && `CPU ${cpu}`]);
  const facts = {
    Where: where,
    Symbols: symbols.join(" "),
    Owner: owner,
    Expected: expected,
    Found: found,
  };
  const rows = Object.entries(facts)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element("li", {}, message, rows.length && element("dl", {}, ...rows));
}

/** @param {Detail} detail @returns {Child[]} */
export function evidence(detail) {
  const { findings = [], finding_count: count = 0, subjects = [], withheld = [] } = detail;
  const reason = detail.reason || detail.cause;
  // A Check's reason only sums up its findings.
  const label = !findings.length && element("b", {}, "Why: ");
  const unlisted = count - findings.length;
  return [
    reason && reason !== findings[0]?.message && element("p.reason", {}, label, reason),
    ...firstFew([...findings.map(findingItem), ...subjects.map((name) => element("li", {}, name))]),
    unlisted > 0 && dim(`The alert keeps ${findings.length} of its ${counted(count, "finding")}.`),
    withheld.length && dim(`The node's firmware withholds ${withheld.join(" and ")}.`),
    ...(detail.caveats ?? []).map((caveat) => dim(`Note: ${caveat}.`)),
  ];
}
