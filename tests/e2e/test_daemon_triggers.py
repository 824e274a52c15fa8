"""A trigger's alert, when the site switches off one of the trigger's Checks."""

import pytest

from fleet_harness import ALIGNMENT, WRITE_PROTECT
from waiting import until


@pytest.mark.parametrize(
    ("off", "its_bit", "other_bit"),
    [("write_protect", WRITE_PROTECT, ALIGNMENT), ("alignment", ALIGNMENT, WRITE_PROTECT)],
    ids=["the first", "the second"],
)
def test_with_one_side_off_the_alert_follows_the_other(fleet, off, its_bit, other_bit):
    node = fleet.node("a")
    daemon = fleet.daemon().start().verified("a")
    node.flip_cr0(its_bit)
    until(lambda: daemon.alerts(kind="detected"))
    daemon.reload(overrides={f"watch.{off}": {"disable": True}})
    until(lambda: not daemon.alerts(kind="detected"))
    assert [alert["subject"] for alert in daemon.alerts()] == [f"watch.{off}"]
    assert daemon.node("a")["triggers"][0]["status"] == "error"

    node.flip_cr0(other_bit)
    until(lambda: daemon.alerts(kind="detected"))
    node.flip_cr0(other_bit)
    until(lambda: not daemon.alerts(kind="detected"))
