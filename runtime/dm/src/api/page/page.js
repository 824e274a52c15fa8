// Titles and labels come from packs and from monitored kernels, so all of them are added as text.

const SHOWN = 50;
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child !== null && child !== ""));
  return made;
}

const badge = (className, text) => element("span", `cell ${className}`, text);
const dim = (text) => (text ? element("div", "dim", text) : null);
const prose = (...children) => element("div", "text", ...children);

function table(head, rows, otherwise) {
  if (!rows.length) return element("p", "dim", otherwise);
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", head), ...rows.map((cells) => row("td", cells)));
}

function age(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.round(s / 60)} min`;
  return s < 172800 ? `${Math.round(s / 3600)} h` : `${Math.round(s / 86400)} d`;
}

const micros = (ns) => `${Math.round(ns / 1000).toLocaleString("en")} µs`;
const size = (bytes) => (bytes < 4096 ? `${bytes} B` : `${Math.round(bytes / 1024)} KiB`);

function extent({ runs, elements, bytes, cpus }) {
  const parts = [`${elements} ${elements === 1 ? "element" : "elements"}`, bytes && size(bytes), cpus && `${cpus} CPU${cpus === 1 ? "" : "s"}`];
  return runs ? parts.filter(Boolean).join(", ") : "";
}

async function ask(path, body) {
  const token = byId("token").value.trim();
  if (token && !isSecureContext) throw new Error("the token is sent only over https or to localhost");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const options = { headers, signal: AbortSignal.timeout(8000) };
  if (body) {
    headers["content-type"] = "application/json";
    Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  }
  const response = await fetch(path, options);
  byId("welcome").hidden = response.status !== 401;
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error.cause);
  return answer;
}

function say(id, lines) {
  byId(id).textContent = lines.join("\n");
  byId(id).hidden = !lines.length;
}

// Leaves what has not changed alone, so that focus and selections survive a refresh.
function show(id, ...children) {
  const next = byId(id).cloneNode();
  next.append(...children);
  if (!next.isEqualNode(byId(id))) byId(id).replaceWith(next);
}

function alertRow(alert) {
  const findings = (alert.detail?.findings ?? []).slice(0, 3).map((finding) => {
    const cpu = finding.cpu === null ? "" : `CPU ${finding.cpu}`;
    const place = [finding.address, ...finding.symbols.slice(0, 3), finding.label, cpu];
    return dim([place.filter(Boolean).join(" "), finding.message].filter(Boolean).join(": "));
  });
  const button = element("button", "", "Acknowledge");
  button.dataset.alert = alert.id;
  return [
    `${alert.id}`,
    badge(alert.severity, alert.severity),
    alert.node || "daemon",
    element("div", "", alert.kind.replace("_", " "), dim(alert.subject)),
    prose(alert.title, ...findings),
    new Date(alert.opened_at_ms).toLocaleString(),
    alert.acknowledged_by ? dim(`acknowledged by ${alert.acknowledged_by}`) : button,
  ];
}

function nodeRow(node, now) {
  const { smis } = node;
  const bars = smis.buckets.map((count) => {
    const bar = element("span", "");
    bar.style.height = `${(100 * count) / Math.max(1, ...smis.buckets)}%`;
    bar.title = `${count} SMIs`;
    return bar;
  });
  const note = node.state === "elsewhere" ? node.owner : node.reason;
  const times = `mean ${micros(smis.total_ns / smis.count)}, budget ${micros(smis.budget_ns)}`;
  const over = `${smis.over_budget} of ${smis.count} over, ${node.measured_by}`;
  return [
    element("div", "", node.name, dim(node.group), dim(node.in_band ? "in-band" : "")),
    prose(badge(node.state, node.state.replace("_", " ")), dim(node.escalated ? "escalated" : ""), dim(note)),
    prose(node.kernel),
    node.heard_at_ms ? `${age(now - node.heard_at_ms)} ago` : "",
    prose(Object.entries(node.tally).map(([status, count]) => `${count} ${status}`).join(", ")),
    smis.count ? element("div", "", times, dim(over)) : "",
    smis.count ? element("div", "bars", ...bars) : "",
  ];
}

function mapCell(check, now) {
  if (!check) return "";
  const since = now - check.verified_at_ms;
  let cell = badge("none", check.status);
  if (check.status === "changed" || check.status === "error") {
    cell = badge(check.status, check.status);
  } else if (check.status === "unchanged" || check.status === "stale") {
    const kind = check.status === "stale" ? "stale" : check.every_ms ? "fresh" : "old";
    cell = badge(kind, check.verified_at_ms ? age(since) : check.status);
  }
  cell.title = check.reason;
  return cell;
}

function map(nodes, now) {
  const own = nodes.filter((node) => node.checks);
  const columns = own.map((node) => new Map(node.checks.map((check) => [check.subject, check])));
  const all = new Map(columns.flatMap((column) => [...column]));
  const rows = [...all.values()].map((check) => [
    prose(check.subject, element("span", "dim", ` ${extent(check)}`), dim(check.title)),
    ...columns.map((column) => mapCell(column.get(check.subject), now)),
  ]);
  return table(["Check", ...own.map((node) => node.name)], rows, "Nothing has been measured yet.");
}

async function refresh() {
  const query = new URLSearchParams({ checks: true, limit: SHOWN, filter: byId("filter").value });
  let status;
  try {
    status = await ask(`api/status?${query}`);
  } catch (error) {
    document.body.className = "lost";
    return say("problems", [`No current status: ${error.message}`]);
  }
  document.body.className = "";
  const { nodes, now_ms: now } = status;
  const problems = Object.entries(status.problems).map(([part, why]) => `${part}: ${why}`);
  say("problems", problems);
  byId("daemon").textContent = status.daemon;
  document.title = status.open_alerts ? `(${status.open_alerts}) rimmkit` : "rimmkit";
  const counts = {
    "open alerts": status.open_alerts + status.unrecorded_alerts,
    ...status.states,
    escalations: status.escalations.length,
  };
  const tile = ([name, count]) => element("div", "", element("b", "", `${count}`), name.replace("_", " "));
  show("summary", ...Object.entries(counts).map(tile));
  const head = ["Node", "State", "Kernel", "Heard", "Checks", "SMI times", ""];
  const more = nodes.length === SHOWN ? [dim(`The first ${SHOWN}, those in trouble first.`)] : [];
  show("nodes", table(head, nodes.map((node) => nodeRow(node, now)), "No nodes."), ...more);
  show("map", map(nodes, now));
  try {
    const { alerts } = await ask("api/alerts?limit=200");
    const columns = ["Id", "Severity", "Node", "Kind", "What", "Opened", ""];
    const none = status.unrecorded_alerts ? "Alerts wait for the Oracle: see the log." : "None.";
    show("alerts", table(columns, alerts.map(alertRow), none));
  } catch (error) {
    show("alerts", dim(`Unknown: ${error.message}`));
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.alert) return;
  try {
    await ask(`api/alerts/${target.dataset.alert}/acknowledge`, { actor: "status page" });
    say("refusal", []);
  } catch (error) {
    say("refusal", [`Not acknowledged: ${error.message}`]);
  }
  await refresh();
});
document.addEventListener("input", () => {
  sessionStorage.setItem("token", byId("token").value);
  refresh();
});
byId("token").value = sessionStorage.getItem("token") ?? "";

for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, 2000));
}
