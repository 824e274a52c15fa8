"""Shows what `check` and `compile` found."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

import rimmkit
from rimm_cli.output import counted, out, print_diagnostic, print_json, print_table, say
from rimm_dsl.text import plain

if TYPE_CHECKING:
    from rimm_compiler.matrix import Matrix

_STYLES = {"ok": "green", "skipped": "yellow", "error": "bold red", "absent": "dim"}


def show_compiled(result: rimmkit.Compiled, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
        return
    for diagnostic in result.diagnostics:
        print_diagnostic(diagnostic)
    _show_matrix(result.matrix)
    say(*(f"wrote {path}" for path in result.written or ()))


def _show_matrix(matrix: Matrix) -> None:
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
            elif cell.status == "error" and matrix.is_runnable:
                say(f"{name} does not fit {kernel}, so every scan ends it as `error`")
    first = matrix.compilations[0]
    errors = sum(diagnostic.severity == "error" for diagnostic in matrix.diagnostics)
    held = {"Check": len(rows), "trigger": len(first.triggers), "test": len(first.tests)}
    found = {"error": errors, "warning": len(matrix.diagnostics) - errors}
    verdict = ", ".join(counted(n, noun) for noun, n in found.items() if n) or "no problems"
    if not matrix.kernels and matrix.ok:
        verdict += " (symbols and types need --kernel)"
    summary = ", ".join(counted(number, noun) for noun, number in held.items())
    out.print(f"{summary}: {verdict}", soft_wrap=True)
