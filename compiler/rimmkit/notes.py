"""What `doctor` finds."""

from typing import Literal, NamedTuple


class Note(NamedTuple):
    subject: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    cure: str = ""
    checks: tuple[str, ...] = ()
    """Where `subject` is a pack, those of its Checks that this is about."""
