"""Makes a primitive stop early, and requires that no such run passes for a complete one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rimm_compiler.plugins.loader import Plugin
from rimm_firmware.plugin_testing.cases import Case
from rimm_firmware.plugin_testing.driver import Driver, Failure, Turn, task_of
from rimm_firmware.plugin_testing.verdicts import WHOLE_BUDGET_US
from rimm_firmware.wire.messages import Entry, Record

_MOST_TURNS = 8
_MOST_STOPS = 48


@dataclass(frozen=True)
class Stop:
    """A Task that returned RIMM_OK in place of the `call`th call that it made in `turn`."""

    turn: Turn
    call: int
    entry: Entry
    records: list[Record]
    """With those of its earlier Bins."""


def _spread(count: int, most: int) -> Sequence[int]:
    """At most `most` numbers below `count`, evenly, with the first and the last among them."""
    return range(count) if count <= most else [n * (count - 1) // (most - 1) for n in range(most)]


def stops(plugin: Plugin, case: Case, driver: Driver, machine: int) -> Iterator[Stop]:
    """The case cut short at many calls: in one Bin, and in Bins that resume it."""
    for budget_us in (WHOLE_BUDGET_US, 0):
        turns = driver.run(machine, [task_of(plugin, case)], budget_us).turns
        for index in _spread(len(turns), _MOST_TURNS):
            turn = turns[index]
            earlier = [record for before in turns[:index] for record in before.entry.records]
            calls = {n + 1 for n in _spread(turn.calls, _MOST_STOPS)} | {turn.calls_to_last_look}
            for call in sorted(calls - {0}):
                entry = driver.turn(machine, turn.task, budget_us, call).entry
                yield Stop(turn, call, entry, earlier + entry.records)


def _passes_for_complete(plugin: Plugin, stop: Stop) -> bool:
    kinds = {record.kind for record in stop.records}
    # The runtime takes a verdict with no record at all for an error.
    unproven = not kinds and plugin.manifest.judge.kind == "verdict"
    return stop.entry.status == "ok" and not unproven and not kinds & {"finding", "gap"}


def check_completion(plugin: Plugin, cases: Sequence[Case], driver: Driver) -> str:
    refused = 0
    for machine, case in enumerate(cases):
        for stop in stops(plugin, case, driver, machine):
            if stop.call > stop.turn.calls_to_last_look:  # it has examined everything
                continue
            if _passes_for_complete(plugin, stop):
                raise Failure(
                    f'in "{case.name}", it passes for complete if it returns RIMM_OK at call '
                    f"{stop.call} of {stop.turn.calls}, before it has examined everything\n"
                    "Begin with rimm_owe(task, COUNT) for the elements that are left, and call "
                    "rimm_settle(task, 1) after each."
                )
            refused += 1
    return f"{refused:,} early stops, of which none passes for complete"
