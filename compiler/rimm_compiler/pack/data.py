"""Reads files that are not source, such as the reference that a judge compares memory with."""

import os
from pathlib import Path

from rimm_compiler import inputs
from rimm_dsl.errors import ErrorKind, RimmError, kind_of

MAX_DATA_BYTES = 64 << 20


def read_data(path: Path) -> bytes:
    inputs.note(path)
    try:
        if not path.is_file():
            raise RimmError(f"there is no file {path}", "Check its name.", ErrorKind.NOT_FOUND)
        with path.open("rb") as file:
            content = file.read(MAX_DATA_BYTES + 1)
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}"
        raise RimmError(cause, "Check its name and permissions.", kind_of(error)) from None
    if len(content) > MAX_DATA_BYTES:
        cause = f"{path} is over the limit of {MAX_DATA_BYTES >> 20} MiB"
        raise RimmError(cause, "Split it, and the Check with it.", ErrorKind.LIMIT)
    return content


def read_inside(folder: Path, name: str) -> bytes:
    """Neither `..` nor a link may lead out of `folder`."""
    if not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve()):
        raise RimmError(
            f"`{name}` is outside {folder}",
            "Put the file in that folder, or make its name a `param` and give it with --set.",
            ErrorKind.DENIED,
        )
    return read_data(folder / name)
