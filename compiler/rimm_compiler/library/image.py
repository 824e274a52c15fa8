"""The functions that read the kernel's image, which no running kernel can have changed."""

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.target import Target
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Missing
from rimm_dsl.values import Boolean, Integer, Value
from rimm_dsl.words import image_offset

EXTENSION = Extension()


def _with_image(call: Call) -> Target:
    if not call.target.has_image:
        message = "a map file holds no code or data"
        raise Missing(Code.MISSING_SYMBOL, message, call.span(), help="give the image too")
    return call.target


@EXTENSION.function("image_value(at: address, width?: number)")
def _image_value(call: Call) -> Value:
    """The integer that the image has at a symbol, before the kernel has run."""
    target, width = _with_image(call), call.constant("width", 8, low=1, high=8)
    offset = image_offset(call.word("at"))
    if offset is None or not 0 <= offset <= target.size - width:
        raise call.error("at", "this is not a fixed place in the image", "give a symbol")
    start = target.link_base + offset
    if target.relocated(start, start + width):
        raise call.error("at", "this holds an address, which moves with the kernel", "use `deref`")
    return Integer(int.from_bytes(target.read(start, width), "little"))


@EXTENSION.function("image_has(text: string)")
def _image_has(call: Call) -> Value:
    """Whether this is one of the strings in the image's read-only data."""
    target = _with_image(call)
    start, end = (target.symbols.get(name) for name in target.protected)
    if not (start and end):
        message = "this kernel's symbols do not say where its read-only data lies"
        raise Missing(Code.MISSING_SYMBOL, message, call.span())
    constants = target.read(start.address, end.address - start.address)
    return Boolean(int(b"\0" + call.string("text").encode() + b"\0" in constants))
