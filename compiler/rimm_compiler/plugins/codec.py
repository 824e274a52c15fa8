"""Turns the arguments of a call into a Task template."""

from collections.abc import Mapping

from rimm_compiler import plan
from rimm_compiler.plugins.manifest import Manifest, Span
from rimm_compiler.plugins.template import Encoder, Template
from rimm_compiler.plugins.values import WORD, ArgumentError, EmptyValue, Range
from rimm_dsl.words import Expr


def encode(manifest: Manifest, arguments: Mapping[str, object]) -> Template:
    """Numbers and addresses are words, `ranges` is a list of `Range`, and a choice is its text."""
    call = manifest.plugin.name
    for name in arguments:
        if name not in manifest.parameters:
            known = ", ".join(manifest.parameters) or "none"
            raise ArgumentError(name, f"`{call}` has no parameter `{name}`", f"It takes: {known}.")
    for name, parameter in manifest.parameters.items():
        if parameter.required and parameter.slots and name not in arguments:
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
            cause, is_empty = f"`{name}` of `{call}` {error}", isinstance(error, EmptyValue)
            raise ArgumentError(name, cause, parameter.doc, is_empty) from None

    granule = manifest.span.granule if manifest.span else plan.DEFAULT_GRANULE
    return Template(
        bytes(out.parameters),
        tuple(out.relocations),
        tuple(out.data),
        span=Range(out.span.start, out.span.length) if out.span else None,
        split=bool(manifest.span and manifest.span.split),
        granule=None if granule == plan.DEFAULT_GRANULE else granule,
        root=manifest.task.root,
        each=out.span.each if out.span else None,
    )


def _span(manifest: Manifest, span: Span, arguments: Mapping[str, object]) -> Range:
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
        if not isinstance(value, int | Expr) or not isinstance(length, int | Expr):
            other = f", or add `{span.length}:` to an address" if span.length else ""
            raise ArgumentError(span.range, f"`{call}` needs a range", f"Write `a .. b`{other}.")
        value = Range(value, length)

    blamed = span.length if span.length and span.length in arguments else span.range
    if isinstance(value.length, int):
        if value.length <= 0:
            cause, cure = f"the range of `{call}` is empty", "A Check must measure at least a byte."
            raise ArgumentError(blamed, cause, cure, is_empty=True)
        if (value.start if isinstance(value.start, int) else 0) + value.length > WORD:
            raise ArgumentError(blamed, f"the range of `{call}` runs past the last address")
    return value
