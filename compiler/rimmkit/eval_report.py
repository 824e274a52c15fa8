"""What an expression came to. docs/reference/eval.md describes its JSON."""

from collections.abc import Iterator
from dataclasses import dataclass

from rimm_compiler.query.answers import Address, Cell, Enumerator, Row
from rimm_lab.reports import MeasuredNode

__all__ = ["Address", "Cell", "Enumerator", "Evaluated", "Row"]


@dataclass(frozen=True)
class Evaluated:
    value: Cell
    """The value, unless there are `rows`. An `Address` is an `int`, and a struct is a `dict`."""
    rows: list[Row] | None
    """One for each element of a walk, in its order, or one for each CPU."""
    columns: list[str]
    symbols: dict[int, str]
    """The name of each address that has one."""
    problems: list[str]
    """Why something is missing. With any, the value or the rows are not whole."""
    node: MeasuredNode

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else 0

    def to_json(self) -> dict[str, object]:
        document: dict[str, object] = {"value": _plain(self.value)}
        if self.rows is not None:
            document = {"rows": [_plain(row) for row in self.rows]}
        if isinstance(self.value, Address):
            document["symbol"] = self.symbols.get(self.value)
        elif self.symbols:
            document["symbols"] = {hex(address): name for address, name in self.symbols.items()}
        return document | ({"problems": self.problems} if self.problems else {})


def addresses_in(cell: Cell) -> Iterator[Address]:
    if isinstance(cell, Address):
        yield cell
    elif isinstance(cell, list | dict):
        for inner in cell.values() if isinstance(cell, dict) else cell:
            yield from addresses_in(inner)


def _plain(cell: Cell) -> object:
    match cell:
        case Address():
            return hex(cell)
        case list():
            return [_plain(item) for item in cell]
        case dict():
            return {name: _plain(item) for name, item in cell.items()}
    return cell
