"""The daemon's status page, in headless Chromium at the width of a phone and of a desktop."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from types import SimpleNamespace

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

from browser import SCREENS, chromium, fits, keep_screenshots
from fleet_harness import ALIGNMENT, PACK, WRITE_PROTECT, Fleet
from harness import rimm
from hcm_process import serving
from postgres_server import Postgres
from rimm_compiler.loading import load_target
from status_page import StatusPage, card, row
from waiting import frozen, until

pytestmark = pytest.mark.lab

HOSTILE = "<img src=x onerror=document.title=1></td><script>document.title=1</script> & '; --"
LONG_NAME = "db" + "0123456789" * 6
CALLS = """
check calls {
  title "The system calls are unchanged"
  description \"""
    Each entry leads to a <b>system call</b>.
    A changed one may be a hook.
  \"""
  false_positives ["A live patch."]
  severity low
  every 200ms
  granule 16
  measure memory(@sys_call_table + 2048, length: 1024)
}
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture(scope="module")
def incident(tmp_path_factory, kernel, snapshot):
    """A fleet with alerts, which the tests only look at. The worst alert is the oldest."""
    with Fleet(tmp_path_factory.mktemp("incident"), kernel, snapshot) as fleet:
        web, _, database = (fleet.node(name) for name in ("Web-01", "web-02", LONG_NAME))
        fleet.nodes["web-03"] = {"group": "all", "lab": "absent"}
        groups = fleet.group((PACK / "watch.rimm").read_text() + CALLS)
        patient = {"silence_after": "1h", "error_after": "1h"}
        daemon = fleet.daemon(groups=groups, alerts=patient).start()
        for name in ("Web-01", "web-02", LONG_NAME):
            until(lambda name=name: daemon.check(name, "calls").get("status") == "unchanged")

        scan = rimm("scan", *groups["all"]["bundles"], "--snapshot", snapshot, "--json")
        address = load_target(kernel).symbols.address
        root = int(scan.json["node"]["page_table_root"], 16)
        table = root - address("init_top_pgt") + address("sys_call_table")

        def raised(**wanted):
            return until(lambda: daemon.alerts(**wanted))[0]

        def change_calls(name, node, count):
            with node.lock:
                for entry in range(count):
                    node.inspector.write(table + 2048 + 16 * entry, bytes(8))
            wanted = {"node": name, "subject": "own.calls"}
            until(lambda: raised(**wanted)["detail"]["finding_count"] == count)
            return raised(**wanted)

        web.flip_cr0(WRITE_PROTECT)
        yield SimpleNamespace(
            daemon=daemon,
            register=raised(kind="changed"),
            trigger=raised(kind="detected"),
            five=change_calls(LONG_NAME, database, 5),
            many=change_calls("Web-01", web, 25),
        )


@pytest.mark.parametrize("screen", SCREENS)
def test_an_alert_says_what_was_found_and_what_to_do(browser, incident, screen):
    page = StatusPage(browser, incident.daemon, screen).sign_in()
    keep_screenshots(browser, f"incident-{screen}")
    assert page.text(".verdict") == "4 open alerts, the worst critical"
    assert page.texts("#alerts .origin .badge") == ["critical", "high", "low", "low"]
    assert page.is_in_sight(f"{card(incident.register)} button")
    assert page.texts(f"{card(incident.register)} dd") == ["CPU 1", "0x10000", "0x0"]
    assert page.texts(f"{card(incident.register)} dt") == ["Where", "Expected", "Found"]
    assert "treat it as compromised" in page.text(card(incident.register))
    assert "Why: write_protect changed" in page.text(card(incident.trigger))

    five = card(incident.five)
    assert "<b>system call</b>. A changed one may be a hook." in page.text(five)
    assert page.text(five).count("Where") == 3
    assert page.text(f"{five} .evidence summary") == "2 more"
    page.find(f"{five} .evidence summary").click()
    assert page.text(five).count("Where") == 5
    assert "keeps 20 of its 25 findings" in page.text(card(incident.many))
    page.find(f"{five} .advice summary").click()
    assert "Harmless causes: A live patch." in page.text(five)

    assert HOSTILE in page.text("#alerts") and HOSTILE in page.text("#map")
    assert page.texts("main :is(img, script), .description b") == []
    assert browser.title == "(4) critical · rimmkit"

    assert page.text(f"{row('Web-01')} .badge") == "critical · 3 alerts"
    assert page.tones(f"{row('web-02')} .badge") == ["good"]
    assert page.each("#nodes tbody tr", "it.dataset.key") == [
        "Web-01",
        LONG_NAME,
        "web-03",
        "web-02",
    ]
    assert "no node is running" in page.text(row("web-03"))
    assert "hosted" in page.text(row("web-02")) and "2 CPUs" in page.text("#map")
    assert page.tones("#map [data-key='own.write_protect'] .badge") == ["good", "bad", "good"]

    assert fits(browser, screen)
    assert min(page.each("#alerts h3", "it.offsetWidth")) > 0.8 * SCREENS[screen][0]


def test_the_command_of_a_next_step_works_as_pasted(incident):
    _, show, accept = incident.five["next_steps"]
    assert "own.calls on " + LONG_NAME in rimm(*shlex.split(show["command"])[1:]).stdout
    assert accept["command"] == show["command"].replace("baseline show", "baseline accept")


def test_the_command_line_shows_the_same_evidence(incident):
    listed = incident.daemon.rimm("alerts", status=1).stdout
    assert "and 2 more; --json lists 5 of the 5 findings" in listed
    assert "and 22 more; --json lists 20 of the 25 findings" in listed
    assert "expected 0x10000; found 0x0" in listed and "write_protect changed" in listed
    assert "3 more are open" in incident.daemon.rimm("alerts", "--limit", 1, status=1).stderr
    assert re.search(r"Web-01 .* 3 \(critical\)", incident.daemon.rimm("status", status=1).stdout)


def test_a_refresh_keeps_the_focus_the_scroll_and_what_was_unfolded(browser, incident):
    page = StatusPage(browser, incident.daemon, "phone").sign_in()
    more = f"{card(incident.five)} .evidence summary"
    for _ in page.texts("main :is(a, button, summary)"):
        if not page.has_focus(more):
            page.press(Keys.TAB)
    page.press(Keys.ENTER)
    page.run("document.querySelector('#map').scrollLeft = 60")
    page.run("getSelection().selectAllChildren(document.querySelector('#alerts dd'))")
    page.refreshed()
    assert page.has_focus(more) and page.is_in_sight(more)
    assert page.text(card(incident.five)).count("Where") == 5
    assert page.each("#map", "it.scrollLeft") == [60]
    assert page.run("return getSelection().toString()") == "CPU 1"


def in_module(browser, incident, body, *arguments):
    """Runs JavaScript beside the page's modules, with an element `#bench` of its own."""
    StatusPage(browser, incident.daemon, "desktop")
    return browser.execute_script(
        f"""const {{ show, element }} = await import("./dom.js");
        const {{ evidence }} = await import("./findings.js");
        const bench = element("div", {{ id: "bench", tabindex: -1 }});
        document.body.append(bench);
        {body}""",
        *arguments,
    )


def test_all_that_a_kernel_can_name_stays_text_in_its_own_order(browser, incident):
    label = f"{HOSTILE}\u202e\n"
    finding = dict.fromkeys(("message", "address", "label", "owner", "expected", "found"), label)
    detail = {"findings": [finding | {"symbols": [label], "cpu": 0}], "subjects": [label]}
    script = 'show("bench", ...evidence(arguments[0])); return [bench.innerText, bench.innerHTML]'
    text, markup = in_module(browser, incident, script, detail)
    assert text.count(HOSTILE + r"\u{202e}\u{a}") == 8 and "CPU 0" in text
    assert "<img" not in markup and "<script" not in markup


def test_the_focus_stays_with_its_item_in_every_new_order_and_outlasts_it(browser, incident):
    script = """
        const draw = (keys) =>
            show("bench", ...[...keys].map((key) => element("button", { "data-key": key }, key)));
        draw("abcd");
        bench.children[1].focus();
        return arguments[0].map((keys) => {
            draw(keys);
            const focused = document.activeElement;
            return [bench.textContent, focused.dataset.key ?? focused.id];
        });"""
    orders = ["".join(keys) for keys in permutations("abcd")] + ["xb", "bya"]
    seen = in_module(browser, incident, script, [*orders, "ay"])
    assert seen == [*([keys, "b"] for keys in orders), ["ay", "bench"]]


def test_the_filter_minds_no_case_and_narrows_the_alerts_too(browser, incident):
    page = StatusPage(browser, incident.daemon, "desktop").sign_in()

    def narrows(words, alerts, nodes):
        page.paste("#filter", words)
        wanted = sorted(str(alert["id"]) for alert in alerts)
        until(lambda: sorted(page.each("#alerts article", "it.dataset.key")) == wanted)
        until(lambda: page.each("#nodes tbody tr", "it.dataset.key") == nodes)
        assert f"The filter shows {len(alerts)} of 4 open alerts" in page.text("#alerts")

    narrows("WEB-02 ", [], ["web-02"])
    narrows("Protection web-01", [incident.trigger], [])
    narrows("LOW sys_call_table", [incident.five, incident.many], [])
    narrows(f"all {LONG_NAME[:24].upper()}", [incident.five], [LONG_NAME])
    assert page.text(".verdict").endswith("the worst critical")


def test_a_limit_never_cuts_off_the_worst(incident):
    ask = incident.daemon.ask
    assert ask("/api/alerts?urgent_first=true&limit=1")["alerts"][0]["severity"] == "critical"
    assert ask("/api/alerts?filter=CRITICAL&limit=1")["alerts"][0]["severity"] == "critical"
    status = ask("/api/status?limit=1")
    assert (status["nodes"][0]["name"], status["more_nodes"]) == ("Web-01", 3)


def test_a_token_is_taken_as_people_paste_it(browser, incident):
    page, token = StatusPage(browser, incident.daemon, "phone"), incident.daemon.token
    page.shows("#problems", "rimmd.state/token")
    assert page.texts("main table") == []
    for pasted in (f"\u201c{token}\u201d", f"\ufeff \u2018{token}\u2019\u00a0"):
        page.paste("#token", pasted)
        until(lambda: page.texts("#alerts article") and not page.text("#problems"))
        page.paste("#token", "")
        until(lambda: "needs the daemon's token" in page.text("#problems"))
        assert page.texts("#alerts article") == []
    page.paste("#token", f"{token[:9]}\u2014{token[9:]}")
    page.shows("#problems", "special character in it (U+2014)")
    page.sign_in()
    browser.refresh()
    until(lambda: page.texts("#alerts article"))


@pytest.mark.parametrize("screen", ["phone", pytest.param("desktop", marks=pytest.mark.full)])
def test_an_alert_is_acknowledged_once_and_a_refusal_is_in_sight(browser, fleet, screen):
    node = fleet.node("a")
    daemon = fleet.daemon(alerts={"resolve_after": "1h"}).start().verified("a")
    node.flip_cr0(WRITE_PROTECT)
    node.flip_cr0(ALIGNMENT)
    until(lambda: len(daemon.alerts()) == 3)
    (worst,), (least,) = daemon.alerts(severity="critical"), daemon.alerts(severity="medium")
    page = StatusPage(browser, daemon, screen).sign_in()

    page.paste("#token", "wrong")
    page.shows("#problems", "does not accept this token")
    page.find(f"{card(least)} button").send_keys(Keys.ENTER)
    page.shows(f"{card(least)} .refusal", "rimmd.state/token")
    assert page.is_in_sight(".refusal")
    keep_screenshots(browser, f"refusal-{screen}")
    page.find(".refusal button").send_keys(Keys.ENTER)
    assert page.has_focus("#token") and page.is_in_sight("#token")
    page.sign_in()
    until(lambda: not page.text("#problems, .refusal").strip())

    ActionChains(browser).double_click(page.find(f"{card(worst)} button")).perform()
    page.shows(card(worst), "acknowledged by status page")
    assert page.has_focus(f"{card(worst)} button")
    assert page.each("#alerts article", "it.dataset.key")[0] == str(worst["id"])
    with ThreadPoolExecutor() as pool:
        answers = list(
            pool.map(daemon.ask, [f"/api/alerts/{least['id']}/acknowledge"] * 4, [{}] * 4)
        )
    assert {answer["acknowledged_by"] for answer in answers} == {"API"}
    logged = [entry["subject"] for entry in daemon.audit("alert acknowledged")]
    assert logged == [f"alert {worst['id']}", f"alert {least['id']}"]

    node.flip_cr0(WRITE_PROTECT)
    page.shows(card(worst), "The cause has ended")
    assert "The cause has ended" not in page.text(card(least))


def test_a_page_whose_daemon_has_stopped_says_so_and_ages(browser, fleet):
    fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    page = StatusPage(browser, daemon, "phone").sign_in()
    until(lambda: page.tones(".verdict") == ["good"])
    green = page.each("#nodes .badge", "getComputedStyle(it).backgroundColor")
    daemon.stop()
    page.shows("#problems", "The daemon cannot be reached. Check that rimmd is running")
    assert browser.title.startswith("No current status")
    assert page.text("#nodes .badge") == "was watching"
    assert page.each("#nodes .badge", "getComputedStyle(it).backgroundColor") != green
    until(lambda: int(page.text("[data-label=Heard]").split()[0]) >= 3)
    page.run("scrollTo(0, document.body.scrollHeight)")
    assert page.is_in_sight("#stale p") and "No current status" in page.text("#stale")
    keep_screenshots(browser, "stopped")

    daemon.configure(api={"listen": daemon.url.removeprefix("http://")})
    daemon.start()
    until(lambda: page.text("#nodes .badge") == "watching" and not page.text("#stale"))


@pytest.mark.full
def test_a_daemon_that_hangs_is_not_taken_for_a_healthy_one(browser, fleet):
    fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    page = StatusPage(browser, daemon, "desktop").sign_in()
    with frozen(daemon.process.pid):
        page.shows("#problems", "The daemon gave no answer")
        assert page.text(".verdict").startswith("Last known")
    until(lambda: not page.text("#stale"))


@pytest.mark.full
def test_a_node_over_mutual_tls_falls_silent_and_comes_back(browser, fleet, tmp_path):
    node, operator, server = fleet.node("remote"), tmp_path / "operator", tmp_path / "server"
    rimm("hcm", "certify", server, "--host", "127.0.0.1", "--credentials", operator)

    def hcm(address):
        place = ["--node", node.folder, "--listen", address]
        return serving("serve", "--credentials", server, *place, "--json")

    with hcm("127.0.0.1:0") as served:
        fleet.nodes["remote"] = {"group": "all", "hcm": served["address"]}
        daemon = fleet.daemon(credentials=operator).start().verified("remote")
        page = StatusPage(browser, daemon, "phone").sign_in()
        until(lambda: page.tones("#nodes .badge") == ["good"])
        node.flip_cr0(WRITE_PROTECT)
        page.shows("#nodes .badge", "critical · 2 alerts")
        node.flip_cr0(WRITE_PROTECT)
        until(lambda: not daemon.alerts())

    # A silence must end with the next Result, however long other alerts take to resolve.
    daemon.reload(alerts={"silence_after": "2s", "resolve_after": "1h"})
    page.shows("#alerts", "Check that it has power")
    page.shows("#nodes .badge", "high")
    with hcm(served["address"]):
        until(lambda: "no Result" not in page.text("main") and "watching" in page.text("#nodes"))
        assert daemon.alerts(resolved=True, kind="silence")[-1]["resolved_at_ms"]


@pytest.mark.full
def test_two_daemons_on_one_postgresql_show_the_same_alerts(browser, fleet):
    database, nodes = fleet.own(Postgres()), {name: fleet.node(name) for name in "abcd"}
    shared = {"oracle": database.url, "fleet": {"lease": "2s"}}
    one = fleet.daemon("one", **shared).start().verified(*nodes).stored(*nodes)
    two = fleet.daemon("two", **shared).start()

    def watched_by(daemon):
        return [node["name"] for node in daemon.status()["nodes"] if node["state"] == "watching"]

    until(lambda: watched_by(two) and len(watched_by(one) + watched_by(two)) == len(nodes))
    there = watched_by(one)[0]
    page = StatusPage(browser, two, "desktop").sign_in()
    page.shows(row(there), "Its Checks are on the page of one/")
    nodes[there].flip_cr0(WRITE_PROTECT)
    page.shows(f"{row(there)} .badge", "critical · 2 alerts")
    (alert,) = one.alerts(kind="changed")
    page.shows(card(alert), "0x10000")

    page.find(f"{card(alert)} button").click()
    until(lambda: one.alerts(acknowledged_by="status page"))
    assert one.ask(f"/api/alerts/{alert['id']}/acknowledge", {})["acknowledged_by"] == "status page"
    assert len(one.audit("alert acknowledged")) == 1

    one.stop()
    until(lambda: "elsewhere" not in page.text("main") and len(watched_by(two)) == len(nodes))
    other = min(nodes.keys() - {there})
    two.verified(other)

    # What is found while the database is away is on the page all the same.
    with database.stopped():
        nodes[other].flip_cr0(WRITE_PROTECT)
        page.shows(f"{row(other)} .badge", "critical · 2 alerts")
        page.shows("#alerts", "not stored yet")
        page.shows("#alerts", "This list is")
        page.shows("#problems", "Problem with ")
        keep_screenshots(browser, "no-oracle")
    until(lambda: len(page.texts("#alerts button")) == 4 and not page.text("#problems"))
    assert "not stored yet" not in page.text("#alerts")
