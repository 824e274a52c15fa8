"""Has `rimmd` run steps on a node or a snapshot, for as long as a call needs it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rimm_compiler import plan
from rimm_compiler.query.answers import Record, Run
from rimm_compiler.query.definitions import Definitions
from rimm_compiler.query.names import Names
from rimm_lab.reports import MeasuredNode
from rimm_lab.rimmd import Running, running
from rimmkit.basics import Listener


class Connection:
    """The compiler's `Machine`. No other process can measure the node while it lasts."""

    def __init__(self, rimmd: Running, whole: plan.Plan, definitions: Definitions) -> None:
        self._rimmd, self._owners, self._target = rimmd, whole.owners, definitions.target
        self.node = MeasuredNode.model_validate(self._answer()["node"])

    @property
    def base(self) -> int:
        return int(self.node.kernel_base, 16)

    def names(self) -> Names:
        """Each reads the kernel's lists anew, as modules come and go."""
        return Names(self._target, self.base, self._owners, self)

    def run(
        self,
        steps: Sequence[plan.Step],
        values: Sequence[plan.Expression] = (),
        *,
        per_cpu: bool = False,
        given: Sequence[int] = (),
    ) -> list[Run]:
        query = {
            "steps": [step.to_json() for step in steps],
            "values": values,
            "given": given,
            "records": not values,
            "per_cpu": per_cpu,
        }
        with suppress(BrokenPipeError):  # The lack of an answer will say why.
            self._rimmd.input.write(json.dumps(query).encode() + b"\n")
            self._rimmd.input.flush()
        return [
            Run(**run | {"records": list(map(_record, run["records"]))})
            for run in self._answer()["runs"]
        ]

    def _answer(self) -> Any:
        self.is_lost = True  # `rimmd` ends with its first failure.
        answer = self._rimmd.parse(self._rimmd.output.readline())
        self.is_lost = False
        return answer


def _record(record: Mapping[str, Any]) -> Record:
    value = None if record["value"] is None else bytes.fromhex(record["value"])
    return Record(record["key"], value, record["label"], record["digest"], record["finding"])


@contextmanager
def connected(
    definitions: Definitions, source: Mapping[str, object], listener: Listener
) -> Iterator[Connection]:
    """`source` is what `source_options` gives."""
    bundle = definitions.bundle()
    with TemporaryDirectory() as folder:
        (path := Path(folder, "eval.bundle")).write_bytes(bundle.to_bytes())
        with running("eval", path, progress=listener.progress, **source) as rimmd:
            yield Connection(rimmd, bundle.typed_plan, definitions)
