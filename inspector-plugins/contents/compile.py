"""Chooses the judge: a list of digests, or a baseline that elements may or may not join."""

import re
from collections.abc import Iterator

from rimm_compiler import sdk


def _digests(call: sdk.Call) -> list[bytes]:
    texts = [text.value.strip() for text in call.each("digests", sdk.values.String)]
    for text in texts:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
            raise call.error("digests", f"{text!r} is not a SHA-256", "write its 64 hex digits")
    return [bytes.fromhex(text) for text in texts]


def measure(call: sdk.Call, plugin: sdk.Plugin) -> sdk.Measurement:
    digests = _digests(call)
    step = sdk.step_of(call, plugin, closing=not digests)

    def drills() -> Iterator[sdk.Drill]:
        (start,), (length,) = (sdk.fields_in(step, name) for name in ("start", "length"))
        if "patch" not in call and "patch_table" not in call:
            yield sdk.byte_drill(call.context, "the first byte", step, start.word)
        yield sdk.byte_drill(call.context, "the last byte", step, start.word + length.word - 1)

    if digests:
        allowed = sdk.allowing(call, digests, message="its digest is not one of those given")
        return sdk.Measurement(step, allowed, drills=drills)
    changing = call.string("new", "report") == "record"
    judge = sdk.BaselineJudge(scope="boot", grows=changing, forgets=changing)
    return sdk.Measurement(step, judge, drills=drills)
