import shutil

import pytest

from golden import assert_current
from harness import FORMATS, ROOT, rimm
from rimm_compiler.plugins import Catalog, load_catalog, load_plugin
from rimm_dsl.errors import RimmError
from rimm_firmware.plugin_testing import driver
from rimm_firmware.plugin_testing.cases import load_cases
from rimm_firmware.plugin_testing.stages import run_stages
from rimm_firmware.plugins.reference import reference_page
from rimm_firmware.plugins.scaffold import scaffold

EXAMPLE = ROOT / "examples/plugins/detour"
SHIPPED = load_catalog([EXAMPLE]).plugins
# The slow matrix runs the cases of all. The others take seconds each to compile.
QUICK = (
    "detour",
    "memory",
    "physical",
    "register",
    "cpu_state",
    "msr",
    "translate",
    "value",
    "mapping",
    "filler",
    "aliases",
    "exposed",
    "table",
)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def failures(folder, seconds=0):
    outcomes = run_stages(load_plugin(folder), seconds)
    return [f"{x.stage}: {x.detail}" for x in outcomes if x.status == "failed"]


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "detour")


def test_a_scaffold_passes_with_no_firmware_and_rebuilds_only_itself(tmp_path):
    def objects():
        return set((tmp_path / "cache/hosted/objects").iterdir())

    folder, env = tmp_path / "My Probe", {"RIMM_CACHE": tmp_path / "cache"}
    rimm("plugin", "new", folder, "--namespace", "acme")
    report = rimm("plugin", "test", folder, "--seconds", 1, "--json", env=env).json
    assert report["plugin"] == "acme/my_probe"
    assert {test["stage"] for test in report["tests"]} == {"guard", "case", "stop", "fuzz", "cost"}
    assert {path.name for path in (tmp_path / "cache").iterdir()} == {"hosted", "plugins"}

    before = objects()
    edit(folder / "my_probe.c.j2", "!rimm_ranges_contain", "rimm_ranges_contain")
    assert (
        "expected [], found ['outside" in rimm("plugin", "test", folder, env=env, status=1).stdout
    )
    assert len(objects() - before) == 1
    assert "acme/my_probe" in rimm("plugin", "list", "--plugin", folder).stdout


def test_a_scaffold_overwrites_nothing(example):
    with pytest.raises(RimmError, match="not an empty folder"):
        scaffold(example)


@pytest.mark.parametrize("name", QUICK)
def test_the_cases_of_shipped_primitives_pass(name):
    plugin = Catalog(SHIPPED)[name]
    outcomes = run_stages(plugin, 0)
    cases = [next(outcomes) for _ in range(1 + len(load_cases(plugin)))]
    assert [outcome for outcome in cases if outcome.status != "passed"] == []


@pytest.mark.full
@pytest.mark.parametrize("plugin", SHIPPED, ids=lambda plugin: plugin.identity)
def test_shipped_primitives_survive_fuzzing_and_keep_to_their_cost(plugin):
    assert failures(plugin.folder, seconds=5) == []


def test_a_sanitizer_names_the_template_s_line(example):
    edit(example / "detour.c.j2", "code[PAD_SIZE + JMP_SIZE]", "code[JMP_SIZE]")
    (failure,) = failures(example)
    assert "stack-buffer-overflow" in failure
    assert f"{example}/detour.c.j2:19" in failure


@pytest.mark.full
def test_fuzzing_finds_a_fault_that_only_other_memory_shows(example):
    unchecked = "  rimm_fill(code, 0, code[0] == 0x42 ? code[1] : 1);\n  rimm_emit_word("
    edit(example / "detour.c.j2", "  rimm_emit_word(", unchecked)
    edit(example / "detour.c.j2", "NOTHING, sizeof(code)", "NOTHING, rimm_load(code, 8)")
    (failure,) = failures(example, seconds=120)
    assert failure.startswith("fuzz: ERROR: AddressSanitizer")
    assert "detour.c.j2:26" in failure


@pytest.mark.full
def test_a_loop_that_never_calls_the_core_is_reported(example, monkeypatch):
    monkeypatch.setattr(driver, "HANG_SECONDS", 1)
    edit(
        example / "detour.c.j2",
        "  size_t first",
        '  while (code[0] == 0xF3) __asm__("");\n  size_t first',
    )
    assert "hangs" in failures(example)[-1]


def test_a_cost_model_far_from_the_clock_fails(tmp_path):
    folder = scaffold(tmp_path / "probe").folder
    edit(folder / "plugin.toml", "per_kib_ns = 8000", "per_kib_ns = 0")
    edit(folder / "plugin.toml", "fixed_ns = 500", "fixed_ns = 1")
    (failure,) = failures(folder)
    assert "raise [cost]" in failure


@pytest.mark.full
def test_an_answer_that_depends_on_the_deadline_fails(tmp_path):
    folder = scaffold(tmp_path / "probe").folder
    edit(folder / "probe.c.j2", "rimm_suspend(task, done,", "rimm_suspend(task, task->length,")
    assert "stopped at every chance" in failures(folder)[0]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("e9 00 00 00 40", "e9 0", 21, "pairs of hex digits"),
        ('name = "jump"', 'name = "leap"', 22, "no finding `leap`"),
        ("{ function = 0x20000 }", "{ function = -1 }", 31, "must be from 0"),
        ('"unmapped"', '"missing"', 32, "must be 'ok'"),
    ],
)
def test_a_bad_case_is_refused_at_its_line(example, old, new, line, words):
    edit(example / "tests/cases.toml", old, new)
    with pytest.raises(RimmError, match=f"cases.toml:{line}: .*{words}"):
        load_cases(load_plugin(example))


def test_cases_of_format_1_open(request):
    plugin = load_plugin(FORMATS / "plugin")
    assert [case.status for case in load_cases(plugin)] == ["ok"] * 4 + ["unmapped"]


def test_the_reference_page_is_current():
    assert_current(ROOT / "docs/reference/primitives.md", reference_page(load_catalog()))


def test_the_tutorial_shows_the_example_as_it_is():
    page = (ROOT / "docs/guides/primitives.md").read_text()
    for name in ("plugin.toml", "detour.c.j2", "tests/cases.toml", "pack/detours.rimm"):
        assert (EXAMPLE / name).read_text() in page
