"""Functions that a pack defines, and a pack's own names against the built-in ones."""

import pytest

from harness import FORMATS
from rimm_compiler import api
from rimm_compiler.language import LANGUAGE
from rimm_compiler.library import functions
from rimm_compiler.lowering import clauses
from rimm_compiler.lowering.compile_steps import with_plugins
from rimm_compiler.plugins import load_catalog
from rimm_dsl import evaluator, values
from rimm_dsl.formatter import format_source
from rimm_dsl.source import Source


def planned(text, target, **options):
    return api.compile(api.Pack.from_text(text), target, **options).typed_plan


def faults(text, target=None):
    return api.check(api.Pack.from_text(text), target).diagnostics


def value_of(expression, definitions, target):
    (check,) = planned(
        f"{definitions} check c {{ measure msr(1) expect {expression} }}", target
    ).checks
    return [allowed.value for allowed in check.judge.any_of]


@pytest.mark.parametrize(
    ("definitions", "call", "plain"),
    [
        ("let f(a, b) = a - b", "f(5, 3)", "2"),
        ("let f(a, b,) = a - b", "f(b: 3, a: 5)", "2"),
        ("let f() = 7", "f()", "7"),
        ("let n = 2 let f(a, b = n) = a * b", "[f(3), f(3, 4)]", "[6, 12]"),
        ("let f(a) = a + 1", "f(f(f(0)))", "3"),
        ("let f(a) = g(a) + g(a + 1) let g(a) = a * 10", "f(1)", "30"),
        ("let n = 1 let f(a) = a + n", "[f(n) for n in [5]]", "6"),
        ("let n = 1 let f(n) = n", "f(9)", "9"),
        ("let f(a) = if has(a) then a else @limit", "[f(@absent), f(@table)]", "[@limit, @table]"),
        ('let f(name) = @"${name}"', 'f("limit")', "@limit"),
        ("let f(t) = sizeof(t) + offsetof(t.list)", "f(type(module))", "112"),
        ("let f(at, x) = read(at, x)", "f(@table, module.state)", "read(@table, module.state)"),
        ("let module(a) = a", "module(offsetof(module.list))", "8"),
        ("let f(bit) = bit(bit)", "f(3)", "8"),
        ("let min(a, b) = rimm.min(a, b) + 100", "min(1, 2)", "101"),
    ],
)
def test_a_call_gives_what_its_body_would(target, definitions, call, plain):
    assert value_of(call, definitions, target) == value_of(plain, "", target)
    assert not faults(f"{definitions} check c {{ measure msr(1) expect {call} }}")


def test_a_function_may_give_a_walk_a_measurement_or_a_tamper(target):
    with_functions = """
        let named(name) = list(@modules, link: module.list, where: module.name == name)
        let states(over) = walk(over, field: module.state)
        let state_of(name) = states(named(name))
        let hide(name) = unlink(named(name))
        check c { measure state_of("a") }
        test "t" { tamper hide("a") expect c changed }"""
    without = """
        let over = list(@modules, link: module.list, where: module.name == "a")
        check c { measure walk(over, field: module.state) }
        test "t" { tamper unlink(over) expect c changed }"""
    a, b = planned(with_functions, target), planned(without, target)
    assert a.checks == b.checks
    assert a.tests[0].tampers[0].changes == b.tests[0].tampers[0].changes
    assert not faults(with_functions)


def test_a_function_in_a_loop_sees_the_turn(target):
    text = 'for n in [1, 2] { let f(a) = a + n check "c${n}" { measure msr(1) expect f(10) } }'
    assert [check.judge.any_of[0].value for check in planned(text, target).checks] == [11, 12]


@pytest.mark.parametrize(("alias", "call"), [("as lib", "lib.f(1)"), ("", "f(1)")])
def test_an_imported_function_sees_the_names_of_its_own_pack(target, tmp_path, alias, call):
    (tmp_path / "lib.rimm").write_text("let n = 10 export let f(a) = a + n")
    text = f'import "lib.rimm" {alias} let n = 20 check c {{ measure msr(n) expect {call} }}'
    (tmp_path / "mine.rimm").write_text(text)
    (check,) = api.compile(tmp_path / "mine.rimm", target).typed_plan.checks
    assert check.judge.any_of[0].value == 11


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("export let f(a) = f(a)", "cycle", "cannot be recursive"),
        ("export let f(a) = g(a) let g(a) = f(a)", "cycle", "within itself"),
        ("export let f(a = f(1)) = a", "cycle", "within itself"),
        ("let f() = f() check c { measure f() }", "cycle", "within itself"),
        ("export let f(a) = b", "unknown-name", "`b`"),
        ("export let f(a, a) = a", "duplicate", "`a` is defined twice"),
        ("export let f(a) = a export let f = 1", "duplicate", "`f` is defined twice"),
        ("let f(a) = a export let x = f(1, 2)", "bad-argument", "the signature is `f(a)`"),
        ("let f(a, b = 1) = a export let x = f()", "bad-argument", "needs `a`"),
        ("let f(a) = a export let x = f", "type-mismatch", "call it: `f(a)`"),
        ("export let gate(a) = a export let x = gaet(1)", "unknown-function", "mean `gate`"),
        ("let f() = msr(1) export let x = f()", "unknown-function", "after `measure`"),
        ("let f() = 1 check c { measure f() }", "type-mismatch", "a primitive's call"),
        ("let f(a) = a", "unused-let", "`f` is never used"),
    ],
)
def test_a_mistake_is_found_with_or_without_a_kernel(target, text, code, words):
    for on in (None, target):
        found = faults(text, on)
        assert {x.code.slug for x in found} == {code}
        assert words in str(found[0])


