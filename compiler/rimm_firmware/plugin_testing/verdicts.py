"""Runs one case in each way that the runtime might, and compares the answers with it."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from rimm_compiler.plugins.loader import Plugin
from rimm_firmware.plugin_testing.cases import Case
from rimm_firmware.plugin_testing.driver import Answer, Driver, Failure, task_of
from rimm_firmware.wire import name_of
from rimm_firmware.wire.messages import Task

WHOLE_BUDGET_US = 250_000
_MAX_PIECES = 64
_INCOMPLETE = """it ends before it has examined all that it was asked to
Read the whole span, and run each walk to its end. Name what it skips on purpose with \
rimm_pass_over(), and say with rimm_owe(task, 0) that there is nothing to examine."""


def _pieces(task: Task) -> list[Task]:
    end, granule = task.start + task.length, 1 << task.granule_shift
    boundaries = range((task.start | granule - 1) + 1, end, granule)[:_MAX_PIECES]
    cuts = pairwise([task.start, *boundaries, end])
    return [replace(task, start=start, length=stop - start) for start, stop in cuts]


def _status(answer: Answer) -> str:
    """A primitive may give up at its first gap or finding, as its Check cannot be clean."""
    gaps = answer.of_kind("gap")
    if answer.status not in ("ok", "incomplete"):
        return answer.status
    if gaps:
        return name_of("status", gaps[0].code)
    return "ok" if answer.of_kind("finding") else answer.status


def _findings(plugin: Plugin, answer: Answer) -> list[str]:
    names = dict(enumerate(plugin.manifest.findings))
    return [f"{names.get(x.code, x.code)} at {x.key:#x}" for x in answer.of_kind("finding")]


def _digests(answer: Answer) -> list[str]:
    joined = b"".join(record.value for record in answer.of_kind("digests"))
    return [joined[at : at + 32].hex() for at in range(0, len(joined), 32)]


def _comparisons(plugin: Plugin, case: Case, got: Answer) -> Iterator[tuple[str, object, object]]:
    yield "the status", _status(got), case.status
    wanted = [f"{finding.name} at {finding.address:#x}" for finding in case.findings]
    yield "the findings", _findings(plugin, got), wanted
    if case.digests is not None:
        wanted = [hashlib.sha256(item.content or b"").hexdigest() for item in case.digests]
        yield "the digests", _digests(got), wanted
    if case.values is not None:
        records = got.of_kind("value")
        yield "the number of values", len(records), len(case.values)
        for index, (record, value) in enumerate(zip(records, case.values, strict=True)):
            if value.content is not None:
                yield f"value {index}", record.value.hex(" "), value.content.hex(" ")
            if value.key is not None:
                yield f"the key of value {index}", hex(record.key), hex(value.key)
            if value.label is not None:
                yield f"the label of value {index}", record.label, value.label.encode()


def _essence(plugin: Plugin, answer: Answer) -> object:
    """What must not depend on the cutting. A verdict's values only prove that it measured."""
    values = [] if plugin.manifest.judge.kind == "verdict" else answer.of_kind("value")
    return _status(answer), _findings(plugin, answer), _digests(answer), values


def check_case(plugin: Plugin, case: Case, driver: Driver, machine: int) -> None:
    manifest = plugin.manifest
    task = task_of(plugin, case)
    whole = driver.run(machine, [task], WHOLE_BUDGET_US)
    if _status(whole) == "incomplete" != case.status:
        raise Failure(_INCOMPLETE)
    for what, found, wanted in _comparisons(plugin, case, whole):
        if found != wanted:
            raise Failure(f"{what}: expected {wanted}, found {found}")
    if (
        _status(whole) == "ok"
        and not whole.records
        and manifest.judge.kind not in ("allow", "same")
    ):
        raise Failure("it gives no record, which the runtime takes for an error")
    granule = 1 << task.granule_shift
    granules = len(range(task.start & -granule, task.start + task.length, granule))
    if manifest.judge.file and _status(whole) == "ok" and len(_digests(whole)) != granules:
        raise Failure("the judge `reference` needs one digest for each granule of the span")

    ways = {"stopped at every chance": driver.run(machine, [task], 0)}
    if manifest.span and manifest.span.split:
        ways["split at granule boundaries"] = driver.run(machine, _pieces(task), WHOLE_BUDGET_US)
    for way, answer in ways.items():
        if answer.suspended and not manifest.task.resume:
            raise Failure("it suspends, but its manifest does not set task.resume")
        if _essence(plugin, answer) != _essence(plugin, whole):
            raise Failure(f"it gives another answer when {way}")
