"""The kinds of data that may leave SMM besides digests, as manifests and policies name them."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from rimm_dsl.diagnostics import choose_from

_Kind = Literal["registers", "msrs", "translations", "pointers", "sites", "labels", "bulk"]
KINDS: tuple[str, ...] = get_args(_Kind)
# Published plugins are signed, so the names in a manifest of release 0.1.0 cannot be edited.
_FIRST_NAMES = {"patch-sites": "sites", "memory": "bulk"}


def _known(name: object) -> object:
    if isinstance(name, str) and name not in KINDS:
        cure = f"write `{_FIRST_NAMES[name]}`" if name in _FIRST_NAMES else choose_from(name, KINDS)
        raise ValueError(f"`{name}` is not a kind of data to reveal: {cure}")
    return name


def _as_named_today(name: object) -> object:
    return _FIRST_NAMES.get(name, name) if isinstance(name, str) else name


Reveal = Annotated[_Kind, BeforeValidator(_known)]
DeclaredReveal = Annotated[Reveal, BeforeValidator(_as_named_today)]
