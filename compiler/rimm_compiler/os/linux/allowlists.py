"""Gives the judges of `ima` and `file_pages` their values, from a verified allow-list."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from rimm_compiler import plan
from rimm_compiler.allowlist.model import Entry, file_values, page_values
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import errors_at
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.faults import BadInput
from rimm_compiler.lowering.measurement import Measurement, Skip
from rimm_compiler.lowering.primitives import step_of
from rimm_compiler.plugins import Plugin

EXTENSION = Extension()


def _entries(call: Call) -> list[Entry]:
    from rimm_compiler.allowlist.signed import read_allowlist  # cryptography is slow to import

    path, key = call.string("allowlist"), call.string("key")
    if "\0" in path + key:
        raise call.error("allowlist", "a path cannot hold a zero byte")
    with errors_at(call.span(), BadInput):
        return call.context.once(
            ("allowlist", path, key), lambda: read_allowlist(Path(path), Path(key) if key else None)
        )


def _judged_by_list(
    call: Call,
    plugin: Plugin,
    values_of: Callable[[list[Entry]], set[bytes]],
    message: str,
    if_empty: plan.IfEmpty,
) -> Measurement:
    step = step_of(call, plugin).having(if_empty=if_empty)
    content = b"".join(sorted(values_of(_entries(call))))
    if not content:
        raise Skip("the allow-list has no page digests: build it from a folder of programs")
    section = f"reference/allow/{hashlib.sha256(content).hexdigest()[:16]}"
    call.context.add_section(section, content)
    return Measurement(step, plan.AllowJudge(section=section, message=message))


@EXTENSION.lowering("rimm/ima")
def _ima(call: Call, plugin: Plugin) -> Measurement:
    idle = plan.IfEmpty(status="skipped", reason="IMA has measured no file: it needs a policy")
    return _judged_by_list(call, plugin, file_values, "the file is not on the allow-list", idle)


@EXTENSION.lowering("rimm/file_pages")
def _file_pages(call: Call, plugin: Plugin) -> Measurement:
    blind = plan.IfEmpty(status="error", reason="no process has a resident page of code")
    return _judged_by_list(call, plugin, page_values, "the page is not on the allow-list", blind)
