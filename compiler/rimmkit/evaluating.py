"""`eval`: any value of the language, on a node or a snapshot."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rimm_compiler.api import find_pack
from rimm_compiler.plugins import load_catalog
from rimm_compiler.query.definitions import Definitions
from rimm_compiler.query.names import Names
from rimm_compiler.query.reading import compile_query
from rimm_lab.reports import MeasuredNode
from rimmkit.basics import SILENT, KernelLike, Listener, Paths, Settings, StrPath, words_of
from rimmkit.eval_report import Address, Evaluated, addresses_in
from rimmkit.kernels import kernels_of
from rimmkit.locked import plugin_folders, require_usable, resolver
from rimmkit.querying import Connection, connected
from rimmkit.source import require_one, source_options

if TYPE_CHECKING:
    from rimmkit.completing import Completion


class Evaluator:
    """Use it in a `with`. From its first answer on, no other process can measure the node."""

    def __init__(
        self, definitions: Definitions, connect: Callable[[], AbstractContextManager[Connection]]
    ) -> None:
        self._definitions, self._connect, self._stack = definitions, connect, ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.__exit__(*failure)  # type: ignore[arg-type]

    @cached_property
    def _connection(self) -> Connection:
        return self._stack.enter_context(self._connect())

    @property
    def node(self) -> MeasuredNode:
        """What measures, and where the kernel was found."""
        return self._connection.node

    @property
    def is_connected(self) -> bool:
        """False before its first answer, and once the node is lost."""
        return "_connection" in vars(self) and not self._connection.is_lost

    def names(self) -> Names:
        """The symbols and owners of the machine's addresses, as they are now."""
        return self._connection.names()

    def define(self, text: str) -> None:
        """Take on `let`s and `import`s, for the expressions that follow."""
        self._definitions.define(text)

    def eval(self, expression: str, fields: str | Iterable[str] = ()) -> Evaluated:
        """The value. `fields` are the columns to read of a walk, or of the object at an address."""
        query = compile_query(self._definitions, expression, words_of(fields))
        answer, names = query(self._connection), self.names()
        addresses = dict.fromkeys(addresses_in([answer.value, *(answer.rows or ())]))
        symbols: dict[int, str] = {x: name for x in addresses if (name := _name(x, names))}
        return Evaluated(
            answer.value, answer.rows, answer.columns, symbols, answer.problems, self.node
        )

    def complete(self, line: str) -> "list[Completion]":
        """What could be typed in place of the last word of a line."""
        from rimmkit.completing import completions  # Slow to import.

        return completions(self._definitions, line)


def _name(address: Address, names: Names) -> str | None:
    if not address.written_as:
        return names.of(address)
    owner = names.owner(address)
    return f"{owner.name}::{address.written_as}" if owner else address.written_as


def evaluator(
    kernel: KernelLike,
    *,
    node: StrPath | None = None,
    snapshot: StrPath | None = None,
    layout: StrPath | None = None,
    qmp: StrPath | None = None,
    libvirt: str | None = None,
    imports: Paths = None,
    plugins: Paths = None,
    settings: Settings = None,
    listener: Listener = SILENT,
) -> Evaluator:
    """For many expressions on one node or snapshot, which is then opened only once.

    The names of the packs in `imports` need no prefix.
    """
    require_one(node, snapshot, qmp, libvirt)
    (chosen,), folders = kernels_of(kernel, listener), plugin_folders(plugins)
    given = [imports] if isinstance(imports, str | Path) else list(imports or ())
    resolve = cache(resolver(given))
    packs = [find_pack(pack, resolve) for pack in given]
    for pack in packs:
        require_usable(pack.path.resolve())
    definitions = Definitions(chosen.load(), load_catalog(folders), resolve, packs, settings or {})
    definitions.scope()  # A mistake in a pack or a setting is told now, and only once.
    return Evaluator(
        definitions,
        lambda: connected(
            definitions,
            source_options(node, snapshot, folders, layout=layout, qmp=qmp, libvirt=libvirt),
            listener,
        ),
    )


def eval(
    expression: str,
    kernel: KernelLike,
    *,
    fields: str | Iterable[str] = (),
    node: StrPath | None = None,
    snapshot: StrPath | None = None,
    layout: StrPath | None = None,
    qmp: StrPath | None = None,
    libvirt: str | None = None,
    imports: Paths = None,
    plugins: Paths = None,
    settings: Settings = None,
    listener: Listener = SILENT,
) -> Evaluated:
    """Work out an expression on a node or a snapshot. A walk gives rows of its `fields`."""
    with evaluator(
        kernel,
        node=node,
        snapshot=snapshot,
        layout=layout,
        qmp=qmp,
        libvirt=libvirt,
        imports=imports,
        plugins=plugins,
        settings=settings,
        listener=listener,
    ) as opened:
        return opened.eval(expression, fields)
