"""Redraws the README's picture from a real detection: `picture.py KERNEL docs/detection.svg`."""

import re
import sys
import tempfile
from pathlib import Path

from demo import DRILLS, PACK, rimm
from rich.text import Text

from rimm_cli.output import out
from rimm_cli.views.scan import show_scan
from rimmkit import ScanReport


def main(kernel: Path, picture: Path) -> None:
    drill = next(drill for drill in DRILLS if drill.check == "system_calls")
    with tempfile.TemporaryDirectory(prefix="rimm-") as folder:
        node = Path(folder, "node")
        rimm("lab", "up", node, "--kernel", kernel)
        try:
            rimm("drill", drill.kind, node, *drill.arguments)
            scan = rimm("scan", PACK, "--kernel", kernel, "--node", node, "--json", status=1)
        finally:
            rimm("lab", "down", node)
    out.record, out.width = True, 100
    out.print(Text.assemble(("$ ", "dim"), "rimm scan demo.rimm --kernel vmlinuz --node node"))
    show_scan(ScanReport.model_validate_json(scan))
    # Without its web font, the picture fetches nothing.
    picture.write_text(re.sub(r"@font-face \{.*?\}", "", out.export_svg(title=""), flags=re.S))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
