"""`scan`: measure every Check once."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rimm_lab.rimmd import require_valid, running, silent
from rimmkit.basics import SILENT, KernelLike, Listener, Paths, Settings, StrPath
from rimmkit.recent_findings import remember
from rimmkit.reusing import reused_bundle
from rimmkit.scan_report import ScanReport
from rimmkit.snapshot_oracle import snapshot_oracle
from rimmkit.source import require_one, source_options

if TYPE_CHECKING:
    from rimmkit.compiling import Packs


def scan(
    packs: "Packs",
    kernel: KernelLike | None = None,
    *,
    node: StrPath | None = None,
    snapshot: StrPath | None = None,
    layout: StrPath | None = None,
    qmp: StrPath | None = None,
    libvirt: str | None = None,
    plugins: Paths = None,
    settings: Settings = None,
    site: StrPath | None = None,
    oracle: StrPath | None = None,
    triggers: bool = False,
    strict: bool = False,
    sign_bins: bool = False,
    evidence: StrPath | None = None,
    budget_us: int | None = None,
    deliver: Callable[[ScanReport], None] = silent,
    listener: Listener = SILENT,
) -> ScanReport:
    """Measure packs or a Bundle, on a node, a snapshot or a dump, or a QEMU or libvirt guest.

    A node's alerts are reported by one scan only. If `deliver` raises, as when it cannot store the
    report, the next scan reports them again.
    """
    require_one(node, snapshot, qmp, libvirt)
    require_valid("scan", budget_us=budget_us)
    folders: list[Path] = []
    if plugins is not None:
        from rimmkit.locked import plugin_folders  # It imports the compiler.

        folders = plugin_folders(plugins)
    bundle = reused_bundle(packs, kernel, folders, settings, listener, site)
    if node is None:
        oracle = oracle or snapshot_oracle()
    with running(
        "scan",
        bundle,
        site=site,
        oracle=oracle or None,
        triggers=triggers,
        strict=strict,
        sign_bins=sign_bins,
        evidence=evidence,
        budget_us=budget_us,
        relayed=True,
        progress=listener.progress,
        **source_options(node, snapshot, folders, layout=layout, qmp=qmp, libvirt=libvirt),
    ) as run:
        report = ScanReport.model_validate(run.parse(run.output.readline()))
        remember(report.checks)
        deliver(report)
        run.input.write(b"delivered\n")
    return report
