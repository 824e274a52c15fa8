"""Which packages a kernel's name leads to, among suites that are made up here."""

import pytest

from rimm_compiler.fetch import kernels, sources
from rimm_dsl.errors import ErrorKind, RimmError

SUITES = {
    "": """linux-image-amd64 linux-image-6.1.0-9-amd64 linux-image-6.1.0-40-amd64-unsigned
        linux-image-6.1.0-40-amd64 linux-image-6.1.0-40-amd64-dbg linux-image-6.1.0-40-rt-amd64
        linux-image-6.12-amd64 linux-image-6.12.9+deb12-amd64 linux-image-6.12.95+deb12-amd64""",
    "stable-backports": """linux-image-6.18.5+deb13-amd64 linux-image-7.0.4+deb13-amd64
        linux-binary-7.0.4+deb13-amd64 linux-image-7.2.6+deb13-amd64 linux-binary-7.2.6+deb13-amd64
        linux-binary-unsigned-7.2.6+deb13-amd64 linux-modules-7.2.6+deb13-amd64
        linux-binary-7.2.9+deb13-amd64""",
    "old-security": "linux-image-5.10.0-46-amd64",
    "oldoldstable": "linux-image-5.10.0-32-amd64",
    "unstable": "",
    "experimental": """linux-binary-7.3-amd64 linux-modules-7.3-amd64
        linux-binary-7.4-rc2-amd64 linux-modules-7.4-rc2-amd64""",
}
GONE = ("linux-image-5.10.0-46-amd64", "linux-image-6.18.5+deb13-amd64")


@pytest.fixture(autouse=True)
def asked(monkeypatch):
    suites = []

    class Apt:
        def __init__(self, cure, suite):
            suites.append(suite)
            if suite not in SUITES:
                raise RimmError("no such suite", cure, ErrorKind.UNREACHABLE)
            self.names = lambda prefix: SUITES[suite].split()
            self.codename = lambda: "old"

        def unpack(self, package, folder, keep_as):
            if package in GONE:
                raise RimmError("404", "", ErrorKind.UNREACHABLE)
            for name in ("boot", "lib/modules/release"):
                (folder / "root" / name).mkdir(parents=True)
            (folder / "root/boot/vmlinuz-release").write_text(package)
            return folder / "root"

    monkeypatch.setattr(kernels, "Apt", Apt)
    monkeypatch.setattr(sources, "Apt", Apt)
    return suites


@pytest.mark.parametrize(
    ("name", "packages"),
    [
        ("6.1-generic", "linux-image-6.1.0-40-amd64-unsigned"),
        ("6.1.0-9-generic", "linux-image-6.1.0-9-amd64"),
        ("6.1-rt", "linux-image-6.1.0-40-rt-amd64"),
        ("6.12-generic", "linux-image-6.12.95+deb12-amd64"),
        ("6.12.9-generic", "linux-image-6.12.9+deb12-amd64"),
        ("5.10-generic", "linux-image-5.10.0-46-amd64"),
        ("7.2-generic", "linux-binary-unsigned-7.2.6+deb13-amd64 linux-modules-7.2.6+deb13-amd64"),
        ("7.0-generic", "linux-binary-7.0.4+deb13-amd64"),
        ("7.4-generic", "linux-binary-7.4-rc2-amd64 linux-modules-7.4-rc2-amd64"),
    ],
)
def test_a_name_leads_to_the_latest_whole_release(name, packages):
    found = next(kernels.candidates(*kernels.split_name(name)))
    assert found.packages == tuple(packages.split())
    assert found.has_modules == (name != "7.0-generic")


def test_a_kernel_of_the_machines_own_suite_costs_no_other_list(asked):
    next(kernels.candidates("6.12", "generic"))
    assert asked == [""]


def test_a_package_that_is_listed_and_gone_gives_way_to_another_release(write):
    assert sources.fetch_kernel("5.10-generic").read_text() == "linux-image-5.10.0-32-amd64"
    with pytest.raises(RimmError, match="404"):
        sources.fetch_kernel("6.18-generic")


def test_the_newest_series_is_released_and_whole():
    assert kernels.newest_series("generic") == "7.3"


def test_a_series_that_is_not_there_lists_those_that_are():
    with pytest.raises(RimmError, match=r"They have 5.10, 6.1, 6.12, 6.18, 7.0, 7.2") as caught:
        next(kernels.candidates("6.5", "generic"))
    assert caught.value.kind == ErrorKind.NOT_FOUND
    with pytest.raises(RimmError, match="does not name a kernel"):
        kernels.split_name("../6.1-cloud")
