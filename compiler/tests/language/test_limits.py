"""No input ends in a traceback, or keeps the compiler busy without end."""

import pytest
from hypothesis import given, settings

from language_strategies import damaged, programs, seeded, untidy
from rimm_compiler import driver
from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering import units
from rimm_compiler.lowering.compile_steps import with_plugins
from rimm_compiler.lowering.primitives import signature_of
from rimm_compiler.plugins import load_catalog
from rimm_dsl import evaluator


def doubling(first, twice, times=200):
    lets = [f"let a{n + 1} = {twice.format(f'a{n}')}" for n in range(times)]
    return "\n".join([f"let a0 = {first}", *lets, f"check c {{ measure msr(1) expect a{times} }}"])


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (4 << 20) + "\n", "4 MiB"),
        (doubling("[1]", "[{0}, {0}]"), "1,000,000 items"),
        (doubling("[]", "[{0}, {0}]"), "1,000,000 items"),
        (doubling('"x"', "{0} + {0}"), "65,536 characters"),
        (doubling("read(@jiffies)", "{0} * {0}"), "1000 operations"),
        (doubling("@modules", "deref({0})"), "64 reads"),
        (doubling("1", "[{0}]", 2000), "64"),
        ("\n".join(reversed(doubling("1", "{0}", 3000).split("\n"))), "too deeply"),
        ("for n in 0 .. 0xffffffffffff {}", "1,000,000 turns"),
        ('for n in 0 .. 100001 { check "c${n}" {} }', "100,000 Checks"),
        ("check c {}\n" * 100_001, "100,000 Checks"),
        ('for n in 0 .. 2000 { check "-${n}" { measure msr(1) } }', "1,000 diagnostics"),
    ],
    ids=lambda value: value[:20],
)
def test_each_limit_is_named(compiled, text, limit):
    errors = [x.message for x in compiled(text).diagnostics if x.code.slug == "limit"]
    assert errors and limit in errors[0]


@pytest.mark.parametrize(
    ("clauses", "cure"),
    [
        ("measure memory(@_stext, length: 20MiB) granule 16", "`granule 32`"),
        ("measure memory(deref(@modules), length: 16MiB) granule 16 sample 1%", "`granule 32`"),
        ("measure physical(8, length: 16MiB - 16) granule 16", "`granule 32`"),
        ("measure physical(0, length: 20GiB)", "`granule 32768`"),
        ("measure physical(0, length: 2048GiB)", "share it out"),
        ("measure memory(@_stext, 1MiB, [n .. n + 1 for n in 0 .. 5000])", "shorten the lists"),
    ],
)
def test_what_no_scan_could_run_is_refused_with_or_without_a_kernel(
    compiled, target, clauses, cure
):
    for on in (None, target):
        result = compiled(f"check c {{ {clauses} }}", on)
        (found,) = result.diagnostics
        assert found.code.slug == "limit" and cure in found.help
        assert result.runnable is None


def test_loops_that_make_nothing_are_bounded_too(compiled, monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_WORK", 10_000)
    (found,) = compiled("for a in 0 .. 999999 { for b in 0 .. 999999 {} }").diagnostics
    assert "operations" in found.message


def test_the_limit_on_checks_is_not_off_by_one(faults, monkeypatch):
    monkeypatch.setattr(units, "MAX_CHECKS", 3)
    assert faults('for n in 0 .. 3 { check "c${n}" { measure msr(1) } }') == []


def test_the_deepest_nesting_allowed_compiles(plan):
    nested = "1"
    for _ in range(62):
        nested = f"min(1 | 1 ^ 0 & 1 + 1 * {nested}, 1)"
    assert plan(f"check c {{ measure msr({nested}) }}")["checks"][0]["steps"]


def anything():
    plugins = list(load_catalog())
    definitions = {**LANGUAGE.functions, **LANGUAGE.lazy_functions}
    others = [
        *LANGUAGE.tampers.values(),
        *with_plugins(LANGUAGE, load_catalog()).measurements.values(),
    ]
    calls = [x.signature for x in others] + [signature_of(plugin) for plugin in plugins]
    signatures = calls + [x.signature for x in definitions.values()]
    names = {x.name for signature in signatures for x in signature.parameters if x.name[0] != "."}
    texts = untidy(programs(sorted(definitions), sorted({x.name for x in calls}), sorted(names)))
    return texts | texts | damaged(texts)


@settings(seeded, max_examples=120)
@given(anything())
def test_any_program_compiles_or_gets_diagnostics(compiled, target, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "symbol_section", lambda *_: b"")
        for on in (None, target):
            result = compiled(text, on)
            assert all(str(diagnostic) for diagnostic in result.diagnostics)
            assert (result.bundle is not None) == (result.ok and on is not None)
            assert not result.runnable or b"undecided" not in result.runnable.to_bytes()
            assert not result.runnable or all(
                x.steps or x.skipped or x.error for x in result.checks
            )
