"""The Language Server Protocol, over standard input and output."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types
from pydantic import BaseModel, ValidationError
from pygls.lsp.server import LanguageServer

from rimm_compiler.loading import load_target
from rimm_compiler.lsp import names
from rimm_compiler.lsp.completion import complete
from rimm_compiler.lsp.cursor import cursor_at, word_at
from rimm_compiler.lsp.hover import hover, markdown
from rimm_compiler.lsp.positions import Positions
from rimm_compiler.lsp.workspace import Workspace
from rimm_compiler.pack import MANIFEST, Resolver
from rimm_compiler.plugins import load_catalog
from rimm_compiler.plugins.loader import MANIFEST as PLUGIN_MANIFEST
from rimm_dsl.errors import RimmError
from rimm_dsl.formatter import format_source
from rimm_dsl.parser import parse_source
from rimm_dsl.source import Source, Span

_PAUSE_S = 0.15
_START = types.Range(types.Position(0, 0), types.Position(0, 0))
_SYMBOL_KINDS = {
    "function": types.SymbolKind.Function,
    "check": types.SymbolKind.Class,
    "trigger": types.SymbolKind.Event,
    "test": types.SymbolKind.Function,
    "import": types.SymbolKind.Module,
}


# Gives a plugin's folder, from its path or name and the folder to look from.
PluginFinder = Callable[[Path, Path], Path]


class Settings(BaseModel):
    """From the command line, and then from the editor."""

    kernel: Path | None = None
    symbols: Path | None = None
    modules: Path | None = None
    types: Path | None = None
    plugins: list[Path] = []


class Server(LanguageServer):
    def __init__(
        self,
        settings: Settings,
        resolver_near: Callable[[Path], Resolver],
        plugin_near: PluginFinder,
    ) -> None:
        whole = types.TextDocumentSyncKind.Full
        super().__init__("rimm", version("rimmkit"), text_document_sync_kind=whole)
        self.settings = settings
        # An editor's settings may come with the folder that it opened, so they run no code.
        self._named_plugins, self._plugin_near = settings.plugins, plugin_near
        self.packs = Workspace(resolver_near, load_catalog())
        self.positions = Positions()
        self._marked: set[str] = set()
        self._waiting: asyncio.TimerHandle | None = None

    def configure(self, given: Any) -> None:
        """A kernel or plugin that fails to load is reported, and the rest goes on without it."""
        base = Path(self.workspace.root_path or ".")

        def place(path: Path | None) -> Path | None:
            return base / path.expanduser() if path else None

        try:
            changed = {k: v for k, v in given.items() if v} if isinstance(given, dict) else {}
            settings = self.settings = Settings.model_validate(self.settings.model_dump() | changed)
            self.packs.target = None
            if kernel := place(settings.kernel):
                self.packs.target = load_target(
                    kernel, place(settings.symbols), place(settings.modules), place(settings.types)
                )
            listed = (x.expanduser() for x in settings.plugins if x not in self._named_plugins)
            others = [self._plugin_near(plugin, base) for plugin in listed]
            self.packs.catalog = load_catalog(self._named_plugins, untrusted=others)
        except (RimmError, ValidationError, OSError) as error:
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, str(error)))
        self.check_soon()

    def source(self, uri: str) -> tuple[Path, Source]:
        path = self.positions.path(uri)
        return path, Source(self.packs.buffers.get(path, ""), str(path))

    def check_soon(self) -> None:
        """Once the typing pauses."""
        if self._waiting:
            self._waiting.cancel()
        self._waiting = asyncio.get_running_loop().call_later(_PAUSE_S, self._check)

    def _check(self) -> None:
        found: dict[str, list[types.Diagnostic]] = defaultdict(list)
        opened = {self.packs.home(path): path for path in self.packs.buffers}
        for path in opened.values():
            try:
                for diagnostic in self.packs.view(path).diagnostics():
                    shown = found[self.positions.uri(diagnostic.span.source.name)]
                    if (converted := self.positions.diagnostic(diagnostic)) not in shown:
                        shown.append(converted)
            except (RimmError, OSError) as error:
                found[self.positions.uri(path)].append(types.Diagnostic(_START, str(error)))
        marked, self._marked = self._marked, set(found)
        for uri in sorted({*marked, *found, *map(self.positions.uri, self.packs.buffers)}):
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found[uri]))


def _initialize(ls: Server, params: types.InitializeParams) -> None:
    encoding = ls.workspace.position_encoding or "utf-16"
    ls.positions.encoding = getattr(encoding, "value", encoding)
    ls.configure(params.initialization_options)


def _configured(ls: Server, params: types.DidChangeConfigurationParams) -> None:
    ls.configure(params.settings.get("rimm") if isinstance(params.settings, dict) else None)


def _edited(
    ls: Server, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
) -> None:
    uri = params.text_document.uri
    path = ls.positions.path(uri)
    if path.suffix != ".toml" or path.name == MANIFEST:
        ls.packs.buffers[path] = ls.workspace.get_text_document(uri).source
        ls.check_soon()


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    ls.check_soon()


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.packs.buffers.pop(ls.positions.path(params.text_document.uri), None)
    ls.check_soon()


def _completion(ls: Server, params: types.CompletionParams) -> types.CompletionList | None:
    path, source = ls.source(params.text_document.uri)
    cursor = cursor_at(source, ls.positions.offset(source, params.position))
    if cursor is None or path not in ls.packs.buffers:
        return None
    items = complete(ls.packs.view(path), cursor)
    for item in items:
        item.text_edit = types.TextEdit(
            ls.positions.range(cursor.span), item.insert_text or item.label
        )
    return types.CompletionList(is_incomplete=True, items=items)


def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    path, source = ls.source(params.text_document.uri)
    if cursor := word_at(source, ls.positions.offset(source, params.position)):  # noqa: SIM102
        if text := hover(ls.packs.view(path), cursor):
            return types.Hover(markdown(text), ls.positions.range(cursor.span))
    return None


def _definition(ls: Server, params: types.DefinitionParams) -> types.Location | None:
    path, source = ls.source(params.text_document.uri)
    if path not in ls.packs.buffers:
        return None
    view, offset = ls.packs.view(path), ls.positions.offset(source, params.position)
    if imported := names.imported_at(view, offset):
        return ls.positions.location(imported)
    cursor = word_at(source, offset)
    if cursor is None or cursor.symbol:
        return None
    if cursor.previous == "measure" and (plugin := view.catalog.calls().get(cursor.path)):
        return types.Location(ls.positions.uri(plugin.folder / PLUGIN_MANIFEST), _START)
    found = names.definition_of(view, cursor)
    return ls.positions.location(found.name_span) if found else None


def _outline(ls: Server, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    _, source = ls.source(params.text_document.uri)
    return [
        types.DocumentSymbol(
            name=found.name or '""',
            detail=found.kind,
            kind=_SYMBOL_KINDS.get(found.kind, types.SymbolKind.Constant),
            range=ls.positions.range(found.span),
            selection_range=ls.positions.range(found.name_span),
        )
        for found in names.definitions_in(parse_source(source).tree.items)
    ]


def _formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    """A file that does not parse is left as it is; its diagnostics say why."""
    _, source = ls.source(params.text_document.uri)
    with suppress(RimmError):
        if (text := format_source(source)) != source.text:
            return [types.TextEdit(ls.positions.range(Span(source, 0, len(source.text))), text)]
    return []


def make_server(
    settings: Settings, resolver_near: Callable[[Path], Resolver], plugin_near: PluginFinder
) -> Server:
    """`resolver_near` gives the way to find imported packs for a file."""
    server = Server(settings, resolver_near, plugin_near)
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)(_configured)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_edited)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_edited)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    triggers = types.CompletionOptions(trigger_characters=["@", ".", ":", "("])
    server.feature(types.TEXT_DOCUMENT_COMPLETION, triggers)(_completion)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)(_outline)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_formatting)
    return server
