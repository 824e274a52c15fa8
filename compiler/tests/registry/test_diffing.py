"""The diff of two releases names each Check that changes, and no other."""

import re
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import ROOT
from rimm_compiler import api, plan
from rimm_compiler.pack import Pack, load_pack, shipped_pack_names
from rimm_dsl import syntax
from rimm_dsl.clauses import SEVERITIES
from rimm_lab.xen import fetch_xen
from rimm_registry.contents import read_contents
from rimm_registry.diffing import Side, compare
from rimm_registry.diffing.differences import may_have_baseline
from rimm_registry.diffing.meaning import meaning_of
from rimm_registry.diffing.versions import understatement

SEEDED = {"derandomize": True, "database": None, "deadline": None}


def differences(old, new, targets=()):
    return compare(Side(Pack.from_text(old)), Side(Pack.from_text(new)), targets)


CHECK = """param period = 2s
let paths = ["/a", "/b"]
export let bits = bit(16) | bit(18)
for name, at, size in [["one", @idt_table, 4KiB], ["two", @sys_call_table, 2KiB]] {
  let half = size / 2
  check "${name}" { every period measure memory(at, length: half) }
}
check flags { severity high when has(@x) measure register(cr0, mask: bits) expect 0 }
check path { title "Path" measure value(@modprobe_path, text: 256) expect paths }
trigger any { detect flags or path }
"""
RESTART = "; any baseline starts again"


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("2s", "1d", [f"weakens check {x}: every goes from 2s to 1d" for x in ("one", "two")]
         + ["changes parameter period: value goes from 2s to 1d"]),
        ("2s", "2000ms", []),
        ('"/b"', '"/b", "/tmp/x"', ['weakens check path: expect gains "/tmp/x"']),
        (', "/b"', "", ['changes check path: expect loses "/b"']),
        ("2KiB", "1KiB", [f"weakens check two: length goes from 1KiB to 512{RESTART}"]),
        ("@idt_table", "@x",
         [f"changes check one: what memory is given goes from @idt_table to @x{RESTART}"]),
        (" | bit(18)", "", ["weakens check flags: mask goes from 0x50000 to 0x10000",
                            "changes export bits: value goes from 0x50000 to 0x10000"]),
        ("high", "low", ['weakens check flags: severity goes from "high" to "low"']),
        ("has(@x)", "has(@y)", ["changes check flags: what has is given goes from @x to @y"]),
        ('title "Path"', 'title "Path" when false', ["weakens check path: when false is new"]),
        ('"Path"', '"The path"', ["rewords check path: title"]),
        ('"two"', '"calls"', ["renames check two to calls: any baseline starts again"]),
        ("bits", "mask", ["renames export bits to mask"]),
        ("paths", "allowed", []),
        ("flags or", "flags and",
         ["changes trigger any: detect goes from flags or path to flags and path"]),
    ],
)  # fmt: skip
def test_each_change_is_told_by_its_kind(old, new, lines):
    assert [found.line for found in differences(CHECK, CHECK.replace(old, new))] == lines


