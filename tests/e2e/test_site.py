"""The site file and `rimm approve`, on a snapshot: what is waived is said, and nothing else is."""

import json
import shlex
import struct
import tomllib
from datetime import date, timedelta

import pytest

from harness import rimm
from rimm_compiler.os.linux.modules import read_module
from rimm_compiler.target.elf import Elf
from snapshot_edit import EditedSnapshot
from waiting import until

PACK = """
param loaders = ["/sbin/modprobe"]
check loader { measure value(@modprobe_path, text: 256)  expect loaders }
check setting { measure value(@kptr_restrict, width: 4)  baseline node }
check pointer { measure value(@machine_ops)  expect @native_machine_restart }
check protected { measure register(cr0, mask: bit(16))  expect bit(16) }
trigger either { detect protected or loader }
test "a loader is seen" { tamper memory(@modprobe_path, text: "/x")  expect loader changed }
test "a setting is seen" { tamper memory(@kptr_restrict, xor: 2)  expect setting changed }
"""
PAST, FUTURE = "expires = 2020-01-01", "expires = 2931-01-01"


def entry(kind, *lines):
    return "\n".join([f"[[{kind}]]", *lines, 'reason = "because"\n'])


def with_a_changed_byte(file, name):
    """A module's file, with one byte of this section changed where loading writes nothing."""
    elf = Elf(file, "the module")
    section = elf.section(name)
    table = elf.relocations().get(elf.sections.index(section))
    moved = [] if table is None else table["offset"].tolist()
    at = section.offset + next(n for n in range(17, 999) if all(abs(n - x) > 8 for x in moved))
    return file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :]


class Site:
    """A folder with the usual site file, and a snapshot to edit."""

    def __init__(self, edited, folder):
        self.edited, self.folder, self.file = edited, folder, folder / "rimm-site.toml"

    def write(self, *entries):
        self.file.write_text("\n".join(["format = 1", *entries]))

    def run(self, *words, status=0):
        return rimm(*words, cwd=self.folder, status=status, env={"XDG_STATE_HOME": self.folder})

    def scan(self, *words, status=0, bundle=None):
        place = [bundle or self.edited.bundle, "--snapshot", self.edited.path]
        return self.run("scan", *place, *words, status=status)

    def set(self, name, content):
        self.edited.write(self.edited.address(name), content)


@pytest.fixture(scope="module")
def edited(snapshot, kernel, tmp_path_factory):
    with EditedSnapshot(snapshot, kernel, PACK, tmp_path_factory.mktemp("site")) as made:
        yield made


@pytest.fixture
def site(edited, tmp_path):
    made = Site(edited, tmp_path)
    made.scan()
    yield made
    edited.undo()


def test_a_setting_is_approved_by_its_value_until_that_expires(site):
    site.set("kptr_restrict", b"\2")
    shown = site.scan(status=1).stdout
    (command,) = (
        line.partition("if intended: ")[2] for line in shown.splitlines() if "WHY" in line
    )
    words = shlex.split(command)[1:]
    assert "needs a reason" in site.run(*words, status=2).stderr
    site.run(*words[:-1], "set at boot", "--by", "the operator", "--expires", "2931-01-01")
    (written,) = tomllib.loads(site.file.read_text())["approve"]
    assert (written["content"], written["by"]) == ("kptr_restrict = 2", "the operator")
    assert "setting: kptr_restrict = 2 (set at boot, by the operator" in site.scan().stdout

    for value, words in ((b"\1", "differs from the baseline"), (b"\0", "has gone back")):
        site.set("kptr_restrict", value)
        (finding,) = site.scan("--json", status=1).checks["setting"]["findings"]
        assert words in finding["message"]

    site.set("kptr_restrict", b"\2")
    site.file.write_text(site.file.read_text().replace(FUTURE, PAST))
    done = site.scan("--json", status=1)
    assert "expired on 2020-01-01" in done.checks["setting"]["findings"][0]["message"]
    assert [one["expired"] for one in done.json["site"]["entries"]] == [True]
    assert "(expired)" in site.run("site", status=1).stdout
    site.set("kptr_restrict", b"\0")
    site.scan()


