"""What the manual of release 0.1 shows to programs. Nothing may be taken out of these lists.

The fingerprints of baselines are held by compiler/tests/plan/test_compiled.py, and stored files by
test_formats.py.
"""

import json
import re
import subprocess
import sys
from inspect import signature

import pytest

from command_line import rimm_verbs, rimmd_verbs
from harness import FORMATS, ROOT, rimm
from rimm_compiler import api
from rimm_dsl import syntax
from waiting import until

CHECK = """pack name title severity status reason findings transient vouched_by withheld records
bytes"""
NODE = """platform transport caveats attested_by emulated cpus boot_id identity rebooted kernel
kernel_base page_table_root anchors"""
SIMULATION = """tasks_per_bin work_per_bin_us min_bin_us max_bin_us bin_filled_percent waiting_tasks
oldest_task_age_s cumulative_task_age_s oldest_task_age_cycles cumulative_task_age_cycles
tasks_processed bins_processed check_arrivals checks_completed mean_queue_time_s max_queue_time_s
mean_check_completion_s max_check_completion_s history"""
ALERT = """id node kind subject severity title detail lasting count opened_at_ms seen_at_ms
acknowledged_at_ms acknowledged_by resolved_at_ms"""
SDK = """read read_word read_physical try_read try_read_physical translate excuse register msr
digest_span digest_granules digest_buffers should_stop suspend resume fail elapsed_ns emit_value
emit_word emit_digests emit_finding emit_gap scratch data_word ranges_contain range_at walk_open
walk_field walk_label"""
PACK = """check wp { every 1s measure register(cr0, mask: bit(16)) expect bit(16) }
check never { every 1s measure register(cr0, mask: bit(16)) expect 0 }
trigger any { every 1s detect wp }
test "it is seen" { tamper register(cr0, clear: bit(16)) expect wp changed }
"""


def assert_members(document, names):
    assert set(names.split()) - set(document) == set()


def released_commands():
    lines = (FORMATS / "command-line-1.txt").read_text().splitlines()[1:]
    return {words: rest.split() for words, _, rest in (line.partition(":") for line in lines)}


def spellings(names, takes_value, repeats):
    plain = [name + "=" * takes_value for name in names]
    return {*plain, *(f"{name}*" for name in plain if repeats)}


def test_every_verb_and_flag_of_rimm():
    verbs = rimm_verbs()
    for words, wanted in released_commands().items():
        if words.startswith("rimm "):
            options = [x for x in verbs[words].params if x.param_type_name == "option"]
            others = [x for x in verbs[words].params if x not in options]
            operands = ["OPERAND" + "*" * (x.nargs < 0) for x in others]
            offered = set().union(
                *(spellings(x.opts + x.secondary_opts, not x.is_flag, x.multiple) for x in options)
            )
            assert [x for x in wanted if x[0] == "-" and x not in offered] == [], words
            assert [x for x in wanted if x[0] != "-"] == operands, words


def test_the_verbs_and_flags_of_rimmd():
    verbs = rimmd_verbs()
    for words, wanted in released_commands().items():
        if words.startswith("rimmd "):
            offered = {
                f"--{x['long']}=" if x["long"] else "OPERAND" for x in verbs[words]["arguments"]
            }
            assert set(wanted) <= offered, words


def test_the_compilers_api(kernel, tmp_path):
    assert list(signature(api.load_target).parameters)[:3] == ["kernel", "symbols", "modules"]
    for call in (api.compile, api.check):
        assert_members(signature(call).parameters, "packs target plugins settings resolve")
    target = api.load_target(kernel)
    assert target.read(target.symbols.address("linux_banner"), 5).decode() in target.name
    assert target.types.offsetof("list_head.prev") == 8

    tree = api.parse(PACK, name="own.rimm")
    assert isinstance(first := tree.items[0], syntax.Check) and first.span
    assert first in tree.children() and first in tree.walk()
    manifest = b'[pack]\nname = "own"\nversion = "1.0.0"\n'
    files = {"pack.toml": manifest, "checks.rimm": PACK.encode()}
    bundle = api.compile(api.Pack.from_files(tmp_path, files), target)
    bundle.write(tmp_path / "own.bundle")
    assert (tmp_path / "own.bundle").read_bytes() == bundle.to_bytes()
    plan = api.Bundle.read(tmp_path / "own.bundle").plan
    assert_members(plan, "target packs primitives locate checks triggers tests")
    assert_members(plan["target"], "id name link_base size")
    assert_members(plan["primitives"][0], "name version abi reveals findings cost")
    assert_members(plan["locate"], "anchors align root identity")
    assert_members(plan["checks"][0], "pack name severity every_ms per_cpu fingerprint steps judge")
    assert_members(plan["triggers"][0], "pack name severity every_ms detect escalate")
    assert_members(plan["tests"][0], "pack name skipped given tampers expect")

    faulty = api.Pack.from_text("check a { measure memory(@idt_tabel, length: 8) }", "a.rimm")
    result = api.check(faulty, target)
    assert (result.ok, result.bundle) == (False, None)
    with pytest.raises(api.CompileError) as raised:
        api.compile(faulty, target)
    found = raised.value.diagnostics[0]
    assert found.code.number in str(found) and found.span and found.help
    places = "file line column end_line end_column labels"
    assert_members(found.to_json(), f"severity code name message notes help {places}")
    with pytest.raises(api.RimmError) as refused:
        api.load_target(tmp_path / "absent")
    assert refused.value.cause and refused.value.cure


