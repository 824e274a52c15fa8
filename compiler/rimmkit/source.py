"""What a call measures: a node, or with the hosted Inspector a file or a hypervisor's guest."""

from collections.abc import Sequence
from pathlib import Path

from rimm_dsl.errors import RimmError
from rimmkit.basics import StrPath
from rimmkit.reusing import reused_hosted


def require_one(*sources: StrPath | None) -> None:
    if sum(source is not None for source in sources) != 1:
        cure = "Give --node DIR or --snapshot FILE, or a guest with --qmp or --libvirt."
        raise RimmError("there must be one thing to measure", cure)


def source_options(
    node: StrPath | None,
    snapshot: StrPath | None,
    plugins: Sequence[Path],
    *,
    layout: StrPath | None = None,
    qmp: StrPath | None = None,
    libvirt: str | None = None,
) -> dict[str, object]:
    """The options that tell a verb of `rimmd` what to measure."""
    if layout is not None and snapshot is None:
        raise RimmError("only a raw dump has a layout", "Give --layout with --snapshot FILE.")
    if node is not None:
        return {"node": node}
    sources = {"snapshot": snapshot, "layout": layout, "qmp": qmp, "libvirt": libvirt}
    return {**sources, "hosted": reused_hosted(plugins)}