RULES = """let below = list(top.children, each: top, link: t.sibling)
let tree = descendants(below, of: top, parent: t.parent, with_root: true)
let held(rules) = track(tree, key: t.pid, fixed: rules, never_rises: t.uid, gone: keep)
check over_time { measure held([t.a, t.b]) }
check alone { measure unique(others, key: t.cred) }
check sizes { measure group(others, by: t.uid) expect 1 .. 9 }
"""


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        (", t.b]", "]", "weakened over_time"),
        (", t.b]", ", t.b, t.c]", "changed over_time"),
        (", never_rises: t.uid", "", "weakened over_time"),
        ("gone: keep", "gone: forget", "weakened over_time"),
        (", gone: keep", "", "weakened over_time"),
        ("gone: keep", "gone: report, new: report", "changed over_time"),
        ("gone: keep", "gone: keep, unless_changed: t.id", "weakened over_time"),
        ("key: t.pid", "key: [t.pid, t.uid]", "weakened over_time"),
        ("with_root: true", "with_root: false", "weakened over_time"),
        ("with_root: true", "with_root: true, depth: 2", "weakened over_time"),
        ("key: t.cred", "key: t.cred, unless_same: t.uid", "weakened alone"),
        ("1 .. 9", "1 .. 99", "weakened sizes"),
        ("by: t.uid", "by: t.uid, distinct: t.pid", "weakened sizes"),
    ],
)
def test_rules_about_elements_are_followed_through_a_pack_s_own_functions(old, new, told):
    (found,) = differences(RULES, RULES.replace(old, new))
    assert f"{found.change} {found.name}" == told
    assert found.restarts_baseline == (found.name == "over_time")
    assert differences(RULES, RULES.replace("held", "kept").replace("rules", "x")) == []


def test_a_reference_file_counts_by_its_content():
    folder = ROOT / "examples/plugins/golden/pack"
    files = {x.name: x.read_bytes() for x in folder.iterdir()}

    def changes(edit):
        sides = (Side(Pack.from_files(Path("golden"), x)) for x in (files, files | edit))
        return compare(*sides)

    assert changes({"README.md": b"Other words."}) == []
    on_disk = Side(load_pack(next(folder.glob("*.rimm"))))
    assert compare(on_disk, Side(Pack.from_files(folder, files))) == []
    (found,) = changes({"hex_digits.bin": b"0123456789ABCDEG"})
    assert found.name == "hex_digits"
    assert 'file goes from "hex_digits.bin" (content ' in found.line


def test_a_loop_that_a_kernel_decides_counts_as_a_guard():
    text = "for n in (if has(@a) then [1] else []) { check c { measure register(idtr) } }"
    assert [found.name for found in differences(text, text.replace("@a", "@b"))] == ["c"]


def test_a_kernel_tells_which_checks_stop_running(kernel):
    text = "check c { when has(@idt_table) measure register(idtr) }"
    (found,) = differences(text, text.replace("idt_table", "no_such"), [api.load_target(kernel)])
    assert (found.change, found.restarts_baseline) == ("weakened", False)
    assert "no longer runs on Linux 6.1" in found.line


@pytest.mark.parametrize(
    ("old", "new", "versions", "least"),
    [
        ('"two"', '"calls"', ("1.2.3", "1.9.0"), "2.0.0"),
        ('"two"', '"calls"', ("0.2.3", "0.2.4"), "0.3.0"),
        ('"two"', '"calls"', ("1.2.3", "2.0.0rc1"), None),
        ('"two"', '"calls"', ("2.0.0rc1", "2.0.0"), None),
        ("high", "low", ("1.2.3", "1.2.4"), "1.3.0"),
        ("high", "low", ("0.2.3", "0.2.4"), None),
        ("high", "critical", ("1.2.3", "1.2.4"), None),
    ],
)
def test_a_version_must_own_up_to_its_changes(old, new, versions, least):
    why = understatement(*versions, differences(CHECK, CHECK.replace(old, new)))
    assert (why and re.search(r"which need (\S+):", why)[1]) == least


@cache
def files_of(name):
    return read_contents(name).files


@cache
def side(name, edited=None, path=None, text=None):
    """A shipped pack, where one file of it or of a pack that it imports may have another text."""

    def resolve(other):
        files = files_of(other) | ({path: text} if other == edited else {})
        return Pack.from_files(Path(other), files)

    return Side(resolve(name), cache(resolve))


def other_text(node):
    """Something else that may stand in this node's place."""
    match node:
        case syntax.Number(unit="duration"):
            return f"{node.value * 2}ms"
        case syntax.Number(unit="integer" | "size"):
            return str(node.value + 1)
        case syntax.Name(text=text) if text in SEVERITIES:
            return SEVERITIES[SEVERITIES.index(text) - 1]
        case syntax.Symbol():
            return "@no_such_symbol" if len(node.span.text) % 2 else "@_etext"
        case syntax.Call(function=syntax.Word(text="has")):
            return f"(not {node.span.text})"
        case syntax.String(parts=(str(text),)) if text.startswith("/"):
            return '"/elsewhere"'
    return None


