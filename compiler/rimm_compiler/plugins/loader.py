"""Reads plugin folders: the built-in ones, and those that `--plugin` names."""

import symtable
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rimm_compiler.paths import shipped
from rimm_compiler.plugins.additions import MEASURE
from rimm_compiler.plugins.manifest import BUILT_IN, Manifest
from rimm_compiler.plugins.model import ManifestError
from rimm_compiler.toml_text import TomlError, line_of, parse_toml
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.source import Source
from rimm_dsl.text import text_of

MANIFEST = "plugin.toml"
MAX_FILE_BYTES = 1 << 20
# What could follow `measure` in language 1. Never add to it: a later name gives way to a user's.
_FIRST_CALLS = (
    "allowed", "code", "file_pages", "history", "ima", "mapping", "memory", "module_code", "msr",
    "physical", "pointers", "register", "same", "table", "tracing", "translate", "value", "walk",
)  # fmt: skip
_CURE = "The docs list the keys, under Plugin SDK."
_PATTERNS = {"version": "must be major.minor.patch, such as 1.0.0"}

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Plugin:
    """Only a `trusted` one may run its compile step: it is built in, or the operator named it."""

    folder: Path
    manifest: Manifest
    trusted: bool = False

    @property
    def identity(self) -> str:
        return self.manifest.identity

    @property
    def built_in(self) -> bool:
        return self.manifest.plugin.namespace == BUILT_IN

    @property
    def templates(self) -> list[Path]:
        return sorted(self.folder.glob("*.c.j2"))

    @property
    def compile_step(self) -> Path | None:
        return self.folder / self.manifest.compile.step if self.manifest.compile else None

    def call_name(self, name: str) -> str:
        """How a pack writes a function or a measurement that this plugin adds.

        It always has the namespace, so neither a plugin nor a release can change a pack's meaning.
        """
        return name if self.built_in else f"{self.manifest.plugin.namespace}.{name}"


@dataclass(frozen=True)
class Catalog:
    """The primitives of one compilation or firmware, built-in ones first."""

    plugins: tuple[Plugin, ...]

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self.plugins)

    def calls(self) -> dict[str, Plugin]:
        """Every spelling of a call: `namespace.name`, and `name` where that is not ambiguous.

        A built-in primitive keeps its bare name, so adding a plugin never changes a pack's meaning.
        One that came after language 1 gives it up, so that a new release does not either.
        """
        names = {plugin.identity.replace("/", "."): plugin for plugin in self}
        for name in {plugin.manifest.plugin.name for plugin in self}:
            named = self._named(name)
            first = [x for x in named if x.built_in == (name in _FIRST_CALLS)] or named
            if len(first) == 1:
                names[name] = first[0]
        return names

    def keeps(self, name: str) -> bool:
        """Whether a user's plugin has this name, and keeps it although the language has it too."""
        return name not in _FIRST_CALLS and any(not x.built_in for x in self._named(name))

    def find(self, name: str) -> Plugin | None:
        """The primitive called `name`, `namespace.name` or `namespace/name`."""
        found = self.calls().get(name.replace("/", "."))
        if found is None and (rivals := self._named(name)):
            spellings = " or ".join(f"`{rival.identity.replace('/', '.')}`" for rival in rivals)
            raise RimmError(f"several plugins are called `{name}`", f"Write {spellings}.")
        return found

    def __getitem__(self, name: str) -> Plugin:
        found = self.find(name)
        if found is None:
            raise RimmError(
                f"no primitive is called `{name}`",
                "Name its folder with --plugin.",
                ErrorKind.NOT_FOUND,
            )
        return found

    def _named(self, name: str) -> list[Plugin]:
        return [plugin for plugin in self if plugin.manifest.plugin.name == name]


