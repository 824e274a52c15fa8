"""Files that are made from the code and kept in the repository. `RIMM_UPDATE=1` rewrites them."""

import os
from pathlib import Path


def assert_current(path: Path, wanted: str):
    if os.environ.get("RIMM_UPDATE"):
        path.write_text(wanted, encoding="utf-8")
    found = path.read_text(encoding="utf-8")
    assert found == wanted, f"{path} is out of date: run this test with RIMM_UPDATE=1"


def assert_parts_current(path: Path, parts: dict[str, str]):
    """The same for what stands between `<!-- generated: NAME -->` and `<!-- end -->`."""
    assert_current(path, with_parts(path.read_text(encoding="utf-8"), parts))


def with_parts(text: str, parts: dict[str, str]) -> str:
    for name, part in parts.items():
        start, end = f"<!-- generated: {name} -->\n", "<!-- end -->"
        before, rest = text.split(start)
        text = f"{before}{start}\n{part}\n\n{rest[rest.index(end) :]}"
    return text


def markdown_table(headings, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(cell.split()) for cell in cells) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])
