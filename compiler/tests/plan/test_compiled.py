"""Plans that the compiler makes."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from harness import FORMATS, ROOT
from rimm_compiler import api
from rimm_compiler.api import Bundle, RimmError
from rimm_compiler.bundle.summary import summarise
from rimm_compiler.pack import linux_pack_names
from rimm_dsl.errors import ErrorKind

HERE = Path(__file__).parent
SCHEMA = Draft202012Validator(json.loads((ROOT / "docs/reference/plan.schema.json").read_text()))
LISTED = "let listed = list(@modules, link: module.list)\n"


def only_check(text, target):
    (check,) = api.compile(api.Pack.from_text(text), target).typed_plan.checks
    return check


def test_fingerprints_are_those_of_the_first_release(target):
    """A Check whose fingerprint changes loses its baseline on every node."""
    checks = api.compile(HERE / "pinned.rimm", target).typed_plan.checks
    pinned = json.loads((HERE / "pinned.json").read_text())
    assert {check.name: check.fingerprint for check in checks} == pinned


def assert_valid(bundle):
    SCHEMA.validate(bundle.plan)
    assert Bundle.from_bytes(bundle.to_bytes()).typed_plan == bundle.typed_plan


def test_the_pinned_checks_fit_the_schema_and_are_read_back_whole(target):
    assert_valid(api.compile(HERE / "pinned.rimm", target))


def test_the_shipped_packs_fit_the_schema_and_are_read_back_whole(kernel):
    allowed = FORMATS / "allowlist"
    settings = {"allowlist": f"{allowed}/1.allowlist", "allowlist_key": f"{allowed}/1.pub"}
    packs = linux_pack_names()
    assert_valid(api.compile(packs, api.load_target(kernel), settings=settings))


@pytest.mark.parametrize(
    ("clauses", "per_cpu"),
    [
        ("measure value(@limit)", False),
        ('measure allowed(listed, label: module.name, names: ["cpu"])', False),
        ('measure tracing(allow: "cpu")', False),
        ("measure msr(1)", True),
        ("measure value(@table + cpu())", True),
        ("measure value(percpu(@counter))", True),
        ("measure value(@limit) expect cpu()", True),
        ("measure value(@limit) expect 0 .. cpu()", True),
        ("when cpu() > 0 measure value(@limit)", True),
        ("measure memory(@_stext, length: cpu() + 1)", True),
        ("measure memory(@_stext, length: 64, ignore: @_stext .. @_stext + cpu())", True),
    ],
)
def test_a_check_runs_on_each_cpu_only_if_it_depends_on_the_cpu(target, clauses, per_cpu):
    assert only_check(f"{LISTED}check c {{ {clauses} }}", target).per_cpu == per_cpu


def test_bounds_of_one_name_are_told_apart_whatever_the_name_holds(target):
    word = "read(@table + n # a comment\n)"
    text = f"check c {{ measure pointers([@table + {word} for n in [0, 8]], within: 1 .. 2) }}"
    names = [bound.name for bound in only_check(text, target).bounds]
    assert len(set(names)) == len(names) == 2


def test_a_long_list_of_ranges_may_follow_those_of_a_walk(target):
    ranges = "[ranges(listed, module.core_layout), [8 * n .. 8 * n + 1 for n in 0 .. 110]]"
    text = f"{LISTED}check c {{ measure memory(@_stext, length: 4KiB, ignore: {ranges}) }}"
    assert len(only_check(text, target).steps[-1].data) == 111


def test_a_member_from_a_later_release_is_kept():
    bundle = Bundle.read(FORMATS / "version-1.bundle")
    bundle.plan["checks"][0]["later"] = [1]
    again = Bundle.from_bytes(bundle.to_bytes())
    assert again.typed_plan.checks[0].name == "idtr"
    assert summarise(again, 1, 150, 12)["checks"][0]["later"] == [1]


@pytest.mark.parametrize(
    ("member", "value", "named"),
    [("primitive", "0", "checks.0.steps.0.primitive"), ("primitive", 99, "that it lacks")],
)
def test_a_plan_that_is_not_valid_counts_as_damaged(member, value, named):
    bundle = Bundle.read(FORMATS / "version-1.bundle")
    bundle.plan["checks"][0]["steps"][0][member] = value
    with pytest.raises(RimmError, match=named) as error:
        summarise(Bundle.from_bytes(bundle.to_bytes()), 1, 150, 12)
    assert error.value.kind == ErrorKind.DAMAGED


def plugin_with(folder, old, new):
    manifest = (FORMATS / "plugin/plugin.toml").read_text()
    assert old in manifest
    (folder / "plugin.toml").write_text(manifest.replace(old, new))
    return [folder]


@pytest.mark.parametrize("kind", ["same", "allow", "reference"])
def test_a_judge_that_a_manifest_does_not_fill_is_refused_at_load(target, tmp_path, kind):
    pack = api.Pack.from_text("check c { measure msr(1) }")
    with pytest.raises(RimmError, match=rf"toml:\d+: the judge `{kind}` has nothing") as refused:
        api.check(pack, target, plugins=plugin_with(tmp_path, "verdict", kind))
    assert "compile step" in refused.value.cure


def test_a_diagnostics_code_does_not_follow_from_its_words(target, tmp_path):
    plugins = plugin_with(tmp_path, "parameters.function", "parameters.empty_slot")
    for arguments, code in [("-1, 1 .. 2", "bad-value"), ("1, 1 .. 1", "empty-range")]:
        pack = api.Pack.from_text(f"check c {{ measure detour({arguments}) }}")
        (found,) = api.check(pack, target, plugins=plugins).diagnostics
        assert found.code.slug == code
