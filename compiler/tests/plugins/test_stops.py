"""No primitive that does nothing, or stops half way, passes for complete."""

import shutil
from contextlib import contextmanager

import pytest

from harness import FORMATS, ROOT
from rimm_compiler.plugins import load_catalog, load_plugin
from rimm_firmware.plugin_testing.cases import load_cases
from rimm_firmware.plugin_testing.completion import check_completion, stops
from rimm_firmware.plugin_testing.driver import Failure, build_driver, running, task_of
from rimm_firmware.plugin_testing.machine import snapshot_of
from rimm_firmware.plugin_testing.verdicts import WHOLE_BUDGET_US, check_case
from rimm_firmware.plugins.scaffold import scaffold
from rimm_firmware.wire.messages import Task

EXAMPLE = ROOT / "examples/plugins/detour"
SHIPPED = load_catalog([EXAMPLE]).plugins
RELEASED_SCAFFOLD = FORMATS / "plugin/scaffold-1.c.j2"

COUNTING = """
static rimm_status measure(rimm_task *task, const parameters *args) {
  rimm_emit_word(task, 0, RIMM_REVEAL_NOTHING, 4);
  // owe
  for (uint64_t i = 0; i < 4; i++) {
    rimm_read_word(task, rimm_va(args->function + 8 * i));
    // settle
  }
  return RIMM_OK;
}
"""


@contextmanager
def driven(plugin, folder):
    cases = load_cases(plugin)
    snapshots = [folder / f"{index}.snapshot" for index in range(len(cases))]
    for case, snapshot in zip(cases, snapshots, strict=True):
        snapshot.write_bytes(snapshot_of(case))
    with running(build_driver(plugin, sanitize=False), snapshots) as driver:
        yield cases, driver


def released_scaffold(folder, old="", new=""):
    scaffold(folder / "probe", "acme")
    text = RELEASED_SCAFFOLD.read_text()
    assert old in text
    (folder / "probe/probe.c.j2").write_text(text.replace(old, new))
    return load_plugin(folder / "probe")


@pytest.mark.parametrize("plugin", SHIPPED, ids=lambda plugin: plugin.identity)
def test_a_shipped_primitive_is_incomplete_until_it_has_examined_everything(plugin, tmp_path):
    with driven(plugin, tmp_path) as (cases, driver):
        check_completion(plugin, cases, driver)
        statuses = set()
        for machine, case in enumerate(cases):
            check_case(plugin, case, driver, machine)
            for stop in stops(plugin, case, driver, machine):
                if stop.call <= stop.turn.calls_to_last_look:
                    statuses.add(stop.entry.status)
                elif stop.entry.status == "ok" and plugin.built_in:
                    # Only the record that closes a walk or a span may be missing.
                    whole = stop.turn.entry.records
                    assert stop.entry.records in (whole, whole[:-1]), (case.name, stop.call)
                    assert stop.entry.elements == stop.turn.entry.elements
    assert "incomplete" in statuses
    assert "ok" not in statuses


def test_code_owes_the_bytes_of_its_sites(tmp_path):
    plugin = load_catalog()["code"]
    with driven(plugin, tmp_path) as (cases, driver):
        page = task_of(plugin, cases[0])
        table = bytes([0, 0, 0, 2, *[0, 200] * 2])
        task = Task(0, page.start, 512, page.cpu, page.root, data=table)
        whole = driver.turn(0, task, WHOLE_BUDGET_US)
        assert [len(record.value) for record in whole.entry.records] == [32, 256, 144]
        ends = [driver.turn(0, task, WHOLE_BUDGET_US, n + 1).entry for n in range(whole.calls)]
    assert {entry.status for entry in ends} == {"incomplete"}
    assert {len(entry.records) for entry in ends} == {0, 1, 2, 3}


def test_the_released_scaffold_works_and_is_held_to_its_span(tmp_path):
    plugin = released_scaffold(tmp_path)
    with driven(plugin, tmp_path) as (cases, driver):
        for machine, case in enumerate(cases):
            check_case(plugin, case, driver, machine)
        assert "none passes" in check_completion(plugin, cases, driver)


def test_a_case_says_what_to_do_about_a_primitive_that_stops_early(tmp_path):
    plugin = released_scaffold(tmp_path, "rimm_suspend(task, done, NULL, 0)", "RIMM_OK")
    template = plugin.templates[0]
    template.write_text(template.read_text().replace("for (; done <", "for (; 2 * done <"))
    with driven(plugin, tmp_path) as (cases, driver), pytest.raises(Failure, match="whole span"):
        check_case(plugin, cases[0], driver, 0)


def test_a_loop_that_the_core_cannot_hold_fails_until_it_declares_its_debt(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "detour")
    (folder / "detour.c.j2").write_text(COUNTING)
    plugin = load_plugin(folder)
    with driven(plugin, tmp_path) as (cases, driver), pytest.raises(Failure, match="rimm_owe"):
        check_completion(plugin, cases, driver)

    cured = COUNTING.replace("// owe", "rimm_owe(task, 4);")
    (folder / "detour.c.j2").write_text(cured.replace("// settle", "rimm_settle(task, 1);"))
    with driven(plugin, tmp_path) as (cases, driver):
        check_completion(plugin, cases[:1], driver)
        (turn,) = driver.run(0, [task_of(plugin, cases[0])], WHOLE_BUDGET_US).turns
    assert turn.entry.elements == 4
