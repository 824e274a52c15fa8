"""A Check that does not fit the kernel, as each verb reports it."""

import pytest

from harness import rimm
from rimm_compiler.loading import load_target
from rimm_compiler.os.linux.image.bzimage import payload_of
from rimm_compiler.target.compression import decompress

PACK = """let gone = @no_such_symbol

check write_protect { measure register(cr0, mask: bit(16)) expect bit(16) }
check misfit { measure value(gone) }

trigger sound { detect write_protect }
trigger needs_it { detect write_protect or misfit }
trigger itself { when sizeof(no_such_type) > 8 detect write_protect }

test "sound" {
  on snapshot
  tamper register(cr0, clear: bit(16))
  expect write_protect changed
}
"""


@pytest.fixture
def pack(tmp_path):
    (tmp_path / "mine.rimm").write_text(PACK)
    return tmp_path / "mine.rimm"


def statuses(entries):
    return {entry["name"]: entry["status"] for entry in entries}


def test_an_author_is_told_and_the_bundle_is_written(pack, kernel, tmp_path):
    checked = rimm("check", pack, "--kernel", kernel, status=1)
    assert "error[E501]" in checked.stderr and "misfit does not fit Linux" in checked.stdout
    rimm("compile", pack, "--kernel", kernel, "-o", tmp_path / "out", status=1)
    assert "misfit does not fit: this kernel has no" in rimm("inspect", tmp_path / "out").stdout


def test_no_bundle_is_written_in_which_nothing_fits(pack, kernel, tmp_path):
    pack.write_text("check misfit { measure value(@no_such_symbol) }")
    rimm("compile", pack, "--kernel", kernel, "-o", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.lab
def test_a_scan_measures_the_rest_and_is_never_clean(pack, kernel, snapshot):
    scan = ["scan", pack, "--kernel", kernel, "--snapshot", snapshot, "--json"]
    report = rimm(*scan, status=2).json
    found = statuses(report["checks"])
    assert (found["write_protect"], found["misfit"]) == ("unchanged", "error")
    (reason,) = (check["reason"] for check in report["checks"] if check["name"] == "misfit")
    assert "no symbol `no_such_symbol` (mine.rimm:1)" in reason and "when has(" in reason
    triggers = statuses(rimm(*scan, "--triggers", status=2).json["triggers"])
    assert triggers == {"sound": "clear", "needs_it": "error", "itself": "error"}


@pytest.mark.lab
def test_the_other_tests_run_and_the_pack_does_not_pass(pack, kernel, snapshot):
    done = rimm("test", pack, "--kernel", kernel, "--snapshot", snapshot, "--json", status=2)
    assert statuses(done.json["tests"]) == {"sound": "passed"}
    assert statuses(done.json["drills"]) == {"write_protect": "passed", "misfit": "error"}


@pytest.mark.lab
def test_a_live_run_reports_it_too(pack, kernel, node):
    done = rimm("test", pack, "--kernel", kernel, "--node", node.folder, "--json", status=2)
    assert statuses(done.json["drills"]) == {"misfit": "error"}


@pytest.mark.lab
@pytest.mark.full
def test_a_kernel_without_btf_is_verified_once_it_is_given_types(pack, kernel, snapshot, tmp_path):
    target = load_target(kernel)
    section = target.section(".BTF")
    (tmp_path / "btf").write_bytes(target.read(section.address, section.size))
    before, _, after = decompress(payload_of(kernel.read_bytes(), ""), "").rpartition(b"\0.BTF\0")
    (tmp_path / "vmlinux").write_bytes(before + b"\0.OFF\0" + after)
    pack.write_text(
        "check untyped { measure register(cr0, mask: bit(16)) expect bit(16) }\n"
        "check typed { measure value(@init_task + offsetof(task_struct.comm), text: 16)"
        ' expect "swapper/0" }'
    )
    scan = ["scan", pack, "--kernel", tmp_path / "vmlinux", "--snapshot", snapshot, "--json"]
    untyped, typed = rimm(*scan, status=2).json["checks"]
    assert (untyped["status"], typed["status"]) == ("unchanged", "error")
    assert "--types" in typed["reason"]
    found = statuses(rimm(*scan, "--types", tmp_path / "btf").json["checks"])
    assert found == {"untyped": "unchanged", "typed": "unchanged"}
