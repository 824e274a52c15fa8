"""Runs `rimmd`, which does all the talking to nodes.

An option is given as a keyword: `budget_us=150` becomes `--budget-us=150`.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_lab.reports import Failure

Progress = Callable[[str], None]


def silent(_: object) -> None:
    """A callback that does nothing."""


def rimmd_path() -> Path:
    """The `rimmd` that `RIMMD` names, else the one beside `rimm`, else the one on PATH."""
    beside = Path(sys.executable).with_name("rimmd")
    found = os.environ.get("RIMMD") or (beside if beside.exists() else shutil.which("rimmd"))
    if not found:
        cure = "Run ./dev setup, or install the wheel."
        raise RimmError("rimmd is not installed", cure, ErrorKind.TOOL)
    return Path(found)


def flags(options: Mapping[str, object]) -> list[str]:
    """`rimmd`'s spelling of options. None and False are left out, and a list is repeated."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, given in options.items()
        for value in (given if isinstance(given, list | tuple) else [given])
        if value is not None and value is not False
    ]


def require_valid(verb: str, **options: object) -> None:
    """Have `rimmd` refuse a bad value now, and not after a kernel has been compiled or booted."""
    if given := flags(options):
        command = [str(rimmd_path()), verb, *given, "--help"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            cause = done.stderr.partition("\n\n")[0].removeprefix("error: ")
            raise RimmError(cause, f"See `rimm {verb} --help`.")


class Running:
    """A `rimmd` verb that is at work. What it logs goes to `progress`."""

    def __init__(self, verb: str, process: subprocess.Popen[bytes], progress: Progress) -> None:
        assert process.stdin and process.stdout
        self.input, self.output = process.stdin, process.stdout
        self._verb, self._process, self._last_words = verb, process, ""
        self._relay = threading.Thread(target=self._listen, args=(process.stderr, progress))
        self._relay.start()

    def _listen(self, log: IO[bytes], progress: Progress) -> None:
        with log:
            for line in log:
                if text := line.decode(errors="replace").rstrip():
                    self._last_words = text
                    progress(text)

    def finish(self) -> int:
        """Close its input, wait for its end, and return its exit status."""
        with suppress(BrokenPipeError):
            self.input.close()
        self.output.close()
        status = self._process.wait()
        self._relay.join()
        return status

    def parse(self, answer: bytes) -> Any:
        """The JSON document in `answer`. One that reports a failure is raised."""
        try:
            document = json.loads(answer)
        except ValueError:
            cause = f"rimmd {self._verb} ended with status {self.finish()} and no answer"
            cure = self._last_words and f"It last said: {self._last_words}"
            raise RimmError(cause, cure, ErrorKind.TOOL) from None
        if isinstance(document, dict) and set(document) == {"error"}:
            raise Failure.model_validate(document["error"]).error()
        return document


@contextmanager
def running(
    verb: str, *operands: object, progress: Progress = silent, **options: object
) -> Iterator[Running]:
    command = [str(rimmd_path()), "--json", *verb.split(), *flags(options), "--"]
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*command, *map(str, operands)], stdin=pipe, stdout=pipe, stderr=pipe
    )
    run = Running(verb, process, progress)
    try:
        yield run
    except KeyboardInterrupt:
        process.terminate()
        raise
    finally:
        run.finish()


class Answer(NamedTuple):
    exit_status: int
    document: Any


def ask_rimmd(verb: str, *operands: object, progress: Progress = silent, **options: Any) -> Answer:
    """Run a verb such as `alerts list` to its end, with `--json`."""
    with running(verb, *operands, progress=progress, **options) as run:
        document = run.parse(run.output.read())
        return Answer(run.finish(), document)


def root_public_key() -> Path:
    """The operator's public root key, made on first use."""
    return Path(ask_rimmd("keys init").document["root_public_key"])
