"""A daemon on a host whose CPUs may never be seen outside their guests."""

from contextlib import closing

import pytest

from fleet_harness import WRITE_PROTECT
from large_machine import LargeMachine
from waiting import until

pytestmark = pytest.mark.lab

PACK = """
check write_protect {
  every 100ms
  measure register(cr0, mask: bit(16))
  expect bit(16)
}

trigger unprotected {
  every 100ms
  detect write_protect
}
"""


def test_a_cpu_in_a_guest_is_no_alarm_no_verification_and_ends_no_alert(fleet, tmp_path):
    def check():
        return next(iter(daemon.node("a").get("checks", [])), {})

    def kinds():
        return sorted(alert["kind"] for alert in daemon.alerts())

    def measured_again(times):
        runs = check()["runs"]
        until(lambda: check()["runs"] > runs + times)

    with closing(LargeMachine(fleet.snapshot, tmp_path / "host", fleet.kernel, cpus=3)) as host:
        host.write(host.at("preempt_notifier_key"), 1, width=4)
        fleet.snapshot = host.finish().path
        node = fleet.node("a")
        node.set_in_guest(2, True)
        daemon = fleet.daemon(groups=fleet.group(PACK)).start()
        until(lambda: "CPU 2 is running a guest" in check().get("reason", ""))
        assert (check()["status"], check()["verified_at_ms"], kinds()) == ("skipped", None, [])

        node.flip_cr0(WRITE_PROTECT, cpu=1)
        until(lambda: kinds() == ["changed", "detected"])
        node.set_in_guest(1, True)
        until(lambda: check()["status"] == "skipped")
        measured_again(10)
        assert kinds() == ["changed", "detected"]

        node.flip_cr0(WRITE_PROTECT, cpu=1)
        node.set_in_guest(1, False)
        until(lambda: kinds() == [])
        assert check()["status"] == "skipped"
        node.set_in_guest(2, False)
        until(lambda: check()["status"] == "unchanged")