def test_a_trusted_node_s_findings_are_approved_but_never_a_hook(site):
    site.set("modprobe_path", b"/opt/'a\"\0")
    site.set("machine_ops", struct.pack("<Q", 0xFFFFFFFFC0001000))
    place = [site.edited.bundle, "--snapshot", site.edited.path]
    done = site.run("approve", *place, "--reason", "trusted", "--json", status=1).json
    assert [one["content"] for one in done["approvals"]] == ['modprobe_path = "/opt/\'a\\""']
    assert [one["check"] for one in done["left"]] == ["checks.pointer"]
    done = site.scan("--json", status=1)
    assert (done.statuses["loader"], done.statuses["pointer"]) == ("unchanged", "changed")


def test_only_a_node_is_watched_and_the_line_does_not_run_otherwise(site, tmp_path):
    terms = ["--reason", "tools", "--during", f"touch {shlex.quote(str(tmp_path / 'ran'))}"]
    for place in ([site.edited.bundle, "--snapshot", site.edited.path], []):
        assert "--during with --node" in site.run("approve", *place, *terms, status=2).output
    assert not (tmp_path / "ran").exists()


def test_what_is_switched_off_is_said_and_is_never_verified(site):
    site.set("modprobe_path", b"/x\0")
    site.write(
        entry("off", 'check = "checks.loader"', FUTURE),
        entry("off", 'check = "checks.lodaer"'),
        entry("off", 'check = "another-pack.*"'),
        entry("override", 'check = "checks.*"', 'severity = "info"'),
    )
    done = site.scan("--json")
    assert (
        done.checks["loader"]["reason"] == "the site file switches it off until 2931-01-01: because"
    )
    assert (done.statuses["loader"], done.json["triggers"][0]["status"]) == ("skipped", "error")
    assert {check["severity"] for check in done.checks.values()} == {"info"}
    assert done.json["site"]["warnings"] == ["[[off]] checks.lodaer names no Check or trigger"]
    site.scan("--strict", status=2)

    site.write(entry("off", 'check = "checks.loader"', PAST))
    assert "expired   off checks.loader" in site.scan(status=1).stdout
    site.write(entry("off", 'check = "*"'))
    assert "Nothing was verified" in site.scan(status=2).stdout
    assert "no-such.toml" in site.scan("--site", "no-such.toml", status=2).stderr


def test_compile_and_test_read_it_and_a_bundle_keeps_it(site, kernel):
    site.set("modprobe_path", b"/opt/modprobe\0")
    loaders = 'name = "checks.loaders"', 'value = ["/opt/modprobe"]'
    others = (
        entry("parameter", 'name = "another-pack.name"', "value = 1"),
        entry("off", 'check = "checks.protected"'),
        entry("approve", 'check = "checks.setting"', 'content = "kptr_restrict = 2"'),
    )
    site.write(entry("parameter", *loaders), *others)
    pack = [site.edited.bundle.with_suffix(".rimm"), "--kernel", kernel]
    site.run("compile", *pack, "-o", "bundle")
    test = ["test", "bundle", "--snapshot", site.edited.path, "-k", "seen", "--json"]
    assert site.run(*test).json["summary"]["passed"] == 2

    site.file.unlink()
    done = site.scan("--json", bundle="bundle")
    assert (done.statuses["loader"], done.statuses["protected"]) == ("unchanged", "skipped")

    site.write(entry("parameter", *loaders, PAST), entry("off", 'check = "checks.loader"'))
    assert (
        "checks.loaders, which has expired" in site.scan("--json", bundle="bundle", status=2).stdout
    )
    assert site.run(*test, status=None).json["tests"][0]["status"] == "skipped"
    site.write(entry("parameter", *loaders, PAST))
    done = site.run("scan", *pack, "--snapshot", site.edited.path, status=1)
    assert "expired on 2020-01-01, and is left out" in done.stderr


