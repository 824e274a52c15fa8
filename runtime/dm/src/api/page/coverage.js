// Shows when each Check was last verified on each of this daemon's nodes.

import { badge, dim, element } from "./dom.js";
import { age, counted, joined, size } from "./format.js";

/** @param {Check} check What its last measurement covered. */
function extent({ runs, elements, bytes, cpus }) {
  const parts = [counted(elements, "element"), bytes && size(bytes), cpus && counted(cpus, "CPU")];
  return runs ? joined(parts, ", ") : "";
}

/** @param {Check} check @param {number} now */
function cell({ status, every_ms: every, verified_at_ms: verified }, now) {
  const since = verified ? age(now - verified) : "";
  if (status === "unchanged") return badge(every ? "good" : "calm", since);
  if (status === "stale") return badge("warn", joined([status, since], ", "));
  if (status === "error") return badge("warn", status);
  return badge(status === "changed" ? "bad" : "none", status);
}

/** @param {Status} status @param {number} now */
export function coverageTable({ nodes }, now) {
  const own = nodes.filter((node) => node.checks);
  if (!own.length) return dim("This daemon has measured none of these nodes.");
  // By name, so that a column does not move when its node's state changes.
  own.sort((a, b) => a.name.localeCompare(b.name));
  const columns = own.map((node) => new Map(node.checks?.map((check) => [check.subject, check])));
  const rows = [...new Map(columns.flatMap((column) => [...column])).values()].map((check) =>
    element(
      "tr",
      { "data-key": check.subject },
      element("th", { scope: "row" }, check.subject, dim(joined([check.title, extent(check)]))),
      ...columns
        .map((column) => column.get(check.subject))
        .map((own) => element("td", {}, own && cell(own, now))),
    ),
  );
  const names = ["Check", ...own.map((node) => node.name)];
  const head = element("tr", {}, ...names.map((name) => element("th", { scope: "col" }, name)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
}
