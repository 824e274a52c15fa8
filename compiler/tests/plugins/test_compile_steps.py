"""A plugin's compile step: what it can add, when it runs, and how it fails."""

import ast
import re

import pytest

import rimmkit
from guides import blocks
from harness import FORMATS, ROOT
from rimm_compiler import api
from rimm_compiler.api import RimmError
from rimm_compiler.driver import build
from rimm_compiler.plugins import load_catalog, load_plugin

DECLARED = """
[compile]
step = "compile.py"

[functions.twice]
parameters = "n: integer, mode?: 'fast' | 'slow'"
doc = "Twice as much."
"""
TWICE = """from rimm_compiler import sdk

def twice(call, plugin):
    return sdk.values.Integer(2 * call.constant("n"))
"""
USES = "check c { measure msr(1) expect acme.twice(21) }"


@pytest.fixture
def with_step(write_plugin):
    def write(source=TWICE, declared=DECLARED, **more):
        folder = write_plugin(more=declared, **more)
        (folder / "compile.py").write_text(source)
        return folder

    return write


def checked(text, target, *plugins):
    return api.check(api.Pack.from_text(text), target, plugins=plugins)


def expected(target, plugin):
    result = checked(USES, target, plugin)
    assert result.ok, result.diagnostics
    return result.checks[0].judge.any_of[0].value


def test_a_function_is_called_with_its_namespace(with_step, target):
    plugin = with_step()
    assert expected(target, plugin) == 42
    (bare,) = checked(USES.replace("acme.", ""), target, plugin).diagnostics
    assert "acme.twice" in bare.help


def test_a_plugin_cannot_take_a_word_of_the_language(with_step, target):
    plugin = with_step(TWICE.replace("twice", "bit"), DECLARED.replace("twice", "bit"))
    text = "check c { measure msr(1) expect [bit(3), acme.bit(3)] }"
    assert [x.value for x in checked(text, target, plugin).checks[0].judge.any_of] == [8, 6]


def test_a_step_fills_a_table_and_chooses_the_judge(with_step, target):
    source = """from rimm_compiler import sdk

def measure(call, plugin):
    banner = call.target.read(call.target.symbols.get("linux_banner").address, 5)
    return sdk.Measurement(sdk.step_of(call, plugin, rows=banner), sdk.Expect((banner,)))
"""
    table = '[parameters.rows]\ntype = "table"\ndoc = "Rows."\n[compile]\nstep = "compile.py"\n'
    plugin, text = with_step(source, table), "check c { measure probe(1) }"
    (check,) = checked(text, target, plugin).checks
    assert check.steps[0].data[0].bytes == check.judge.any_of[0].bytes == b"Linux".hex()
    assert checked(text, None, plugin).ok


def test_a_measurement_can_pass_its_walk_and_fields_on(with_step, target):
    declared = """[parameters.over]\ntype = "walk"\ndoc = "A walk."
[parameters.field]\ntype = "field"\ndoc = "A field."
[compile]\nstep = "compile.py"
[measurements.each]\nparameters = "over: walk, field: field"\ndoc = "Each."
"""
    source = """from rimm_compiler import sdk

def each(call, plugin):
    return sdk.Measurement(sdk.step_of(call, plugin, count=1), sdk.BaselineJudge())
"""
    arguments = "list(@modules, link: module.list), module.state"
    text = (
        f"check a {{ measure acme.each({arguments}) }} check b {{ measure probe(1, {arguments}) }}"
    )
    a, b = checked(text, target, with_step(source, declared)).checks
    assert a.steps == b.steps != ()


def test_only_a_plugin_that_was_named_runs_and_only_when_it_is_called(with_step, target, tmp_path):
    ran = tmp_path / "ran"
    plugin = with_step(f"open({str(ran)!r}, 'w').close()\n{TWICE}")
    catalog = load_catalog(untrusted=[plugin])

    def faults(text, on):
        found = build([api.Pack.from_text(text)], on, catalog=catalog).diagnostics
        return [x for x in found if x.severity == "error"]

    for text in (USES, "check c { measure probe(1) }"):
        assert faults(text, None) == []
        (refusal,) = faults(text, target)
        assert "you did not name it" in refusal.message
        assert "--plugin" in refusal.help
    assert "must be an integer" in faults(USES.replace("21", '"a"'), None)[0].message
    assert checked("check c { measure msr(1) }", target, plugin).ok
    assert not ran.exists()
    assert expected(target, plugin) == 42
    assert ran.exists()


def test_a_python_file_that_the_manifest_does_not_name_never_runs(with_step, target):
    assert checked("check c { measure probe(1) }", target, with_step("1 / 0", "")).ok


