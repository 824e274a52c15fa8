"""The drills of `linux-bpf` and `linux-credentials`, each in the scene that it asks for."""

import pytest

from harness import rimm
from rimm_compiler.fetch.sources import fetch_kernel

pytestmark = [pytest.mark.lab, pytest.mark.full]


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("version", "flags"), [("6.1-cloud", ["--live"]), ("5.10-cloud", []), ("newest-cloud", [])]
)
def test_every_drill_is_found(version, flags):
    packs, kernel = ("linux-bpf", "linux-credentials"), fetch_kernel(version)
    report = rimm("test", *packs, "--kernel", kernel, "--allow-run", *flags, "--json").json
    others = [test["name"] for test in report["tests"] if test["status"] != "passed"]
    lacks_tcx = version != "newest-cloud"
    assert others == ["an unlisted program in a tcx hook is seen"] * lacks_tcx
    assert (len(report["tests"]) > 50, report["uncovered"]) == (True, [])
