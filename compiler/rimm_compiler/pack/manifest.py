"""`pack.toml`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
)

from rimm_compiler.toml_text import TomlError, line_of, parse_toml
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Label, choose_from
from rimm_dsl.source import Source, Span

MANIFEST = "pack.toml"
LANGUAGE_VERSION = "1"
NAME_PATTERN = r"^[a-z][a-z0-9]*(-[a-z0-9]+)*$"


def specifiers(text: str) -> SpecifierSet:
    """A range of versions. `*` is any, and a bare `1.2` is `==1.2.*`."""
    text = text.strip()
    return SpecifierSet("" if text == "*" else f"=={text}.*" if text[:1].isdigit() else text)


def _range(text: str) -> str:
    try:
        specifiers(text)
    except InvalidSpecifier:
        raise ValueError('must be a range of versions, such as ">=1,<2"') from None
    return text


def _version(text: str) -> str:
    try:
        Version(text)
    except InvalidVersion:
        raise ValueError('must be a version, such as "1.0.0"') from None
    return text


PackName = Annotated[str, Field(pattern=NAME_PATTERN, max_length=64)]
VersionRange = Annotated[str, Field(max_length=200), AfterValidator(_range)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class About(_Table):
    name: PackName = Field(description="Lower-case words joined by hyphens.")
    version: Annotated[str, Field(max_length=64), AfterValidator(_version)]
    description: str = ""
    license: str = Field("", description="An SPDX expression.")
    maturity: Literal["experimental", "stable"] = "experimental"
    kernels: list[str] = Field([], description='Those it is tested on, such as "6.1-cloud".')
    keywords: list[str] = []
    authors: list[str] = []
    homepage: str = ""


class Requires(_Table):
    language: VersionRange = LANGUAGE_VERSION
    plugins: dict[str, VersionRange] = Field({}, description="Primitives, with version ranges.")


class Nearby(_Table):
    """A dependency that is developed beside the pack."""

    path: str = Field(description="Its folder, from this one. Only the author's machine uses it.")
    version: VersionRange = Field("*", description="The range that a registry must meet.")


# Each has a space, so that no key of a manifest is taken for one.
_AS_RANGE, _AS_TABLE = "a range", "a table"
Dependency = Annotated[
    Annotated[VersionRange, Tag(_AS_RANGE)] | Annotated[Nearby, Tag(_AS_TABLE)],
    Discriminator(lambda given: _AS_TABLE if isinstance(given, dict | Nearby) else _AS_RANGE),
]


class PackManifest(_Table):
    """The `pack.toml` of a rimmkit pack."""

    pack: About
    declared: dict[PackName, Dependency] = Field(
        {}, alias="dependencies", title="Dependencies", description="The packs it imports."
    )
    requires: Requires = Field(default_factory=Requires)

    @property
    def dependencies(self) -> dict[str, str]:
        """The range of each."""
        return {name: x if isinstance(x, str) else x.version for name, x in self.declared.items()}

    @property
    def paths(self) -> dict[str, str]:
        return {name: x.path for name, x in self.declared.items() if isinstance(x, Nearby)}


_TABLES: dict[tuple[str, ...], type[_Table]] = {
    (): PackManifest,
    ("pack",): About,
    ("requires",): Requires,
}


def span_of(source: Source, keys: Sequence[str]) -> Span:
    """The line that defines `keys`."""
    line = line_of(source.text, keys)
    return Span(source, source.offset(line, 1), source.offset(line, len(source.text)))


def parse_manifest(source: Source) -> tuple[PackManifest | None, list[Diagnostic]]:
    try:
        return PackManifest.model_validate(parse_toml(source)), []
    except ValidationError as errors:
        return None, [_problem(source, error) for error in errors.errors()]
    except TomlError as error:
        label = Label(Span(source, error.offset, error.offset))
        return None, [Diagnostic(Code.BAD_MANIFEST, f"not valid TOML: {error}", (label,))]


def _problem(source: Source, error: Any) -> Diagnostic:
    marks = ("[key]", _AS_RANGE, _AS_TABLE)
    keys = [key for key in error["loc"] if isinstance(key, str) and key not in marks]
    table = _TABLES.get(tuple(keys[:-1]), Nearby)
    name, help = ".".join(keys), ""
    if error["type"] == "missing":
        message = f"`{name}` is missing"
        least = '[pack] with name = "my-checks" and version = "0.1.0"'
        help = "the least is " + ('{ path = "../other" }' if table is Nearby else least)
    elif error["type"] == "extra_forbidden":
        message = f"unknown key `{name}`"
        help = choose_from(keys[-1], [x.alias or key for key, x in table.model_fields.items()])
    elif error["type"] == "string_pattern_mismatch":
        message = f"`{error['input']}` cannot name a pack"
        help = "use lower-case words joined by hyphens, such as `my-checks`"
    else:
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        message = f"`{name}` {problem}"
    return Diagnostic(Code.BAD_MANIFEST, message, (Label(span_of(source, keys)),), help)
