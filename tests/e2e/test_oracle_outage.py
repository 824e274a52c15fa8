"""While the Oracle is away a daemon goes on measuring, and a scan says what it could not store."""

import pytest

from fleet_faults import write_lock
from fleet_harness import ALIGNMENT, bundle
from harness import rimmd
from postgres_server import Postgres
from waiting import PATIENCE_S, until

pytestmark = pytest.mark.lab


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_baseline_judges_through_an_outage_and_a_reboot(fleet, database):
    node, server = fleet.node("a"), fleet.own(Postgres()) if database == "postgres" else None
    daemon = fleet.daemon(oracle=server and server.url).start().verified("a")

    def stored():
        return daemon.rimmd("baseline", "show", "alignment").get("baselines", [{}])[0]

    def becomes(status):
        until(lambda: daemon.check("a", "alignment").get("status") == status)

    until(stored)
    with server.stopped() if server else write_lock(daemon.state):
        node.flip_cr0(ALIGNMENT)
        becomes("changed")
        node.reboot()
        becomes("unchanged")
        node.flip_cr0(ALIGNMENT)
        becomes("changed")
    until(lambda: stored().get("observed"))
    daemon.rimmd("baseline", "accept", "alignment", "--node", "a", status=0)
    becomes("unchanged")


def test_a_scan_says_which_baselines_it_could_not_store(fleet):
    node = fleet.node("a")
    scan = ["scan", bundle(fleet.kernel), "--node", node.folder]
    rimmd("baseline", "init", "--node", node.folder)
    with write_lock(node.folder):
        done = rimmd(*scan, status=2)
    assert (done.statuses["write_protect"], done.statuses["alignment"]) == ("unchanged", "error")
    assert "holds a lock" in done.checks["alignment"]["reason"]
    assert [rimmd(*scan).statuses["alignment"] for _ in "12"] == ["baselined", "unchanged"]


def test_a_daemon_does_not_start_afresh_in_a_mistyped_oracle(fleet):
    fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    assert daemon.stop() == 0
    daemon.configure(oracle="orcale.sqlite")
    daemon.launch()
    assert daemon.process.wait(PATIENCE_S) == 2
    assert "rimm baseline init" in daemon.log.read_text()
    daemon.rimmd("baseline", "init", status=0)
    daemon.start().verified("a")
