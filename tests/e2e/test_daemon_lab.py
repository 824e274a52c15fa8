"""The daemon on real SMM, with two lab nodes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from fleet_harness import Fleet, bundle
from harness import rimm, rimmd
from lab_nodes import booted
from receivers import Webhook
from waiting import until
from workload import FORKS, LOADS, repeating

pytestmark = pytest.mark.lab

DRILL = ["cr0", "--clear", "bit(16)", "--cpu", "1"]


@contextmanager
def watching(tmp_path, first, second):
    """A daemon on two nodes that it has found clean, and its webhook."""
    with Fleet(tmp_path, first.kernel) as fleet:
        hook = fleet.own(Webhook())
        nodes = {
            "first": {"group": "all", "lab": first.folder},
            "second": {"group": "all", "lab": second.folder},
        }
        groups = {"all": {"bundles": list({bundle(first.kernel), bundle(second.kernel)})}}
        daemon = fleet.daemon(nodes=nodes, groups=groups, outputs={"webhook": hook.url})
        yield daemon.start().verified("first", "second"), hook
        assert daemon.stop() == 0


def test_a_drill_reaches_a_webhook_and_escalates_on_another_node(tmp_path, node, node_612):
    with watching(tmp_path, node, node_612) as (daemon, hook):
        assert daemon.node("second")["measured_by"] == "emulated"
        assert daemon.check("second", "table")["runs"] == 1
        rimm("drill", "register", node.folder, *DRILL)
        try:
            until(lambda: hook.events("detected") and daemon.check("second", "table")["runs"] > 2)
            assert {alert["node"] for alert in daemon.alerts(kind="changed")} == {"first"}
        finally:
            rimm("drill", "undo", node.folder)
        until(lambda: hook.events("changed") == ["opened", "resolved"])


def test_two_scans_of_one_node_at_once_do_not_disturb_each_other(node):
    def scan(_):
        return rimmd("scan", bundle(node.kernel), "--node", node.folder, status=None)

    # This takes the baselines, and uses up what other tests have left on the shared node.
    scan(0)
    with ThreadPoolExecutor() as pool:
        for done in pool.map(scan, range(3)):
            assert (done.status, set(done.statuses.values())) == (0, {"unchanged"}), done.output


@pytest.mark.full
def test_a_refresh_brings_a_node_back_clean_and_a_stopped_node_is_silent(tmp_path, kernel):
    with (
        booted(kernel) as first,
        booted(kernel) as second,
        watching(tmp_path, first, second) as (daemon, hook),
    ):
        # Writing a UEFI variable raises the firmware's own SMIs, which are no alert.
        before = daemon.node("first")["smis"]["others"]
        first.exec(
            "modprobe efivarfs; cd /sys/firmware/efi; mount -t efivarfs none efivars; "
            r"printf '\7\0\0\0x' > efivars/Drill-12345678-1234-1234-1234-123456789abc"
        )
        until(lambda: daemon.node("first")["smis"]["others"] > before)
        assert daemon.alerts(resolved=True) == []

        boot = daemon.node("first")["boot_id"]
        rimm("drill", "register", first.folder, *DRILL)
        until(lambda: daemon.alerts(kind="changed"))
        daemon.reload(groups={"all": {"refresh": {"on": ["changed"]}}})
        until(lambda: daemon.node("first")["boot_id"] != boot and not daemon.alerts(), within=600)
        assert daemon.check("first", "write_protect")["status"] == "unchanged"
        assert hook.events("reboot") == []
        first.assert_alive()

        rimm("lab", "down", second.folder)
        daemon.reload(alerts={"silence_after": "20s"})
        until(lambda: hook.events("silence") == ["opened"])
        assert [alert["node"] for alert in daemon.alerts()] == ["second"]


@pytest.mark.full
def test_a_busy_kernel_is_neither_stale_nor_an_alert_for_its_transients(tmp_path, kernel):
    packs = ["linux-core", "linux-hidden", "linux-hooks", "linux-settings"]
    with booted(kernel) as node, Fleet(tmp_path, kernel) as fleet:
        group = {"bundles": None, "packs": packs, "kernels": [{"image": kernel}]}
        nodes = {"a": {"group": "all", "lab": node.folder}}
        daemon = fleet.daemon(nodes=nodes, groups={"all": group}, alerts=None, budget=None).start()

        def measured(times, pack=""):
            checks = [x for x in daemon.node("a").get("checks", []) if x["status"] != "skipped"]
            runs = [check["runs"] for check in checks if check["subject"].startswith(pack)]
            return min(runs, default=0) >= times

        with repeating(node, forks=FORKS, loads=LOADS):
            until(lambda: measured(1), within=900, every=1)
            assert daemon.alerts(resolved=True) == []
            # The walks race the most. These come as fast as they can, to fill the window.
            hurry = {"linux-hidden.*": {"every": "1s"}}
            daemon.reload(
                overrides=hurry, alerts={"stale_after_periods": 1000, "error_after": "1h"}
            )
            until(lambda: measured(40, "linux-hidden."), within=1800, every=1)
        checks = daemon.node("a")["checks"]
        print({x["subject"]: (x["transients"], x["runs"]) for x in checks if x["transients"]})
        assert daemon.alerts(resolved=True) == []
