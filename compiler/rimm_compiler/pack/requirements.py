"""Whether what a `pack.toml` asks for is here."""

from collections.abc import Iterator

from rimm_compiler.pack.files import Pack
from rimm_compiler.pack.manifest import LANGUAGE_VERSION, span_of, specifiers
from rimm_compiler.plugins import Catalog
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Label, SourceError
from rimm_dsl.source import Span


def _within(version: str, wanted: str) -> bool:
    return specifiers(wanted).contains(version, prereleases=True)


def unmet_requirements(pack: Pack, catalog: Catalog) -> Iterator[Diagnostic]:
    if pack.manifest is None or pack.manifest_source is None:
        return
    requires, source = pack.manifest.requires, pack.manifest_source

    def unmet(message: str, help: str, *keys: str) -> Diagnostic:
        label = Label(span_of(source, ["requires", *keys]))
        return Diagnostic(Code.REQUIREMENT, f"`{pack.name}` needs {message}", (label,), help)

    if not _within(LANGUAGE_VERSION, requires.language):
        message = f"language {requires.language}, and this is language {LANGUAGE_VERSION}"
        yield unmet(message, "upgrade rimmkit", "language")
    calls = catalog.calls()
    for name, wanted in requires.plugins.items():
        plugin = calls.get(name.replace("/", "."))
        if plugin is None:
            help = "name its folder with --plugin"
            yield unmet(f"the plugin `{name}` {wanted}, which is not here", help, "plugins", name)
        elif not _within(version := plugin.manifest.plugin.version, wanted):
            help = "upgrade rimmkit" if plugin.built_in else "name another with --plugin"
            yield unmet(
                f"the plugin `{name}` {wanted}, and this is {version}", help, "plugins", name
            )


def unmet_dependency(importer: Pack, imported: Pack, span: Span) -> SourceError | None:
    """A lone file may import any pack. A pack must list it, so that installing brings it along."""
    if importer.manifest is None or importer.name == imported.name:
        return None
    name, wanted = imported.name, importer.manifest.dependencies.get(imported.name)
    if wanted is None:
        help = f'add `{name} = ">={imported.version}"` under [dependencies] in pack.toml'
        message = f"`{name}` is not a dependency of `{importer.name}`"
        return SourceError(Code.BAD_IMPORT, message, span, help=help)
    if not _within(imported.version, wanted):
        message = f"`{importer.name}` needs `{name}` {wanted}, and this is {imported.version}"
        help = f"run `rimm update {name}`, or change the range in pack.toml"
        return SourceError(Code.REQUIREMENT, message, span, help=help)
    return None
