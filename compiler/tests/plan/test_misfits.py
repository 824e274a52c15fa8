"""A Check that does not fit a kernel is that Check's error, and the rest of its pack runs."""

import pytest

from harness import FORMATS
from rimm_compiler import api, plan
from rimm_compiler.pack import linux_pack_names

SOUND = "check sound { measure value(@limit) }\n"


def compiled(text, target, **options):
    return api.check(api.Pack.from_text(SOUND + text, "mine.rimm"), target, **options)


def runnable(text, target):
    """The plan, in which the sound Check must be as it is alone."""
    whole = compiled(text, target).runnable.typed_plan
    assert whole.checks[0] == compiled("", target).bundle.typed_plan.checks[0]
    return whole


def errors(whole):
    return {check.name: check.error for check in whole.checks if check.error}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("check c { measure value(@absent) }", "no symbol `absent`"),
        ("check c { measure value(@table + sizeof(absent)) }", "no type `absent`"),
        ("check c { measure value(@table + offsetof(module.absent)) }", "no field `absent`"),
        ("check c { measure value(@table + offsetof(module.state[0])) }", "not an array"),
        ('check c { measure value(@limit) expect enum("ABSENT") }', "no enumerator"),
        ("check c { measure value(first(@absent, @gone)) }", "none of @absent, @gone"),
        ("check c { measure value(@absent::table) }", "no module `absent`"),
        ("check c { measure value(@limit) expect [@table, @absent] }", "no symbol `absent`"),
        ("check c { when read(@absent) > 0 measure value(@limit) }", "no symbol `absent`"),
        ("check c { priority sizeof(absent) measure value(@limit) }", "no type `absent`"),
        ("let a = @absent let b = a + 8 check c { measure value(b) }", "no symbol `absent`"),
        ("check c { measure memory(@_text .. @_stext) }", "empty"),
        ("check c { measure value(percpu(@limit)) }", "not a per-CPU variable"),
        ("let w = list(@modules, link: module.init) check c { measure walk(w) }", "`next`"),
        ("check c { measure walk(xarray(@table, of: module)) }", "xa_node"),
    ],
)
def test_the_check_is_an_error_with_a_cause_and_a_cure(target, text, cause):
    _, check = runnable(text, target).checks
    said, _, cure = check.error.partition(" (mine.rimm:2); ")
    assert cause in said and "newer release of the pack" in cure
    assert (check.steps, check.judge, check.skipped, check.every_ms) == ((), None, None, 60_000)


@pytest.mark.parametrize("pack", linux_pack_names())
def test_a_shipped_pack_runs_on_a_kernel_that_lacks_nearly_everything(target, pack):
    allowed = {"allowlist": "1.allowlist", "allowlist_key": "1.pub"} if "files" in pack else {}
    settings = {name: f"{FORMATS}/allowlist/{file}" for name, file in allowed.items()}
    whole = api.check(pack, target, settings=settings).runnable.typed_plan
    assert whole.checks and all(x.steps or x.skipped or x.error for x in whole.checks)
    assert all(list(plan.checks_in(trigger.detect)) for trigger in whole.triggers)


def test_the_author_still_gets_an_error(target):
    text = 'check c { title "T" every 5s measure value(@limits) }'
    result = compiled(text, target)
    assert [found.code.slug for found in result.diagnostics] == ["missing-symbol"]
    assert not result.ok and result.bundle is None
    with pytest.raises(api.CompileError):
        api.compile(api.Pack.from_text(SOUND + text), target)
    _, check = result.runnable.typed_plan.checks
    assert (check.title, check.every_ms) == ("T", 5000)
    assert "did you mean `limit`" in check.error


def test_every_check_that_shares_a_fault_has_it(target):
    text = 'let a = @absent for n in 0 .. 3 { check "c${n}" { measure value(a + n) } }'
    assert list(errors(runnable(text, target))) == ["c0", "c1", "c2"]


