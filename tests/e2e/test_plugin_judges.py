"""Every judge serves a plugin from outside the tree. Each Check is clean, changed, then clean."""

import shutil

import pytest

from harness import ROOT, rimm

pytestmark = pytest.mark.lab

ROLL = """format = 1
[plugin]
namespace = "acme"
name = "{name}"
version = "1.0.0"
summary = "A record for each element."
reads = ["virtual"]
reveals = ["labels", "pointers"]
[parameters.over]
type = "walk"
doc = "The elements."
[parameters.label]
type = "field"
doc = "Their names."
[parameters.number]
type = "field"
doc = "Their values."
[parameters.other]
type = "{other}"
doc = "What the judge compares them with."
[task]
resume = true
[cost]
fixed_ns = 1000
[results.element]
kind = "value"
doc = "One."
[judge]
{judge} = "other"
"""
ROLL_C = """static rimm_status measure(rimm_task *task, const parameters *args) {
  rimm_walk walk;
  rimm_walk_open(&walk, task, args->over);
  while (rimm_walk_next(&walk, RIMM_RECORD_SIZE + sizeof(uint64_t) + RIMM_MAX_LABEL)) {
    char buffer[RIMM_MAX_LABEL];
    rimm_bytes label = rimm_walk_label(&walk, args->label, buffer);
    uint64_t number;
    if (rimm_walk_field(&walk, args->number, &number)) {
      rimm_emit_value(task, rimm_walk_element(&walk), RIMM_REVEAL_POINTERS, RIMM_BYTES(number),
                      label);
    }
  }
  return rimm_walk_close(&walk);
}
"""
ROLLS = {
    "named": ("list", 'kind = "allow"\nlabels'),
    "valued": ("list", 'kind = "allow"\nvalues'),
    "twin": ("view", 'kind = "same"\nagainst'),
}
PACK = """
let modules = list(@modules, link: module.list)
let dummy = filter(modules, module.name == "dummy")
let first_task = objects(@init_task, of: task_struct)

check named { measure acme.named(first_task, task_struct.comm, task_struct.pid, ["swapper/0"]) }
check valued { measure acme.valued(dummy, module.name, module.state, [0]) }
check twin { measure acme.twin(filter(dummy, module.state == 0), module.name, module.state, dummy) }
check text { measure acme.text(@_stext .. @_etext) }

test "another label" {
  tamper memory(@init_task + offsetof(task_struct.comm), xor: 1)
  expect named changed
}

test "another value, which also takes it out of one view" {
  tamper memory(find(dummy) + offsetof(module.state), xor: 1)
  expect valued changed
  expect twin changed
}

test "another instruction" {
  tamper memory(@__x64_sys_vhangup + 20, xor: 1)
  expect text changed
}
"""


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """The plugins' folder, and the options that name them all."""
    folder = tmp_path_factory.mktemp("plugins")
    shutil.copytree(ROOT / "examples/plugins/golden", folder / "golden")
    rimm("plugin", "new", folder / "text", "--namespace", "acme", "--copy", "code")
    for name, (other, judge) in ROLLS.items():
        (folder / name).mkdir()
        (folder / name / "plugin.toml").write_text(ROLL.format(name=name, other=other, judge=judge))
        (folder / name / "roll.c.j2").write_text(ROLL_C)
    return folder, [word for plugin in folder.iterdir() for word in ("--plugin", plugin)]


def test_each_judge_finds_its_drill(outside, kernel, snapshot, tmp_path):
    folder, plugins = outside
    (tmp_path / "judges.rimm").write_text(PACK)
    packs = (tmp_path / "judges.rimm", folder / "golden/pack/golden.rimm")
    report = rimm("test", *packs, *plugins, "--kernel", kernel, "--snapshot", snapshot, "--json")
    assert [test["status"] for test in report.json["tests"]] == ["passed"] * 6


def test_a_reference_is_judged_in_any_granule_and_any_sample(outside, kernel, snapshot, tmp_path):
    table = "example.as_built(@sys_call_table + 3 .. @sys_call_table + 2053)"
    (tmp_path / "wrong.bin").write_text("0123456789abcdef")
    (tmp_path / "parts.rimm").write_text(f"""
        check small {{ granule 64 measure {table} }}
        check sampled {{ granule 64 sample 25% measure {table} }}
        check wrong {{ measure golden(@hex_asc_upper, file: "wrong.bin") }}
    """)
    place = ("--kernel", kernel, "--snapshot", snapshot, "--json")
    scan = rimm("scan", tmp_path / "parts.rimm", *outside[1], *place, status=1)
    assert scan.statuses == {"small": "unchanged", "sampled": "unchanged", "wrong": "changed"}
    assert scan.checks["wrong"]["vouched_by"] == "reference"
    assert "hex_asc_upper" in scan.checks["wrong"]["findings"][0]["symbols"][0]
