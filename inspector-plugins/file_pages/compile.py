"""Gives the judge the values that the pages of approved files have."""

import hashlib

from rimm_compiler import sdk


def measure(call: sdk.Call, plugin: sdk.Plugin) -> sdk.Measurement:
    step = sdk.step_of(call, plugin)
    entries = sdk.allowlist_of(call, call.string("allowlist"), call.string("key"))
    # The page number binds approved code to its place in the file.
    values = [
        hashlib.sha256(digest + number.to_bytes(8, "little")).digest()
        for entry in entries
        for number, digest in entry.pages
    ]
    if not values:
        raise sdk.Skip("the allow-list has no page digests: build it from a folder of programs")
    return sdk.Measurement(
        step, sdk.allowing(call, values, message="the page is not on the allow-list")
    )
