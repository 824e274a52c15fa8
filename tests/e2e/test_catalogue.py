"""What every shipped pack promises, and the docs' catalogue of their Checks."""

import re

import pytest

from golden import assert_parts_current, markdown_table
from harness import ROOT
from rimm_compiler import api
from rimm_compiler.pack import shipped_pack_names
from rimm_compiler.pack.reformat import files_to_format, reformat

NAMES = shipped_pack_names()
# The packs for other systems are listed as they check with no Target.
LINUX = [name for name in NAMES if name.startswith("linux-")]


@pytest.fixture(scope="module")
def targets(kernel, kernel_612):
    return {"6.1": api.load_target(kernel), "6.12": api.load_target(kernel_612)}


@pytest.fixture(scope="module")
def compiled(targets):
    """For each pack, its compilation for each kernel."""
    return {
        name: {key: api.check(name, target) for key, target in targets.items()}
        if name in LINUX
        else {"": api.check(name)}
        for name in NAMES
    }


def own_checks(results):
    found = {check.name: check for result in results.values() for check in result.checks}
    return [check for check in found.values() if not check.imported]


@pytest.mark.parametrize("name", NAMES)
def test_a_pack_is_formatted_and_has_no_diagnostic(compiled, name):
    paths = files_to_format(api.find_pack(name).path)
    assert [path.name for path in paths if reformat(path).changed] == []
    for result in (api.check(name), *compiled[name].values()):
        assert "".join(map(str, result.diagnostics)) == ""


@pytest.mark.parametrize("name", NAMES)
def test_each_check_is_described_and_has_a_drill(compiled, name):
    lacking = []
    for result in compiled[name].values():
        outcomes = [outcome for test in result.tests for outcome in test.expect]
        drilled = {x.check for x in outcomes if x.status == "changed"}
        for number, check in enumerate(result.checks):
            has = {key: getattr(check, key) for key in ("title", "description", "false_positives")}
            has["ATT&CK tag"] = any(tag.startswith("attack.t") for tag in check.tags)
            has["drill"] = number in drilled or check.skipped
            if not check.imported:
                lacking += [f"{check.name}: {key}" for key, found in has.items() if not found]
    assert lacking == []


def test_there_are_at_least_fifty_checks(compiled):
    assert sum(len(own_checks(results)) for results in compiled.values()) >= 50


def prose(text):
    """One line of Markdown, in which only code spans are markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([\\*_\[\]|])", r"\\\1", x).replace("<", "&lt;") for x in parts[::2]]
    return "`".join(parts)


def schedule(entry):
    ms = entry.every_ms
    return "on demand" if not ms else f"{ms // 60_000} min" if ms > 60_000 else f"{ms / 1000:g} s"


def entry(check, results):
    techniques = [tag[7:].upper() for tag in check.tags if tag.startswith("attack.")]
    facts = [f"Severity {check.severity}; runs {'every ' * bool(check.every_ms)}{schedule(check)}"]
    facts += [f"ATT&CK: {', '.join(techniques)}"]
    facts += [f"False positives: {prose(' '.join(check.false_positives))}"]
    if check.judge and check.judge.kind in ("baseline", "track"):
        facts += [f"First value: {'held to a rule' if check.initially else 'trusted'}"]
    for kernel, result in results.items():
        skipped = (x for x in result.checks if x.name == check.name and x.skipped)
        facts += [f"Skipped on {kernel}: {prose(x.skipped)}" for x in skipped]
    text = f"**{prose(check.title)}.** {prose(check.description)}"
    return "\n".join([f"### `{check.name}`", "", text, "", *(f"- {fact}" for fact in facts)])


def section(name, results):
    yield f"## {name}"
    yield prose(api.find_pack(name).manifest.pack.description)
    yield from (entry(check, results) for check in own_checks(results))
    if triggers := next(iter(results.values())).triggers:
        rows = [(f"`{x.name}`", prose(x.title), schedule(x)) for x in triggers]
        yield f"### Triggers of {name}"
        yield markdown_table(["Trigger", "Hypothesis", "Every"], rows)


def test_the_catalogue_is_current(compiled):
    rows = [(f"[{name}](#{name})", str(len(own_checks(compiled[name])))) for name in NAMES]
    sections = [part for name in NAMES for part in section(name, compiled[name])]
    text = "\n\n".join([markdown_table(["Pack", "Checks"], rows), *sections])
    assert_parts_current(ROOT / "docs/reference/catalogue.md", {"checks": text})