def read_source(path: Path) -> str:
    """A manifest or template, as an editor may have saved it."""
    with path.open("rb") as handle:
        content = handle.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise RimmError(
            f"{path}: larger than the limit of 1 MiB", "Split it, or trim it.", ErrorKind.LIMIT
        )
    try:
        return text_of(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RimmError(f"{path}:{line}: not UTF-8 text", "Save it as UTF-8.") from None


def place_of(path: Path, *keys: str | int) -> str:
    """`file:line` of a key in a TOML file."""
    return f"{path}:{line_of(read_source(path), keys)}"


def _read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    """The text of a TOML file, and what it holds."""
    text = read_source(path)
    try:
        return text, parse_toml(Source(text))
    except TomlError as error:
        raise RimmError(f"{path}:{error.line}: {error}", "Correct the TOML.") from None


def _problem(path: Path, text: str, error: Mapping[str, Any]) -> str:
    place = [key for key in error["loc"] if key != "[key]"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, ManifestError):
        place += cause.keys
    keys = [key for key in place if isinstance(key, str)]
    message = {
        "missing": "is missing",
        "extra_forbidden": "is not a known key",
        "string_pattern_mismatch": _PATTERNS.get(
            keys[-1] if keys else "", "must be lower-case letters, digits and single underscores"
        ),
    }.get(error["type"], str(cause or error["msg"]).replace("Input should", "must"))
    return f"{path}:{line_of(text, place)}: {'.'.join(keys)}: {message}"


def read_model(path: Path, model: type[Model]) -> Model:
    """A TOML file as a `model`. Every fault is reported, with its line."""
    text, document = _read_toml(path)
    try:
        return model.model_validate(document)
    except ValidationError as errors:
        problems = [_problem(path, text, error) for error in errors.errors()]
        raise RimmError("\n".join(problems), _CURE) from None


def read_plugin(folder: Path) -> Plugin:
    """A plugin as its manifest describes it. Its compile step will not run."""
    folder = folder.parent if folder.name == MANIFEST else folder
    path = folder / MANIFEST
    if not path.is_file():
        raise RimmError(
            f"{folder} holds no {MANIFEST}",
            "`rimm plugin new DIR` makes a plugin.",
            ErrorKind.NOT_FOUND,
        )
    plugin = Plugin(folder.resolve(), read_model(path, Manifest))
    if plugin.built_in and not plugin.folder.is_relative_to(shipped("inspector-plugins").resolve()):
        raise RimmError(
            f"{place_of(path, 'plugin', 'namespace')}: the namespace `{BUILT_IN}` is kept for the "
            "built-in primitives",
            "Use your own name or your organisation's.",
        )
    return plugin


def _defined_in_step(plugin: Plugin) -> set[str]:
    """The names that the compile step defines, found without running it."""
    if not (path := plugin.compile_step):
        return set()
    if not path.is_file():
        cause = f"{place_of(plugin.folder / MANIFEST, 'compile', 'step')}: there is no {path}"
        raise RimmError(cause, "Put the compile step beside the manifest.", ErrorKind.NOT_FOUND)
    try:
        symbols = symtable.symtable(read_source(path), str(path), "exec").get_symbols()
    except (SyntaxError, ValueError) as error:
        line, message = getattr(error, "lineno", 0) or 1, getattr(error, "msg", error)
        raise RimmError(f"{path}:{line}: {message}", "Correct the Python.") from None
    return {x.get_name() for x in symbols if x.is_assigned() or x.is_imported()}


def require_complete(plugin: Plugin) -> None:
    """Refuse a plugin whose judge has nothing to compare with, or whose step lacks a function."""
    path, manifest, defined = plugin.folder / MANIFEST, plugin.manifest, _defined_in_step(plugin)
    for table, name in manifest.additions:
        if name not in defined:
            cause = f"{place_of(path, table, name)}: {plugin.compile_step} defines no `{name}`"
            raise RimmError(cause, f"Add `def {name}(call, plugin):` to it.")
    if (cure := manifest.judge.lack) and not manifest.judge.expect and MEASURE not in defined:
        raise RimmError(
            f"{place_of(path, 'judge', 'kind')}: the judge `{manifest.judge.kind}` has nothing to "
            "compare with",
            f"{cure}; or define `{MEASURE}` in a compile step.",
        )


def load_plugin(folder: Path) -> Plugin:
    """The plugin in a folder that the operator named. Compiling with it may run its code."""
    plugin = read_plugin(folder)
    require_complete(plugin)
    return replace(plugin, trusted=True)


def _refuse_namesakes(plugins: Iterable[Plugin]) -> None:
    first: dict[str, Plugin] = {}
    for plugin in plugins:
        about = plugin.manifest.plugin
        for name in (about.name, *(name for _, name in plugin.manifest.additions)):
            if other := first.get(call := f"{about.namespace}.{name}"):
                raise RimmError(
                    f"{other.folder} and {plugin.folder} both define `{call}`",
                    "Leave one out, or change its namespace or that name.",
                )
            first[call] = plugin


@cache
def _built_in() -> tuple[Plugin, ...]:
    return tuple(load_plugin(x.parent) for x in shipped("inspector-plugins").glob(f"*/{MANIFEST}"))


def load_catalog(folders: Iterable[Path] = (), untrusted: Iterable[Path] = ()) -> Catalog:
    """The built-in primitives and those in `folders`, in an order that ignores the caller's.

    The operator must have named each of `folders`. Of `untrusted`, only the manifests are used.
    """
    found: dict[str, Plugin] = {}
    for plugin in (*_built_in(), *map(load_plugin, folders), *map(read_plugin, untrusted)):
        first = found.setdefault(plugin.identity, plugin)
        if first.folder != plugin.folder:
            raise RimmError(
                f"{first.folder} and {plugin.folder} are both `{plugin.identity}`",
                "Leave one out, or change its namespace or name.",
            )
    _refuse_namesakes(found.values())
    return Catalog(tuple(sorted(found.values(), key=lambda p: (not p.built_in, p.identity))))
