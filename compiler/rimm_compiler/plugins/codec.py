"""Turns the arguments of a call into a Bundle step."""

from collections.abc import Mapping
from typing import Any

from rimm_compiler.plugins.manifest import Manifest, Span
from rimm_compiler.plugins.values import WORD, ArgumentError, Encoder, Range

__all__ = ["ArgumentError", "encode"]


def encode(manifest: Manifest, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The members of a step, less `primitive` and those that have their default value.

    Numbers and addresses are Expressions, a range is a Range, `ranges` is a list of them, and a
    choice is its word.
    """
    call = manifest.plugin.name
    for name in arguments:
        if name not in manifest.parameters:
            known = ", ".join(manifest.parameters) or "none"
            raise ArgumentError(name, f"`{call}` has no parameter `{name}`", f"It takes: {known}.")
    for name, parameter in manifest.parameters.items():
        if parameter.required and name not in arguments:
            raise ArgumentError(name, f"`{call}` needs `{name}`", parameter.doc)

    out = Encoder(_span(manifest, manifest.span, arguments) if manifest.span else None)
    for name, parameter in manifest.wire_parameters.items():
        value = arguments.get(name, parameter.default)
        try:
            if value is None:
                parameter.kind.encode_absent(parameter, out)
            else:
                parameter.kind.encode(parameter, value, out)
        except ValueError as error:
            raise ArgumentError(name, f"`{name}` of `{call}` {error}", parameter.doc) from None

    step: dict[str, Any] = {
        "parameters": out.parameters.hex(),
        "relocations": out.relocations,
        "data": out.data,
    }
    if manifest.span and out.span:
        step["span"] = {"start": out.span.start, "length": out.span.length}
        step["split"] = manifest.span.split
        if manifest.span.granule != 4096:
            step["granule"] = manifest.span.granule
    if manifest.task.root != "kernel":
        step["root"] = manifest.task.root
    each = {"each": out.span.each} if out.span and out.span.each is not None else {}
    return {key: value for key, value in step.items() if value} | each


def _span(manifest: Manifest, span: Span, arguments: Mapping[str, Any]) -> Range:
    call, value = manifest.plugin.name, arguments.get(span.range)
    if isinstance(value, Range):
        if span.length in arguments:
            raise ArgumentError(
                str(span.length),
                f"`{call}` has both a range and `{span.length}`",
                f"Give a range, or an address and `{span.length}:`.",
            )
    else:
        default = manifest.parameters[span.length].default if span.length else None
        length = arguments.get(span.length or "", default)
        if not isinstance(value, int | list) or not isinstance(length, int | list):
            other = f", or add `{span.length}:` to an address" if span.length else ""
            raise ArgumentError(span.range, f"`{call}` needs a range", f"Write `a .. b`{other}.")
        value = Range(value, length)

    blamed = span.length if span.length and span.length in arguments else span.range
    if isinstance(value.length, int):
        if value.length <= 0:
            raise ArgumentError(
                blamed, f"the range of `{call}` is empty", "A Check must measure at least a byte."
            )
        if (value.start if isinstance(value.start, int) else 0) + value.length > WORD:
            raise ArgumentError(blamed, f"the range of `{call}` runs past the last address")
    return value