@cache
def edits(name):
    """Each single change to a pack, outside its tests."""
    found = []
    for path, tree in side(name).pack.trees.items():
        text = tree.span.source.text
        tests = {
            id(x) for test in tree.walk() if isinstance(test, syntax.Test) for x in test.walk()
        }
        for node in tree.walk():
            if id(node) not in tests and (other := other_text(node)):
                found.append((name, path, text[: node.span.start] + other + text[node.span.end :]))
    return found


def compiled(one, target):
    """What the compiler itself makes of each Check, which is the measure of the diff."""
    checks = api.check(one.pack, target, resolve=one.resolve).checks
    # The rest of a Check holds numbers that depend on its neighbours.
    facts = {"fingerprint", "severity", "every_ms", "priority", "sample", "settle_ms"}
    return {x.name: x.model_dump(include=facts) for x in checks if not x.imported}


def assert_named(name, edit, target):
    old, new = side(name), side(name, *edit)
    before, after = compiled(old, target), compiled(new, target)
    changed = {x for x in {*before, *after} if before.get(x) != after.get(x)}
    found = compare(old, new)
    assert changed <= {x for one in found for x in (one.name, one.new_name)}
    return changed


def target_of(name, kernel):
    if name == "xen":
        return api.load_target(fetch_xen(), symbols=f"{fetch_xen()}.map")
    return api.load_target(kernel)


@pytest.mark.parametrize("count", [3, pytest.param(60, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", shipped_pack_names())
def test_one_change_in_a_shipped_pack_always_names_its_checks(name, count, kernel):
    target, seen = target_of(name, kernel), set()

    @settings(max_examples=count, **SEEDED)
    @given(st.integers(0, 1 << 30))
    def holds(number):
        seen.update(assert_named(name, edits(name)[number % len(edits(name))], target))

    holds()
    assert seen


def test_a_change_that_comes_through_an_import_names_the_checks(kernel):
    text = (
        files_of("linux-hooks")["code.rimm"]
        .decode()
        .replace("module.list)", "module.list, limit: 99)")
    )
    assert assert_named("linux-hidden", ("linux-hooks", "code.rimm", text), api.load_target(kernel))


@pytest.mark.parametrize("name", shipped_pack_names())
def test_comments_and_layout_name_nothing(name):
    @settings(max_examples=3, **SEEDED)
    @given(st.randoms(use_true_random=False), st.sampled_from(["  ", " # a note\n", "\n\n"]))
    def holds(random, filler):
        files = dict(files_of(name))
        for path, tree in side(name).pack.trees.items():
            text = tree.span.source.text
            ends = [x.span.end for x in tree.walk() if isinstance(x, syntax.Clause | syntax.Item)]
            for end in sorted(ends[random.randrange(3) :: 3], reverse=True):
                text = text[:end] + filler + text[end:]
            files[path] = text
        moved = Pack.from_files(Path(name), files)
        assert not moved.diagnostics
        assert compare(side(name), Side(moved)) == []

    holds()


@pytest.mark.parametrize("name", shipped_pack_names())
def test_it_knows_without_a_kernel_which_checks_there_are_and_which_have_baselines(name, kernel):
    checks = [x for x in api.check(name, target_of(name, kernel)).checks if not x.imported]
    assert {x.name for x in compare(None, side(name))} >= {x.name for x in checks}
    meaning = meaning_of(side(name))
    for check in (x for x in checks if isinstance(x.judge, plan.BaselineJudge)):
        assert may_have_baseline(meaning["check", check.name], side(name)), check.name
    assert not [name for _, name in meaning if "${" in name]