def test_a_module_is_approved_by_its_file(site, kernel):
    (stock := site.folder / "stock").mkdir()
    (stock / "loop.ko").symlink_to(next(kernel.parent.rglob("loop.ko*")))
    (site.folder / "m.rimm").write_text('check m { measure module_code(allow: "virtio*") }')
    place = ["m.rimm", "--kernel", kernel, "--modules", stock, "--snapshot", site.edited.path]

    def about_dummy():
        check = site.run("scan", *place, "--json", status=None).checks["m"]
        found = (check["findings"], check.get("approved", []))
        return [[one["message"] for one in part if one["label"] == "dummy"] for part in found]

    def approve(content):
        site.file.unlink(missing_ok=True)
        (site.folder / "dummy.ko").write_bytes(content)
        site.run("approve", "--file", "dummy.ko", "--reason", "a vendor's")
        (site.folder / "dummy.ko").unlink()

    assert about_dummy() == [["the module dummy is loaded, and there is no file for it"], []]
    file = read_module(next(kernel.parent.rglob("dummy.ko*")))
    approve(file)
    assert about_dummy() == [[], ["the module dummy has the code of an approved file"]]

    for name, words in (
        (".note.gnu.build-id", "another build"),
        (".text", "differs from the module's file"),
    ):
        approve(with_a_changed_byte(file, name))
        (message,), approved = about_dummy()
        assert (words in message, approved) == (True, [])

    for copy in site.folder.glob("rimm-site.modules/*/dummy.ko"):
        copy.write_bytes(file + b"\0")
    assert "is not the file that was approved" in site.run("scan", *place, status=2).stderr
    assert "not an ELF" in site.run("approve", "--file", "m.rimm", "--reason", "r", status=2).stderr


def test_a_module_that_replaces_the_kernel_s_own_is_one_finding(site, kernel):
    """Here the file in the kernel's folder is the one that is made another build."""
    (stock := site.folder / "stock").mkdir()
    loaded = next(kernel.parent.rglob("dummy.ko*"))
    file = read_module(loaded)
    for name in (".note.gnu.build-id", ".text", ".rodata.str1.1"):
        file = with_a_changed_byte(file, name)
    (stock / "dummy.ko").write_bytes(file)
    checks = "check code { measure module_code() }", "check data { measure module_data() }"
    (site.folder / "m.rimm").write_text("\n".join(checks))
    place = ["m.rimm", "--kernel", kernel, "--modules", stock, "--snapshot", site.edited.path]

    def about_dummy():
        found = site.run("scan", *place, "--json", status=None).checks.items()
        return [(n, x["message"]) for n, c in found for x in c["findings"] if x["label"] == "dummy"]

    assert about_dummy() == [("code", "the module dummy is another build than its file")]
    site.write(entry("off", 'check = "m.code"'))
    assert {name for name, _ in about_dummy()} == {"data"}
    site.write()
    site.run("approve", "--file", loaded, "--reason", "from DKMS")
    assert about_dummy() == []


def test_the_daemon_shows_the_command_and_ends_each_entry_on_time(site, fleet):
    fleet.snapshot = site.edited.path
    node = fleet.node("a")
    site.write(
        entry("off", 'check = "checks.protected"', f"expires = {date.today() + timedelta(9)}")
    )
    site.set("modprobe_path", b"/x\0")
    node.reboot()
    node.flip_cr0(16)
    groups = {"all": {"bundles": [site.edited.bundle]}}
    daemon = fleet.daemon(groups=groups, overrides={"*": {"every": "200ms"}})
    daemon.set_clock(0)
    daemon.start()
    (alert,) = until(lambda: daemon.alerts(subject="checks.loader"))
    until(lambda: daemon.alerts(kind="detected"))
    assert "switches it off" in daemon.check("a", "protected")["reason"]

    (command,) = (x["command"] for x in alert["next_steps"] if "approve" in (x["command"] or ""))
    assert (
        f"approve {shlex.split(command)[2]} --alert {alert['id']} "
        in daemon.rimm("alerts", status=1).stdout
    )
    words = shlex.split(command.replace("WHY", "intended"))[1:]
    assert rimm(*words, "--expires", "2d", "--json").json["reloaded"]
    # The trigger's alert ends too, although one of its sides never runs.
    until(lambda: not daemon.alerts())
    assert "intended" in json.dumps(daemon.audit("waiver added"))

    daemon.set_clock(3 * 86_400)
    (alert,) = until(lambda: daemon.alerts(subject="checks.loader"))
    assert "its approval expired" in alert["detail"]["findings"][0]["message"]
    assert not daemon.alerts(subject="checks.protected")
    daemon.set_clock(12 * 86_400)
    until(lambda: daemon.alerts(subject="checks.protected"))
    assert "has expired, and waives nothing: [[off]] checks.protected" in daemon.log.read_text()