def test_what_is_cached_follows_the_step_and_the_key(with_step, target, tmp_path, monkeypatch):
    monkeypatch.setenv("RIMM_CACHE", str(tmp_path / "cache"))
    made = tmp_path / "made"
    source = f"""import os
from rimm_compiler import sdk

def make():
    with open({str(made)!r}, "a") as log:
        log.write("x")
    return bytes([1])

def twice(call, plugin):
    return sdk.values.Integer(sdk.cached(call, plugin, os.environ["PROBE_KEY"], make)[0])
"""
    edited = source.replace("[1]", "[2]")
    for text, key, value, times in [
        (source, "a", 1, 1),
        (source, "a", 1, 1),
        (edited, "a", 2, 2),
        (edited, "b", 2, 3),
    ]:
        monkeypatch.setenv("PROBE_KEY", key)
        plugin = with_step(text)
        assert (expected(target, plugin), len(made.read_text())) == (value, times)
    assert not (plugin / "__pycache__").exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "ZeroDivisionError: division by zero mend .*compile.py:2"),
        ("raise SystemExit(0)", "SystemExit: 0 mend .*compile.py:2"),
        ("return 42", "returned int it must return a `Value`"),
        ("raise call.error('n', 'too odd', 'try 2')", "^too odd try 2$"),
    ],
)
def test_a_failing_step_is_an_error_at_the_call(with_step, target, body, words):
    result = checked(USES, target, with_step(f"def twice(call, plugin):\n    {body}\n"))
    (found,) = result.diagnostics
    assert re.search(words, f"{found.message} {found.help}")
    assert result.bundle is None


def test_a_step_prints_to_standard_error(with_step, target, capsys):
    expected(target, with_step(f"print('hello')\n{TWICE}"))
    assert capsys.readouterr() == ("", "hello\n")


def test_plugin_test_fails_a_step_that_does_not_load(with_step):
    (outcome,) = rimmkit.plugin.test(with_step(f"import no_such_package\n{TWICE}")).tests
    assert (outcome.stage, outcome.status) == ("step", "failed")
    assert "compile.py:1" in outcome.detail


@pytest.mark.parametrize(
    ("source", "old", "new", "words"),
    [
        ("def other(): pass", "", "", r"toml:\d+: .*defines no `twice`"),
        ("\ndef twice(:", "", "", r"compile.py:2: "),
        (TWICE, '"compile.py"', '"absent.py"', "there is no .*absent.py"),
        (TWICE, '"compile.py"', '"../compile.py"', "beside the manifest"),
        (TWICE, '[compile]\nstep = "compile.py"', "", r"under \[compile\]"),
        (TWICE, "n: integer", "n: integr", "`integr` is not a type.*integer"),
        (TWICE, "n: integer", "n integer", "is not like"),
        (TWICE, "mode?", "n?", "only once"),
        (TWICE, "twice", "lambda", "cannot name a call"),
        (TWICE.replace("twice", "probe"), "twice", "probe", "both define `acme.probe`"),
    ],
)
def test_a_faulty_declaration_is_refused_at_load(with_step, source, old, new, words):
    with pytest.raises(RimmError, match=words):
        load_catalog([with_step(source, DECLARED.replace(old, new))])


def test_a_step_is_read_as_an_editor_saved_it(with_step, target):
    assert expected(target, with_step("\ufeff" + TWICE.replace("\n", "\r\n"))) == 42


def test_neither_the_compiler_nor_the_runtime_names_a_plugin_that_has_its_own_judge():
    sources = [*ROOT.glob("compiler/rimm*/**/*.py"), *ROOT.glob("runtime/*/src/**/*.rs")]
    naming = re.compile(r'"rimm[./](code|ima|file_pages)"')
    shipped = [path for path in sources if "tests" not in str(path.relative_to(ROOT))]
    assert len(shipped) > 100
    assert [path for path in shipped if naming.search(path.read_text(encoding="utf-8"))] == []


def test_built_in_steps_use_only_what_any_plugin_can():
    steps = [x.compile_step for x in load_catalog() if x.compile_step]
    nodes = [node for step in steps for node in ast.walk(ast.parse(step.read_text()))]
    imported = {x.name for node in nodes if isinstance(node, ast.Import) for x in node.names}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            imported |= {f"{node.module}.{x.name}" for x in node.names}
    ours = {name for name in imported if name.startswith("rimm")}
    assert ours and all(name.startswith("rimm_compiler.sdk") for name in ours)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("code", "{}code(@_stext .. @_etext)"),
        ("code", "{}tracing()"),
        ("ima", "{}ima(listed, module.init, module.state, module.name, LIST)"),
        ("file_pages", "{}file_pages(listed, 1, 2, 3, 4, module.name, LIST)"),
    ],
)
def test_a_copy_of_a_built_in_plugin_compiles_to_the_same(kernel, tmp_path, name, call):
    copy = rimmkit.plugin.new(tmp_path / name, namespace="acme", copy=name)
    assert load_plugin(copy.folder).identity == f"acme/{name}"
    signed = FORMATS / "allowlist"
    call = call.replace("LIST", f'"{signed / "1.allowlist"}", "{signed / "1.pub"}"')
    text = f"let listed = list(@modules, link: module.list) check c {{{{ measure {call} }}}}"
    ours, theirs = (
        checked(text.format(namespace), api.load_target(kernel), copy.folder).bundle
        for namespace in ("rimm.", "acme.")
    )
    assert f"acme/{name}" in [x["name"] for x in theirs.plan["primitives"]]
    for bundle in (ours, theirs):
        assert bundle.plan["checks"][0].pop("fingerprint")
    assert (ours.plan["checks"], ours.sections) == (theirs.plan["checks"], theirs.sections)
    drills = ([(x["name"], x.get("sure")) for x in y.plan["drills"]] for y in (ours, theirs))
    assert next(drills) == next(drills) != []


def test_the_guide_shows_the_example_as_it_is():
    files = {}
    for block in blocks("references"):
        files[block.title] = files.get(block.title, "") + block.text
    del files[""]
    assert {name: (ROOT / "examples/plugins" / name).read_text() for name in files} == files
