"""Each diagnostic has an input in `diagnostics/`, its output beside it, and a docs entry."""

import copy
import re
from pathlib import Path

import pytest

from golden import assert_current, assert_parts_current, markdown_table
from harness import ROOT
from rimm_compiler import api
from rimm_compiler.matrix import build_matrix
from rimm_dsl.codes import Code

CASES = Path(__file__).parent / "diagnostics"


def lacking(target, **facts):
    """The Target as if it had been built with other options."""
    other = copy.copy(target)
    vars(other).pop("types", None)
    vars(other).update(facts, key=f"{target.key}-{'-'.join(facts)}")
    return other


@pytest.mark.parametrize("code", Code, ids=lambda code: code.slug)
def test_output(code, target, target_612, catalog, monkeypatch):
    monkeypatch.chdir(CASES)
    pack = api.find_pack(Path(code.slug if Path(code.slug).is_dir() else f"{code.slug}.rimm"))
    targets = {
        Code.SKIPPED_EVERYWHERE: [target, target_612],
        Code.TARGET: [lacking(target, has_types=False)],
        Code.UNKNOWN_PATCH_SITES: [lacking(target, missing_symbol_hint=lambda: "No data symbols.")],
    }.get(code, [target])
    found = build_matrix([pack], targets, catalog=catalog).diagnostics
    assert {diagnostic.code for diagnostic in found} == {code}
    # What differs between the builds of one kernel series is left out.
    text = re.sub(r"(Linux 6\.\d+)[^\s:]+", r"\1", "\n".join(map(str, found)))
    assert_current(CASES / f"{code.slug}.txt", re.sub(r"0xffffffff8\w+", "0xffffffff8...", text))


def test_the_docs_have_each_one():
    rows = [(f"[{x.number}](#{x.number.lower()}-{x.slug})", f"`{x.slug}`", x.summary) for x in Code]
    shown = {x: (CASES / f"{x.slug}.txt").read_text() for x in Code}
    entries = [f"## {x.number} {x.slug}\n\n{x.summary}\n\n```text\n{shown[x]}```" for x in Code]
    parts = {"codes": "\n\n".join([markdown_table(["Code", "Name", "Meaning"], rows), *entries])}
    assert_parts_current(ROOT / "docs/reference/diagnostics.md", parts)


CR4 = "check c { measure register(cr4) }"


@pytest.mark.parametrize(
    ("text", "silenced"),
    [
        (f"# lint: allow unmasked-cr4\n{CR4}", True),
        (f"{CR4}  # lint: allow unused-let, W601", True),
        (f"# lint: allow W601\nfor n in [1] {{\n{CR4}\n}}", True),
        (f"for n in [1] {{\nlet _a = 1\n# lint: allow W601\n{CR4}\n}}", True),
        (f"# lint: allow unused-let\n{CR4}", False),
        (f"let _a = 1  # lint: allow W601\n{CR4}", False),
        (f"{CR4}\n# lint: allow W601\nlet _a = 1", False),
    ],
)
def test_a_comment_silences_one_lint_in_one_definition(faults, text, silenced):
    assert faults(text, None) == ([] if silenced else ["unmasked-cr4"])


def test_no_comment_silences_an_error(faults):
    assert faults("# lint: allow missing-clause\ncheck c {}", None) == ["missing-clause"]


def test_what_is_sound_gets_no_lint(faults):
    text = """let other = @absent
        check idtr { measure register(idtr) on demand }
        check idt { measure memory(@idt_table, length: 4KiB) }
        check rodata { measure memory(if true then @__start_rodata .. @__end_rodata else other) }
        trigger t { detect idtr or idt or rodata }"""
    assert faults(text) == []


def test_control_characters_in_the_source_are_shown_and_not_obeyed(compiled):
    (found,) = compiled('check a { measure value(@"\x1b[2J") }').diagnostics
    assert "\x1b" not in str(found) and r"\x1b[2J" in str(found)
