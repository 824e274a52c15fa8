"""What a call measures: a node, or a snapshot with the hosted Inspector."""

from collections.abc import Sequence
from pathlib import Path

from rimm_dsl.errors import RimmError
from rimmkit.basics import StrPath


def require_one(node: StrPath | None, snapshot: StrPath | None) -> None:
    if (node is None) == (snapshot is None):
        raise RimmError("there must be one thing to measure", "Give --node DIR or --snapshot FILE.")


def source_options(
    node: StrPath | None, snapshot: StrPath | None, plugins: Sequence[Path]
) -> dict[str, object]:
    """The options that tell a verb of `rimmd` what to measure."""
    if snapshot is None:
        return {"node": node}
    from rimm_firmware import build_hosted  # A node does without.

    return {"snapshot": snapshot, "hosted": build_hosted(plugins)}