def test_the_module_that_fetches_kernels(kernel):
    command = [sys.executable, "-m", "rimm_compiler.fetch", "6.1-cloud"]
    assert subprocess.check_output(command, text=True) == f"{kernel}\n"


def test_the_plugin_sdk():
    headers = ["inspector-core/include/rimm_plugin.h", "inspector-plugins/lib/sdk/rimm_sdk.h"]
    headers.append("inspector-plugins/lib/walk/rimm_walk.h")
    text = "".join((ROOT / header).read_text() for header in headers)
    assert_members(re.findall(r"\brimm_(\w+)\(", text), SDK)


def test_the_crate_for_transports():
    def source(module):
        return (ROOT / f"runtime/hcm/src/{module}.rs").read_text()

    assert re.search(r"pub use transport::\{[^}]*\bHcm\b", source("lib"))
    assert_members(re.findall(r"async fn (\w+)", source("transport")), "status exchange reset")
    for module, name in {"mailbox": "Watch", "server": "Shared", "tls": "Server"}.items():
        assert f"pub mod {module};" in source("lib")
        assert re.search(rf"pub struct {name}\b", source(module))


def test_the_variables(tmp_path):
    """RIMM_KEY_PASSPHRASE is in test_signing.py, and RIMM_NODE_WAIT in test_lab.py."""
    rimm("keys", "init", env={"RIMM_KEYS": tmp_path / "keys"})
    assert (tmp_path / "keys/root.pub").exists()
    places = {"RIMM_CACHE": tmp_path / "cache", "RIMMD": tmp_path / "own-rimmd"}
    notes = {x["subject"]: x for x in rimm("doctor", "--json", env=places, status=1).json["notes"]}
    assert str(places["RIMM_CACHE"]) in notes["cache"]["detail"]
    assert "own-rimmd" in notes["runtime"]["detail"]
    assert "own.toml" in rimm("status", env={"RIMM_CONFIG": tmp_path / "own.toml"}, status=2).stderr
    edk2 = {"RIMM_EDK2": tmp_path / "own-edk2"}
    assert "own-edk2" in rimm("firmware", "build", env=edk2, status=2).stderr


def test_the_json_of_the_simulator():
    assert_members(rimm("sim", "--seed", "1", "--history", "--json").json, SIMULATION)
    assert len(rimm("sim", "--policy", "pq,pqb", "--json").json["rows"]) == 2


@pytest.mark.lab
def test_the_json_of_scans_and_tests(kernel, snapshot, tmp_path):
    (pack := tmp_path / "own.rimm").write_text(PACK)
    place = [pack, "--kernel", kernel, "--snapshot", snapshot, "--json"]
    scan = rimm("scan", *place, status=1).json
    assert_members(scan, "checks triggers node alerts notices failure bins")
    assert_members(scan["node"], NODE)
    assert_members(scan["checks"][1], CHECK)
    assert_members(scan["checks"][1]["findings"][0], "message address symbols cpu severity found")
    assert_members(scan["triggers"][0], "name status ran")
    assert_members(rimm("scan", pack, "--json", status=2).json["error"], "cause cure")

    tested = rimm("test", *place, status=None).json
    assert_members(tested["tests"][0], "kernel pack name status reason seconds changes checks")
    assert_members(tested["tests"][0]["checks"][0], CHECK)
    assert_members(tested["uncovered"][0], "kernel pack name")
    assert_members(tested["kernels"][0], "name node")
    assert_members(tested["summary"], "passed failed skipped error")


@pytest.mark.lab
def test_the_json_and_the_variables_of_alerts(fleet, tmp_path):
    fleet.node("a")
    script = 'echo "$RIMM_ALERT_ID $RIMM_NODE $RIMM_KIND $RIMM_SEVERITY" >variables'
    daemon = fleet.daemon(
        groups=fleet.group(PACK),
        outputs={"jsonl": "alerts.jsonl"},
        commands=[{"run": ["sh", "-c", script], "on": ["changed"]}],
    ).start()
    (alert,) = until(lambda: daemon.alerts(kind="changed"))
    given, log = tmp_path / "variables", tmp_path / "alerts.jsonl"
    until(lambda: given.exists() and given.read_text() == f"{alert['id']} a changed medium\n")
    lines = until(lambda: log.exists() and re.findall(r'.*"opened".*\n', log.read_text()))
    message = json.loads(lines[0])
    assert_members(message, "format id event at_ms alert")
    assert_members(message["alert"], ALERT)
    assert_members(alert["detail"], f"{CHECK} finding_count")
    assert_members(daemon.node("a"), "state measured_by in_band checks")
