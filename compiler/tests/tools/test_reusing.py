"""A scan reuses the Bundle of an earlier one, and never after one of its inputs has changed."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT
from rimm_compiler import inputs
from rimm_compiler.bundle import Bundle
from rimm_dsl.errors import RimmError
from rimmkit import Listener, compiling
from rimmkit.reusing import reused_bundle

CHECK = 'check {} {{\n  title "The IDT stays put"\n  measure register(idtr)\n}}\n'
SITE = 'format = 1\n[[parameter]]\nname = "own.wanted"\nvalue = false\nreason = "a test"\n'


class Scans:
    """Asks for Bundles as a scan does, and counts the compilations."""

    def __init__(self, kernel, monkeypatch):
        self.kernel, self.compilations, self.heard = kernel, 0, []
        compile = compiling.bundle_for

        def counted(*arguments):
            self.compilations += 1
            return compile(*arguments)

        monkeypatch.setattr(compiling, "bundle_for", counted)

    def bundle(self, pack, settings=None):
        listener = Listener(note=self.heard.append)
        return reused_bundle(pack, self.kernel, [], settings, listener, None)

    def checks(self, pack, settings=None):
        return {check["name"] for check in Bundle.read(self.bundle(pack, settings)).plan["checks"]}

    def reused(self, pack):
        """Files that have just been written are not gone by, so the first try may not be kept."""
        for _ in range(100):
            before, checks = self.compilations, self.checks(pack)
            if self.compilations == before:
                return checks
        pytest.fail("no Bundle was ever reused")


@pytest.fixture
def scans(kernel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RIMM_SITE", raising=False)
    return Scans(kernel, monkeypatch)


def make_pack(name, source):
    Path(name).mkdir()
    Path(name, "pack.toml").write_text(f'[pack]\nname = "{name}"\nversion = "1.0.0"\n')
    Path(name, "a.rimm").write_text(source)
    return Path(name)


def test_a_file_that_is_edited_added_or_removed_is_compiled(scans):
    pack = make_pack("own", CHECK.format("one"))
    assert scans.reused("own") == {"one"}
    before = (pack / "a.rimm").stat()
    (pack / "a.rimm").write_text(CHECK.format("two"))
    os.utime(pack / "a.rimm", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scans.checks("own") == scans.reused("own") == {"two"}
    (pack / "inner").mkdir()
    assert scans.reused("own") == {"two"}
    (pack / "inner/b.rimm").write_text(CHECK.format("three"))
    assert scans.checks("own") == scans.reused("own") == {"two", "three"}
    (pack / "a.rimm").unlink()
    assert scans.checks("own") == {"three"}


def test_a_name_follows_a_folder_or_a_lock_file_that_appears(scans):
    assert "modprobe_path" in scans.reused("linux-settings")
    Path("rimm.lock").write_text("")
    with pytest.raises(RimmError, match="not a lock file"):
        scans.bundle("linux-settings")
    Path("rimm.lock").unlink()
    make_pack("linux-settings", CHECK.format("own"))
    assert scans.checks("linux-settings") == {"own"}


def test_a_parameter_counts_whether_it_is_given_or_in_the_site_file(scans):
    make_pack(
        "own",
        "param wanted = true\n" + CHECK.format("one").replace("measure", "when wanted\n  measure"),
    )

    def is_skipped(settings=None):
        return bool(Bundle.read(scans.bundle("own", settings)).plan["checks"][0].get("skipped"))

    scans.reused("own")
    assert is_skipped({"wanted": "false"})
    assert not is_skipped()
    Path("rimm-site.toml").write_text(SITE)
    assert is_skipped()


def test_another_image_or_new_modules_are_noticed(scans, kernel):
    make_pack("own", 'check code {\n  title "Modules are as built"\n  measure module_code()\n}\n')
    scans.kernel = Path(shutil.copy(kernel, "vmlinuz"))
    scans.reused("own")
    Path("modules").mkdir()
    for name in ("dummy", "loop"):
        shutil.copy(next(kernel.parent.rglob(f"{name}.ko*")), "modules")
        assert f"reference/code/module/{name}" in Bundle.read(scans.bundle("own")).sections
        scans.reused("own")
    Path("vmlinuz").write_text("no kernel")
    with pytest.raises(RimmError):
        scans.bundle("own")


def test_a_damaged_or_lost_bundle_is_made_again(scans, tmp_path):
    # No other test has this Bundle.
    make_pack("own", f'check one {{\n  title "{tmp_path}"\n  measure register(idtr)\n}}\n')
    scans.reused("own")
    with scans.bundle("own").open("r+b") as file:
        file.write(b"damage")
    assert scans.reused("own") == {"one"}
    scans.bundle("own").unlink()
    assert scans.checks("own") == {"one"}


def test_a_note_is_given_at_every_scan(scans):
    (make_pack("own", CHECK.format("one")) / "blank.rimm").write_text("")
    for count in (1, 2, 3):
        scans.bundle("own")
        assert len(scans.heard) == count


def test_every_file_that_a_compilation_opens_is_noted(kernel):
    opened, listening = set(), [True]

    def listen(event, arguments):
        if listening and event == "open" and isinstance(arguments[0], str | Path):
            opened.add(Path(arguments[0]))

    sys.addaudithook(listen)
    with inputs.recording() as found:
        compiling.bundle_for(sorted((ROOT / "examples/packs").glob("linux-*")), kernel)
    listening.clear()
    users = [ROOT / "examples", kernel.parent]
    theirs = {x for x in opened if any(x.is_relative_to(folder) for folder in users)}
    assert kernel in theirs
    assert theirs <= set(map(Path, found.stamps))
