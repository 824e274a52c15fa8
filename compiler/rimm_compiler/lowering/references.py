"""What a judge compares with, as sections of the Bundle; and the judge `allow`."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from rimm_compiler import plan
from rimm_compiler.allowlist.model import Entry
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import errors_at
from rimm_compiler.lowering.faults import BadInput

_DIGEST_BYTES = 32


def allowlist_of(call: Call, path: str, key: str = "") -> list[Entry]:
    """The entries of a signed allow-list. With no `key`, the user's own must have signed it."""
    from rimm_compiler.allowlist.signed import read_allowlist  # cryptography is slow to import

    if "\0" in path + key:
        raise call.error("", "a path cannot hold a zero byte")
    with errors_at(call.span(), BadInput):
        return call.context.once(
            ("allowlist", path, key), lambda: read_allowlist(Path(path), Path(key) if key else None)
        )


def add_reference(call: Call, kind: str, content: bytes) -> str:
    """Add a section, and give its name. That follows from its content, so fingerprints cover it."""
    name = f"reference/{kind}/{hashlib.sha256(content).hexdigest()[:16]}"
    call.context.add_section(name, content)
    return name


def allowing(
    call: Call,
    values: Iterable[bytes] = (),
    labels: Iterable[str] | None = None,
    message: str = "",
) -> plan.AllowJudge:
    """The judge for which every record must have one of these values, or one of these labels."""
    allowed = sorted(set(values))
    digests = b"".join(value for value in allowed if len(value) == _DIGEST_BYTES)
    return plan.AllowJudge(
        labels=None if labels is None else tuple(sorted(set(labels))),
        values=tuple(value.hex() for value in allowed if len(value) != _DIGEST_BYTES),
        section=add_reference(call, "allow", digests) if digests else None,
        message=message,
    )