def test_a_fault_in_an_import_spoils_only_what_uses_it(target, tmp_path):
    (tmp_path / "lib.rimm").write_text(
        "export let at = @absent\ncheck theirs { measure value(at) }\n"
        'for n in 0 .. sizeof(absent) { check "unused_${n}" { measure value(at) } }'
    )
    (tmp_path / "mine.rimm").write_text(
        f'import "lib.rimm" as lib\n{SOUND}check c {{ measure value(lib.at) }}\n'
        "trigger t { detect sound or lib.theirs }"
    )
    whole = api.check(tmp_path / "mine.rimm", target).runnable.typed_plan
    assert list(errors(whole)) == ["c", "theirs"]
    assert "(lib.rimm:1)" in errors(whole)["c"]
    assert list(plan.checks_in(whole.triggers[0].detect)) == [0, 2]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('for n in 0 .. len(module.absent) { check "c${n}" { measure msr(n) } }', "c${n}"),
        ('let n = sizeof(absent) check "c${n}" { measure msr(1) }', "c${n}"),
        ('for a in [1, 2] { for b in 0 .. sizeof(absent) { check "c${a}" {} } }', "c${a}"),
        ('for s in symbols("variable_") { check c { measure value(s) } }', "c"),
    ],
)
def test_checks_that_cannot_even_be_named_are_not_lost(target, text, name):
    whole = runnable(text, target)
    assert [check.name for check in whole.checks] == ["sound", name]
    assert whole.checks[1].error and whole.checks[1].every_ms


GHOST = 'for s in [x for x in [@ghost] if has(x)] { check "${s}" { measure value(s) } }\n'


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("check c { measure value(@absent) } trigger t { detect sound or c }", ["sound", "c"]),
        (GHOST + "trigger t { detect sound or ghost }", ["sound", "t"]),
        (GHOST + "trigger t { detect sound escalate ghost for 1m }", ["t"]),
        ("trigger t { when sizeof(absent) > 8 detect sound }", ["t"]),
        ('for n in 0 .. sizeof(absent) { trigger "t${n}" { detect sound } }', ["t${n}"]),
    ],
)
def test_a_trigger_that_does_not_fit_needs_a_check_that_is_an_error(target, text, needs):
    whole = runnable(text, target)
    (trigger,) = whole.triggers
    assert [whole.checks[n].name for n in plan.checks_in(trigger.detect)] == needs
    assert list(errors(whole)) == needs[-1:]


@pytest.mark.parametrize(
    "text",
    [
        "check c { measure valeu(@limit) }",
        "check c { severity urgent measure value(@absent) }",
        "check c { measure value(@limit) } check c { measure value(@limit) }",
        "let unused = nothing",
        "trigger t { detect nothing }",
        "import absent",
        "check c {",
    ],
)
def test_a_mistake_that_no_kernel_would_mend_gives_no_bundle(target, text):
    assert compiled(text, target).runnable is None


def test_an_allow_list_that_does_not_verify_gives_no_bundle(kernel, tmp_path):
    (tmp_path / "list").write_text("damaged")
    settings = {"allowlist": f"{tmp_path}/list", "allowlist_key": f"{FORMATS}/allowlist/1.pub"}
    result = api.check("linux-files", api.load_target(kernel), settings=settings)
    assert not result.ok and result.runnable is None


@pytest.mark.parametrize(
    "text",
    [
        'test "t" { tamper memory(@absent, xor: 1) expect sound changed }',
        'test "t" { tamper memory(@absent::table, xor: 1) expect sound changed }',
        'let at = percpu(@limit) test "t" { tamper memory(at, xor: 1) expect sound changed }',
        'for n in 0 .. sizeof(absent) { test "t" { expect sound changed } }',
    ],
)
def test_a_test_that_does_not_fit_is_only_a_warning(target, text):
    result = compiled(text, target)
    assert [found.code.slug for found in result.diagnostics] == ["test-does-not-fit"]
    (test,) = result.bundle.typed_plan.tests
    assert test.error and not test.tampers


def test_a_mistake_in_a_test_is_an_error_that_stops_no_scan(target):
    result = compiled('test "t" { tamper memry(@limit, xor: 1) expect sound changed }', target)
    assert [found.code.slug for found in result.diagnostics] == ["unknown-function"]
    assert "unknown tamper" in result.runnable.typed_plan.tests[0].error


def test_a_test_of_a_check_that_does_not_fit_cannot_pass(target):
    text = 'check c { measure value(@absent) } test "t" { expect c error }'
    assert "`c` cannot run" in runnable(text, target).tests[0].error


def test_a_test_is_skipped_without_the_module_that_it_is_given(kernel, tmp_path):
    (loop,) = (kernel.parent / "modules").rglob("loop.ko*")
    (tmp_path / loop.name).write_bytes(loop.read_bytes())
    result = api.check("linux-core", api.load_target(kernel, modules=tmp_path))
    assert not result.diagnostics
    skipped = [test.name for test in result.tests if "no module `dummy`" in (test.skipped or "")]
    assert "a changed instruction in a module is seen" in skipped
    assert "a changed instruction is seen" not in skipped
