"""Tests that set a scene in the lab's guest, and the packs of the guide to rules."""

import pytest

from guides import blocks
from harness import rimm
from lab_nodes import booted
from rimm_compiler import api
from rimm_compiler.bundle import Bundle

MANIFEST = '[pack]\nname = "scenery"\nversion = "1.0.0"\ndescription = "d"\nlicense = "MIT"\n'
PACK = """
let tasks = list(@init_task + offsetof(task_struct.tasks), link: task_struct.tasks)

check no_nap { measure count(tasks, where: tasks.comm == "nap") expect 0 }

test "a script starts a process" {
  given file "the tools/start's.sh"
  given run \"\"\"
    "./the tools/start's.sh" &
    until pidof nap; do sleep 0.1; done
  \"\"\"
  expect no_nap changed
}

test "another scene has none" {
  given run "test ! -e nap"
  expect no_nap unchanged
}
"""
FAILING = 'test "a failing command" { given run "echo not so >&2; exit 3" expect no_nap changed }'
SCRIPT = "\ufeff#!/bin/sh\r\nprintf '#!/bin/sh\\nsleep 600; true' >nap; chmod +x nap; ./nap\r\n"


@pytest.fixture
def pack(tmp_path):
    (folder := tmp_path / "scenery" / "the tools").mkdir(parents=True)
    (folder / "start's.sh").write_bytes(SCRIPT.encode())
    (folder.parent / "pack.toml").write_text(MANIFEST)
    (folder.parent / "checks.rimm").write_text(PACK)
    return folder.parent


@pytest.fixture
def rules(tmp_path):
    for block in (block for block in blocks("rules") if block.title):
        (tmp_path / block.title).write_text(block.text)
    return sorted(tmp_path.glob("*.rimm"))


def outcomes(done):
    return [(test["status"], test["reason"]) for test in done.json["tests"]]


@pytest.mark.lab
def test_the_five_packs_of_the_guide_pass_live_and_leave_no_trace(node, kernel, rules):
    done = rimm("test", *rules, "--kernel", kernel, "--node", node.folder, "--allow-run", "--json")
    assert (len(rules), outcomes(done), done.json["uncovered"]) == (5, [("passed", "")] * 9, [])
    node.until("! pidof httpd && ! ps | grep -q '[n]obody' && test ! -e /tmp/scene")


@pytest.mark.lab
def test_on_a_given_snapshot_only_those_without_a_scene_run(kernel, snapshot, rules):
    done = rimm("test", *rules, "--kernel", kernel, "--snapshot", snapshot, "--allow-run", "--json")
    skipped = [reason for status, reason in outcomes(done) if status != "passed"]
    assert len(skipped) == 3 and all("leave out --snapshot" in reason for reason in skipped)
    assert {x["name"] for x in done.json["uncovered"]} == {"own_credentials", "listed_ports"}
    drilled = {x["name"] for x in done.json["drills"] if x["status"] == "passed"}
    assert drilled >= {"forks_only_rise", "names_its_parent", "module_versions"}


@pytest.mark.lab
def test_nothing_runs_without_the_users_word_and_a_failing_scene_spoils_no_other(
    node, kernel, pack
):
    (pack / "checks.rimm").write_text(FAILING + PACK)
    command = ["test", pack, "--kernel", kernel, "--node", node.folder, "--json"]
    refused = rimm(*command, status=2)
    assert [status for status, why in outcomes(refused) if "--allow-run" in why] == ["skipped"] * 3
    assert "In the guest" not in refused.stderr

    failed, *others = outcomes(done := rimm(*command, "--allow-run", status=2))
    assert failed == ("error", "`echo not so >&2; exit 3` ended with status 3: not so")
    assert others == [("passed", "")] * 2
    assert "In the guest: test ! -e nap" in done.stderr


@pytest.mark.lab
def test_a_record_is_carried_from_scan_to_scan_until_a_change_is_accepted(node, kernel, tmp_path):
    (pack := tmp_path / "ratchet.rimm").write_text(
        "check ratchet { measure track(never_falls: read(@dirty_expire_interval, width: 4)) }"
    )
    setting = "/proc/sys/vm/dirty_expire_centisecs"
    before = int(node.exec(f"cat {setting}"))

    def scan_at(value):
        node.exec(f"echo {value} >{setting}")
        return node.scan(pack, status=None).statuses["ratchet"]

    seen = [scan_at(before + more) for more in (0, 5, 4, 5, 0)]
    assert seen == ["baselined", "unchanged", "changed", "unchanged", "changed"]
    rimm("baseline", "accept", "ratchet", "--node", node.folder, "--reason", "a test")
    assert scan_at(before) == "unchanged"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ('file "../secret"', "beside or below"),
        ('file "/etc/passwd"', "beside or below"),
        ('file ".ssh/key"', "beside or below"),
        ('file "link"', "is outside"),
        ('file "absent"', "there is no file"),
        ('file "large"', "limit of 2 MiB"),
        ('run " "', "cannot be empty"),
        ("run 1", "must be a string"),
        (f'run "{"x" * 40_000}"', "limit of 32 KiB"),
        ('rum "true"', "did you mean `run`"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_given_is_named(pack, given, words):
    (pack.parent / "secret").write_text("secret")
    (pack / "link").symlink_to(pack.parent / "secret")
    (pack / "large").write_bytes(bytes(3 << 20))
    (pack / "more.rimm").write_text(f'test "t" {{ given {given} expect no_nap changed }}')
    (found,) = api.check(pack).diagnostics
    assert words in str(found)


@pytest.mark.lab
def test_a_bundle_cannot_name_a_file_outside_the_scene(node, kernel, pack, tmp_path):
    bundle = api.compile(pack, api.load_target(kernel))
    bundle.plan["tests"][0]["given"][0]["file"] = "../../init"
    Bundle(bundle.plan, bundle.sections).write(path := tmp_path / "edited.bundle")
    done = rimm("test", path, "--node", node.folder, "--allow-run", status=2)
    assert "missing or misnamed" in done.stderr


@pytest.mark.lab
@pytest.mark.full
def test_a_guest_with_devices_of_the_users_own_gets_no_command(kernel, pack):
    with booted(kernel, "--qemu-arg=-name", "--qemu-arg=mine") as node:
        command = ["test", pack, "--kernel", kernel, "--node", node.folder, "--allow-run", "--json"]
        done = rimm(*command, status=2)
        assert [status for status, why in outcomes(done) if "of your own" in why] == ["error"] * 2
        node.exec("test ! -e /tmp/scene")


@pytest.mark.lab
@pytest.mark.full
def test_live_scenes_do_not_see_each_other(kernel, pack):
    done = rimm("test", pack, "--kernel", kernel, "--live", "--allow-run", "--json")
    assert outcomes(done) == [("passed", "")] * 2


@pytest.mark.lab
@pytest.mark.full
def test_a_registry_takes_the_pack_once_its_commands_are_allowed(kernel, pack, tmp_path):
    env, registry = {"RIMM_KEYS": tmp_path / "keys"}, tmp_path / "registry"
    rimm("registry", "init", registry, env=env)
    rimm("publish", pack, "--registry", registry, "--submit", env=env)
    refused = rimm("registry", "review", registry, "--kernel", kernel, env=env, status=1)
    assert "--allow-run" in refused.output
    rimm("registry", "accept", registry, "--kernel", kernel, "--allow-run", env=env)