def test_a_fault_that_an_argument_causes_shows_the_call():
    (found,) = faults('let f(a) = bit(a)\nlet g(a) = f(a)\nexport let x = g("1")')
    assert [label.span.text for label in found.labels] == ["a", "f(a)", 'g("1")']


def test_a_function_that_does_not_parse_is_not_also_unknown():
    assert [x.code.slug for x in faults("let f(a) = +\nexport let x = f(1)")] == ["syntax"]


def test_what_a_kernel_lacks_spoils_only_the_checks_that_call_for_it(target):
    text = """let f(old) = if old then @absent else @limit
        check a { measure value(f(true)) } check b { measure value(f(false)) }"""
    a, b = api.check(api.Pack.from_text(text), target).runnable.typed_plan.checks
    assert "no symbol `absent`" in a.error and b.steps


@pytest.mark.parametrize(
    ("body", "count", "limit"), [("{0}(a) + {0}(a)", 60, "operations"), ("{0}(a)", 3000, "deeply")]
)
def test_calls_are_bounded(monkeypatch, body, count, limit):
    monkeypatch.setattr(evaluator, "MAX_WORK", 20_000)
    lines = [f"export let f{n}(a) = {body.format(f'f{n + 1}')}" for n in range(count)]
    found = faults("\n".join([*lines, f"let f{count}(a) = a"]))
    assert any(x.code.slug == "limit" and limit in x.message for x in found)


def test_a_function_has_one_layout():
    tidy = "export let f(a, b = 1) = a + b\nlet g() = f(\n  1,\n)\n"
    assert format_source(Source("export let f (a,b=1)=a+b let g ( )=f (\n1,\n)")) == tidy


MEASUREMENTS = with_plugins(LANGUAGE, load_catalog()).measurements
BUILT_IN = sorted({*LANGUAGE.functions, *LANGUAGE.lazy_functions, *MEASUREMENTS, "memory"})


def test_a_pack_may_take_the_name_of_any_built_in_call(target):
    definitions = " ".join(f"let {name}() = {n}" for n, name in enumerate(BUILT_IN))
    calls = ", ".join(f"{name}()" for name in BUILT_IN)
    assert value_of(f"[{calls}]", definitions, target) == list(range(len(BUILT_IN)))


def test_a_new_register_gives_way_to_a_let(target, monkeypatch):
    monkeypatch.setattr(values, "REGISTERS", (*values.REGISTERS, "cr8"))
    assert value_of("cr8", "let cr8 = 8", target) == [8]


@pytest.mark.parametrize(
    ("definition", "severity"),
    [("", "urgent"), ('let urgent = "high"', "high"), ("let urgent = 1", "urgent")],
)
def test_a_new_choice_gives_way_to_a_let_that_could_stand_there(monkeypatch, definition, severity):
    chosen, choice = [], clauses.Clauses.choice

    def with_urgent(self, word, choices):
        if word != "severity":
            return choice(self, word, choices)
        chosen.append(choice(self, word, (*choices, "urgent")))

    monkeypatch.setattr(clauses.Clauses, "choice", with_urgent)
    faults(f"{definition} check c {{ severity urgent measure msr(1) }}")
    assert chosen == [severity]


def test_a_let_that_is_named_like_a_choice_may_depend_on_that_choice(target):
    lets = "let a = result(cpuid(1, register: eax)) let eax = a + 1"
    assert value_of("eax", lets, target) == value_of(
        "result(cpuid(1, register: eax)) + 1", "", target
    )


def test_a_new_measurement_gives_way_to_a_plugin(target, monkeypatch):
    monkeypatch.setitem(functions.EXTENSION.measurements, "detour", MEASUREMENTS["tracing"])
    text = (
        "check a { measure detour(@_stext, @_stext .. @_etext) } check b { measure rimm.detour() }"
    )
    a, b = planned(text, target, plugins=[FORMATS / "plugin"]).checks
    assert (a.judge.kind, b.judge.kind) == ("verdict", "reference")
