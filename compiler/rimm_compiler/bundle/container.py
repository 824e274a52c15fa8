"""Writes and reads a Bundle's bytes."""

import hashlib
import json
import struct
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rimm_compiler.paths import write_atomically
from rimm_compiler.plan import Plan
from rimm_dsl.errors import ErrorKind, RimmError

MAGIC = b"RIMMBNDL"
VERSION = 1
_HEADER = struct.Struct("<8sII")
_SECTION = struct.Struct("<HHQ")
_DIGEST_BYTES = 32
_PLAN_MEMBERS = {"target": dict, "packs": list, "primitives": list, "locate": dict, "checks": list}


@dataclass(frozen=True)
class Section:
    """A reader that does not know a `required` section refuses the Bundle."""

    content: bytes
    required: bool = False


def invalid_plan(problem: str) -> RimmError:
    cause = f"this Bundle's plan is not valid ({problem})"
    return RimmError(cause, "Compile the pack again.", ErrorKind.DAMAGED)


@dataclass(frozen=True)
class Bundle:
    """`plan` is the JSON as it is stored, with any members that this release does not know."""

    plan: dict[str, Any]
    sections: dict[str, Section] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, sections: dict[str, Section]) -> "Bundle":
        bundle = cls(plan.to_json(), sections)
        vars(bundle)["typed_plan"] = plan  # spares reading back what was just written
        return bundle

    @cached_property
    def typed_plan(self) -> Plan:
        """`plan` as models. It does not follow later edits of `plan`."""
        try:
            return Plan.model_validate(self.plan)
        except ValidationError as errors:
            first = errors.errors()[0]
            raise invalid_plan(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def to_bytes(self) -> bytes:
        plan = json.dumps(self.plan, separators=(",", ":"), sort_keys=True).encode()
        sections = [("plan", Section(plan, required=True)), *sorted(self.sections.items())]
        parts = [_HEADER.pack(MAGIC, VERSION, len(sections))]
        for name, section in sections:
            header = _SECTION.pack(len(name.encode()), section.required, len(section.content))
            parts += [header, name.encode(), section.content]
        body = b"".join(parts)
        return body + hashlib.sha256(body).digest()

    def write(self, path: Path | str) -> None:
        path = Path(path)
        if path.exists() and not path.is_file():
            # Replacing a device or a pipe would remove it.
            path.write_bytes(self.to_bytes())
        else:
            write_atomically(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "this") -> "Bundle":
        if not content.startswith(MAGIC):
            raise RimmError(f"{name} is not a Bundle", "`rimm compile` makes one from a pack.")
        damaged = RimmError(
            f"{name} is damaged or cut short", "Compile or copy it again.", ErrorKind.DAMAGED
        )
        body, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        try:
            _, version, count = _HEADER.unpack_from(content)
            if version != VERSION:
                cause = f"{name} has Bundle format {version}, and this rimm reads {VERSION}"
                raise RimmError(
                    cause, "Upgrade rimmkit, or compile the pack again.", ErrorKind.UNSUPPORTED
                )
            if hashlib.sha256(body).digest() != digest:
                raise damaged
            sections, at = {}, _HEADER.size
            for _ in range(count):
                name_length, flags, length = _SECTION.unpack_from(body, at)
                start = at + _SECTION.size + name_length
                at = start + length
                key = body[start - name_length : start].decode()
                sections[key] = Section(body[start:at], bool(flags & 1))
            plan = json.loads(sections.pop("plan").content)
            if at != len(body) or not all(type(plan[k]) is t for k, t in _PLAN_MEMBERS.items()):
                raise damaged
        except (struct.error, ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise damaged from None
        return cls(plan, sections)

    @classmethod
    def read(cls, path: Path | str) -> "Bundle":
        with Path(path).open("rb") as handle:
            start = handle.read(len(MAGIC))
            return cls.from_bytes(start + handle.read() if start == MAGIC else start, str(path))


def is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as handle:
        return handle.read(len(MAGIC)) == MAGIC
