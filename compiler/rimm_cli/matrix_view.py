"""Shows what `check` and `compile` found."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rimm_cli.compiling import print_diagnostics
from rimm_cli.output import out, plain
from rimm_compiler.matrix import Matrix

_STYLES = {"ok": "green", "skipped": "yellow", "error": "bold red", "absent": "dim"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_table(table: Table) -> None:
    """A pipe has no width to fold names to."""
    console = out if out.is_terminal else Console(width=10_000, color_system=None)
    console.print(table)


def matrix_json(matrix: Matrix) -> dict[str, Any]:
    return {
        "ok": matrix.ok,
        "diagnostics": [diagnostic.to_json() for diagnostic in matrix.diagnostics],
        "kernels": matrix.kernels,
        "checks": [
            {"pack": pack, "name": name, "kernels": [vars(cell) for cell in row]}
            for (pack, name), row in matrix.rows.items()
        ],
    }


def print_matrix(matrix: Matrix) -> None:
    print_diagnostics(matrix.diagnostics)
    several_packs = len({pack for pack, _ in matrix.rows}) > 1
    rows = {f"{p}.{name}" if several_packs else name: row for (p, name), row in matrix.rows.items()}
    if len(matrix.kernels) > 1:
        table = Table(box=None, pad_edge=False)
        table.add_column("Check", no_wrap=True)
        for heading in matrix.kernels:
            table.add_column(Text(plain(heading)), overflow="fold")
        for name, row in rows.items():
            table.add_row(Text(plain(name)), *(Text(x.status, _STYLES[x.status]) for x in row))
        print_table(table)
    for name, row in rows.items():
        for kernel, cell in zip(matrix.kernels, row, strict=True):
            if cell.status == "skipped":
                out.print(plain(f"{name} is skipped on {kernel}: {cell.reason}"), soft_wrap=True)
    first = matrix.compilations[0]
    errors = sum(diagnostic.severity == "error" for diagnostic in matrix.diagnostics)
    held = {"Check": len(rows), "trigger": len(first.triggers), "test": len(first.tests)}
    found = {"error": errors, "warning": len(matrix.diagnostics) - errors}
    verdict = ", ".join(counted(n, noun) for noun, n in found.items() if n) or "no problems"
    if not matrix.kernels and matrix.ok:
        verdict += " (symbols and types need --kernel)"
    summary = ", ".join(counted(number, noun) for noun, number in held.items())
    out.print(f"{summary}: {verdict}", soft_wrap=True)
