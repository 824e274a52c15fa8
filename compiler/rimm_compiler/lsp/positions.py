"""Between our spans, which count characters, and the protocol's positions and URIs."""

from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from rimm_dsl.diagnostics import Diagnostic
from rimm_dsl.source import Source, Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass
class Positions:
    encoding: str = "utf-16"
    uris: dict[Path, str] = field(default_factory=dict)
    """As the editor spells them, which is how it recognises its own documents."""

    def path(self, uri: str) -> Path:
        """A document that has never been saved gets a path that does not exist."""
        name = to_fs_path(uri) if uri.startswith("file:") else None
        path = Path(name or f"/.unsaved/{uri.replace('/', '-')}.rimm")
        self.uris[path] = uri
        return path

    def uri(self, name: str | Path) -> str:
        return self.uris.get(Path(name)) or Path(name).absolute().as_uri()

    def offset(self, source: Source, position: types.Position) -> int:
        codec, width = _CODECS[self.encoding]
        line = source.lines[min(position.line, len(source.lines) - 1)]
        before = line.encode(codec, "replace")[: position.character * width].decode(codec, "ignore")
        return source.offset(position.line + 1, len(before) + 1)

    def _position(self, source: Source, offset: int) -> types.Position:
        codec, width = _CODECS[self.encoding]
        line, column = source.position(offset)
        before = source.lines[line - 1][: column - 1]
        return types.Position(line - 1, len(before.encode(codec, "replace")) // width)

    def range(self, span: Span) -> types.Range:
        return types.Range(*(self._position(span.source, at) for at in (span.start, span.end)))

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri(span.source.name), self.range(span))

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        lines = [
            found.message,
            found.labels[0].text,
            *found.notes,
            found.help and f"help: {found.help}",
        ]
        return types.Diagnostic(
            range=self.range(found.span),
            message="\n".join(filter(None, lines)),
            severity=_SEVERITIES[found.severity],
            code=found.code.number,
            source="rimm",
            related_information=[
                types.DiagnosticRelatedInformation(self.location(label.span), label.text)
                for label in found.labels[1:]
            ],
        )
