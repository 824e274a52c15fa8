"""The demo's drills: clean, then each one detected where it was made, then clean again."""

import runpy
from contextlib import contextmanager

import pytest

from harness import ROOT, rimm
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_edk2, fetch_kernel

pytestmark = pytest.mark.lab

DEMO = runpy.run_path(ROOT / "examples/demo/demo.py")


@contextmanager
def both_cpus_in_user_mode(node):
    loop = "taskset {} sh -c 'while :; do :; done' >/dev/null 2>&1 & echo $!"
    pids = [node.exec(loop.format(mask)).strip() for mask in (1, 2)]
    try:
        yield
    finally:
        node.exec(f"kill {' '.join(pids)}")


def assert_drills_are_found(node, tmp_path, *options):
    def findings(scan):
        return [finding for check in scan.checks for finding in check.findings]

    scans = DEMO["run_drills"](node.folder, node.kernel, tmp_path, *options)
    code, slot, gate, smep = map(findings, scans)
    assert [len(code), len(slot), len(smep)] == [1, 1, 1]
    assert "__x64_sys_acct" in code[0].symbols
    assert "sys_call_table" in slot[0].symbols
    assert gate
    assert smep[0].cpu == 1


def test_linux_6_1_with_four_levels(node, tmp_path):
    assert "la57" not in node.exec("grep -m1 ^flags /proc/cpuinfo")
    assert_drills_are_found(node, tmp_path, *DEMO["LONG_BINS"])


def test_linux_6_12_with_five_levels_and_pti_under_load(node_612, tmp_path):
    assert {"la57", "pti"} <= set(node_612.exec("grep -m1 ^flags /proc/cpuinfo").split())
    with both_cpus_in_user_mode(node_612):
        assert_drills_are_found(node_612, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "cpu"),
    [
        ("6.1-cloud", "max"),
        ("6.12-cloud", "max,la57=off"),
        ("6.1-generic", "max,la57=off"),
        ("6.12-generic", "max"),
    ],
)
def test_the_other_kernels_and_paging_modes_with_pti_under_load(name, cpu, tmp_path):
    with (
        booted(fetch_kernel(name), "--cpu", cpu, "--append", "pti=on") as node,
        both_cpus_in_user_mode(node),
    ):
        assert_drills_are_found(node, tmp_path)


@pytest.mark.full
@pytest.mark.timeout(3600)
def test_edk2_2025_02(kernel, tmp_path):
    image, edk2 = tmp_path / "firmware.fd", fetch_edk2("trixie")
    assert (edk2 / "debian/changelog").read_text().startswith("edk2 (2025.02")
    rimm("firmware", "build", "--edk2", edk2, "-o", image, timeout=3000)
    with booted(kernel, "--firmware", image) as node:
        assert_drills_are_found(node, tmp_path)
        evidence = tmp_path / "evidence.json"
        node.scan(ROOT / "examples/demo/demo.rimm", "--sign-bins", "--evidence", evidence)
        rimm("verify", evidence)
