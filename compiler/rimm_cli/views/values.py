"""What `rimm eval` prints: a value, a struct with a line for each member, or rows."""

from collections.abc import Iterator, Mapping

from rich.text import Text

from rimm_cli.output import err, say
from rimm_dsl.text import plain
from rimm_lab.reports import MeasuredNode
from rimmkit.eval_report import Address, Cell, Enumerator, Evaluated

# Rows with more columns than this are shown one after another, with a line for each column.
_WIDEST = 12
_PROBLEMS_SHOWN = 12


def show_source(node: MeasuredNode) -> None:
    err.print(plain(f"{node.kernel} at {node.kernel_base}, measured {node.how}"), style="dim")
    for caveat in node.caveats:
        err.print(plain(f"note: {caveat}"), style="yellow")


def show_value(result: Evaluated) -> None:
    symbols = result.symbols
    if result.rows is not None:
        rows = [dict(_members("", row, symbols)) for row in result.rows]
        names = list(rows[0]) if rows else result.columns
        if len(names) <= _WIDEST:
            _aligned([names, *(list(row.values()) for row in rows)])
        for number, row in enumerate(rows if len(names) > _WIDEST else ()):
            say(*[""][: number > 0])
            _aligned([list(member) for member in row.items()])
    elif isinstance(result.value, dict):
        _aligned([list(member) for member in _members("", result.value, symbols)])
    elif result.value is not None:
        items = result.value if isinstance(result.value, list) else [result.value]
        say(*(_shown(item, symbols, hex_from=10) for item in items))
    problems = result.problems[:_PROBLEMS_SHOWN]
    if more := len(result.problems) - len(problems):
        problems.append(f"and {more} more; see --json")
    for problem in problems:
        err.print(Text.assemble(("not read: ", "bold yellow"), plain(problem)))


def _aligned(rows: list[list[str]]) -> None:
    cells = [list(map(plain, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def _members(path: str, cell: Cell, symbols: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    if isinstance(cell, dict):
        for name, inner in cell.items():
            yield from _members(f"{path}.{name}" if path else name, inner, symbols)
    elif isinstance(cell, list) and any(isinstance(item, dict) for item in cell):
        for index, inner in enumerate(cell):
            yield from _members(f"{path}[{index}]", inner, symbols)
    else:
        yield path, _shown(cell, symbols, hex_from=1 << 22)


def _shown(cell: Cell, symbols: Mapping[int, str], hex_from: int) -> str:
    """A number of `hex_from` or more is shown in hex too."""
    match cell:
        case None:
            return "-"
        case bool():
            return str(cell).lower()
        case Address():
            return f"{cell:#x} ({symbols[cell]})" if cell in symbols else f"{cell:#x}"
        case Enumerator():
            return cell.name
        case int() if cell >= hex_from:
            return f"{cell} ({cell:#x})"
        case list():
            return f"[{', '.join(_shown(item, symbols, hex_from) for item in cell)}]"
        case dict():
            members = (f"{name}: {_shown(x, symbols, hex_from)}" for name, x in cell.items())
            return f"{{{', '.join(members)}}}"
    return str(cell) or '""'
