"""Plugins from outside the checkout, and the built-in ones, against real firmware."""

import shutil

import pytest

from guest_programs import allow_busybox
from harness import ROOT, SUPPORT, rimm
from ima_story import ima_story
from lab_nodes import booted

pytestmark = pytest.mark.lab

DRILLS = sorted(ROOT.glob("inspector-plugins/*/pack/*.rimm"))
BASIC = {"memory", "physical", "register", "msr", "translate", "value", "mapping", "table"}
NOT_ALLOWED = "the file is not on the allow-list"
SOURCES = ("compiler", "dsl", "inspector-core", "inspector-plugins", "examples/plugins")


def source_times():
    files = (path for name in SOURCES for path in (ROOT / name).rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    shutil.copytree(ROOT / "examples/plugins/detour", folder / "detour")
    shutil.copytree(SUPPORT / "unruly", folder / "unruly")
    shutil.copytree(ROOT / "examples/plugins/golden", folder / "golden")
    rimm("plugin", "new", folder / "appraise", "--namespace", "acme", "--copy", "ima")
    return folder


@pytest.fixture(scope="module")
def extended(outside, kernel):
    """A node whose firmware has these plugins, and the source files that building it changed."""
    before = source_times()
    names = ("detour", "unruly", "golden", "appraise")
    plugins = [word for name in names for word in ("--plugin", outside / name)]
    rimm("firmware", "build", *plugins, "-o", outside / "firmware.fd")
    changed = source_times().items() ^ before.items()
    with booted(kernel, "--firmware", outside / "firmware.fd") as running:
        yield running, changed


def test_the_example_detects_a_drill_from_smm(extended, outside):
    node, _ = extended
    arguments = (outside / "detour/pack", "--plugin", outside / "detour")
    assert node.scan(*arguments).statuses == {"vhangup_entry": "unchanged"}
    jump = ("--value", "0x40000000E9", "--width", 5)
    rimm("drill", "memory", node.folder, "@__x64_sys_vhangup", *jump)
    (finding,) = node.scan(*arguments, status=1).checks["vhangup_entry"]["findings"]
    assert "sys_vhangup" in finding["symbols"][0]
    assert "jump out of the allowed code" in finding["message"]
    rimm("drill", "undo", node.folder)
    assert node.scan(*arguments).statuses == {"vhangup_entry": "unchanged"}
    node.assert_alive()


def test_building_it_in_changes_no_source_file(extended):
    _, changed = extended
    assert not changed


def test_the_core_stops_an_unruly_plugin_by_name(extended, outside):
    node, _ = extended
    reasons = {
        "spin": "step",
        "ignore_deadline": "step",
        "stall": "progress",
        "smram": "SMRAM",
        "overfill": "overfilled",
        "undeclared": "reveal",
        "idle": "before it had examined",
    }
    pack = outside / "unruly.rimm"
    pack.write_text("".join(f"check {x} {{ measure unruly({x}) }}\n" for x in [*reasons, "none"]))
    checks = node.scan(pack, "--plugin", outside / "unruly", status=2).checks
    for mistake, words in reasons.items():
        assert checks[mistake]["status"] == "error"
        assert words in checks[mistake]["reason"]
    assert checks["none"]["status"] == "baselined"
    node.assert_alive()


def test_ima_is_appraised_and_so_by_a_copy_of_its_plugin(extended, outside, tmp_path):
    """Here, as it spoils a node for other tests, and this one is not shared."""
    node, _ = extended
    ima_story(node, tmp_path)

    pack = shutil.copytree(ROOT / "examples/packs/linux-files", tmp_path / "pack") / "ima.rimm"
    pack.write_text(pack.read_text().replace("measure ima(", "measure acme.appraise("))
    copy = (pack, "--plugin", outside / "appraise")
    (finding,) = node.scan(*copy, *allow_busybox(tmp_path), status=1).checks["ima_appraisal"][
        "findings"
    ]
    assert (finding["label"], finding["message"]) == ("/tmp/idler", NOT_ALLOWED)
    (tmp_path / "sums").write_text(node.exec("sha256sum /tmp/idler"))
    allowed = allow_busybox(tmp_path, "--sha256sum", tmp_path / "sums")
    report = rimm("test", *copy, *allowed, "--kernel", node.kernel, "--node", node.folder, "--json")
    assert {test["status"] for test in report.json["tests"]} == {"passed"}


def test_memory_is_compared_with_a_file_from_smm(extended, outside):
    node, _ = extended
    golden = (outside / "golden/pack/golden.rimm", "--plugin", outside / "golden")
    report = rimm("test", *golden, "--kernel", node.kernel, "--node", node.folder, "--json")
    assert [test["status"] for test in report.json["tests"]] == ["passed"] * 3
    node.assert_alive()


def test_firmware_without_the_plugin_names_the_command_that_mends_it(node, outside):
    done = node.scan(outside / "detour/pack", "--plugin", outside / "detour", status=2)
    assert "example/detour" in done.output
    assert "rimm firmware build --plugin" in done.output


def assert_drills_pass(*place):
    report = rimm("test", *DRILLS, *place, "--json").json
    assert {test["pack"] for test in report["tests"]} >= BASIC
    assert [test for test in report["tests"] if test["status"] != "passed"] == []


def test_built_in_primitives_detect_their_drills_hosted(kernel, snapshot):
    assert_drills_pass("--kernel", kernel, "--snapshot", snapshot)


def test_built_in_primitives_detect_their_drills_from_smm(node):
    assert_drills_pass("--kernel", node.kernel, "--node", node.folder)


@pytest.mark.full
def test_they_do_so_with_five_levels_and_page_table_isolation(node_612):
    assert_drills_pass("--kernel", node_612.kernel, "--node", node_612.folder)


@pytest.mark.full
def test_the_scaffold_passes_live(tmp_path):
    rimm("plugin", "new", tmp_path / "probe")
    tests = rimm("plugin", "test", tmp_path / "probe", "--live", "--json").json["tests"]
    assert (tests[-1]["stage"], tests[-1]["status"]) == ("live", "passed")
