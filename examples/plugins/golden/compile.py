"""Takes references from the kernel's image."""

from rimm_compiler import sdk


def as_built(call: sdk.Call, plugin: sdk.Plugin) -> sdk.Measurement:
    at = call.get("at", sdk.values.Range)
    reference = sdk.image_bytes(call, at.start, at.length)
    step = sdk.step_of(call, plugin)
    return sdk.comparing(call, step, reference, "the bytes differ from the kernel's image")


def string_at(call: sdk.Call, plugin: sdk.Plugin) -> sdk.values.Range:
    target, text = call.target, call.string("text").encode() + b"\0"
    data = target.section(".rodata")
    if not data or (offset := target.read(data.address, data.size).find(text)) < 0:
        raise call.error("text", "this kernel's read-only data has no such string")
    start = sdk.words.BASE + (data.address - target.link_base + offset)
    return sdk.values.Range(start, len(text))
