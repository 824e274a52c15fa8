// Connects the status page's fields, feeds and views.

/** @import { Attempt } from "./alerts.js" */
import { ALERTS_SHOWN, alertList } from "./alerts.js";
import { Failure, ask } from "./api.js";
import { coverageTable } from "./coverage.js";
import { byId, show } from "./dom.js";
import { Feed } from "./feed.js";
import { NODES_SHOWN, nodeTable } from "./nodes.js";
import { problems, staleWarning, summary, title } from "./summary.js";

const token = /** @type {HTMLInputElement} */ (byId("token"));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {Map<number, Attempt>} */
const attempts = new Map();

/** @param {string} path With its query, to which the filter is added. */
const read = (path) => ask(token.value, `${path}&${new URLSearchParams({ filter: filter.value })}`);

// Two feeds, since the status is there even while the Oracle, which has the alerts, hangs.
/** @type {Feed<Status>} */
const statusFeed = new Feed(() => read(`api/status?checks=true&limit=${NODES_SHOWN}`), render);
/** @type {Feed<Alert[]>} */
const alertFeed = new Feed(
  async () => (await read(`api/alerts?urgent_first=true&limit=${ALERTS_SHOWN}`)).alerts,
  render,
);

const refresh = () => Promise.all([statusFeed.refresh(), alertFeed.refresh()]);

function render() {
  const { value: status, isCurrent } = statusFeed;
  document.title = title(statusFeed);
  document.body.classList.toggle("stale", !isCurrent);
  main.hidden = !status;
  show("stale", staleWarning(statusFeed));
  show("problems", ...problems(statusFeed));
  show("daemon", status?.daemon);
  if (!status) return ["summary", "alerts", "nodes", "map"].forEach((id) => show(id));
  // The daemon's clock, carried forward, so that ages go on rising when it no longer answers.
  const now = status.now_ms + statusFeed.ageMs;
  const filtered = filter.value.trim() !== "";
  show("summary", ...summary(status, isCurrent));
  show("alerts", ...alertList(alertFeed, status, { now, filtered, attempts }));
  show("nodes", ...nodeTable(status, { now, filtered, isCurrent }));
  show("map", coverageTable(status, now));
}

/** @param {number} id */
async function acknowledge(id) {
  attempts.set(id, "sending");
  render();
  try {
    await ask(token.value, `api/alerts/${id}/acknowledge`, { actor: "status page" });
    show("announcement", `Alert ${id} is acknowledged.`);
    await refresh();
    attempts.set(id, "done");
  } catch (failure) {
    attempts.set(id, /** @type {Failure} */ (failure));
  }
  render();
  document.querySelector(`[data-key="${id}"] > .refusal`)?.scrollIntoView({ block: "nearest" });
}

main.addEventListener("click", ({ target, detail: clicks }) => {
  if (!(target instanceof HTMLButtonElement) || target.ariaDisabled === "true") return;
  // By the second click of a double one, another alert may have moved under the pointer.
  if (target.dataset.acknowledge && clicks <= 1) acknowledge(Number(target.dataset.acknowledge));
  if (target.dataset.enterToken) {
    token.focus();
    token.select();
  }
});

token.addEventListener("input", () => {
  sessionStorage.setItem("token", token.value);
  if (!token.value) statusFeed.value = alertFeed.value = null;
  for (const [id, attempt] of attempts) {
    if (attempt instanceof Failure && attempt.ofToken) attempts.delete(id);
  }
  refresh();
});
filter.addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);

token.value = sessionStorage.getItem("token") ?? "";
setInterval(render, 1000);
refresh();
