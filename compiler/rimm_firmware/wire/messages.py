"""Bins and Results as Python values."""

from dataclasses import dataclass
from typing import Any

from rimm_firmware.wire import LAYOUTS, name_of

NO_CPU = 0xFFFF


@dataclass(frozen=True)
class Task:
    primitive: int
    start: int = 0
    length: int = 0
    cpu: int = 0
    root: int = 0
    granule_shift: int = 12
    parameters: bytes = b""
    data: bytes = b""
    cursor: bytes = b""
    flags: int = 0

    def encode(self) -> bytes:
        head = LAYOUTS["task"].pack(
            primitive=self.primitive,
            cpu=self.cpu,
            granule_shift=self.granule_shift,
            flags=self.flags,
            parameters_length=len(self.parameters),
            data_length=len(self.data),
            cursor_length=len(self.cursor),
            root=self.root,
            start=self.start,
            length=self.length,
        )
        return head + self.parameters + self.data + self.cursor


def encode_bin(tasks: list[Task], budget_us: int = 250_000, options: int = 0) -> bytes:
    head = LAYOUTS["bin"].pack(budget_us=budget_us, task_count=len(tasks), options=options)
    return head + b"".join(task.encode() for task in tasks)


@dataclass(frozen=True)
class Record:
    kind: str
    key: int
    value: bytes
    label: bytes
    code: int
    flags: int

    @property
    def words(self) -> list[int]:
        starts = range(0, len(self.value), 8)
        return [int.from_bytes(self.value[at : at + 8], "little") for at in starts]


@dataclass(frozen=True)
class Entry:
    """How one Task ended."""

    status: str
    worker: int
    elapsed_ns: int
    done: int
    elements: int
    detail: int
    cursor: bytes
    records: list[Record]

    @property
    def digests(self) -> list[bytes]:
        joined = b"".join(record.value for record in self.records if record.kind == "digests")
        return [joined[at : at + 32] for at in range(0, len(joined), 32)]


@dataclass(frozen=True)
class Result:
    head: dict[str, int]
    """The fields of the layout `result`."""
    entries: list[Entry]


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._at = 0

    @property
    def finished(self) -> bool:
        return self._at == len(self._content)

    def take(self, length: int) -> bytes:
        self._at += length
        if self._at > len(self._content):
            raise ValueError("the Result is cut short")
        return self._content[self._at - length : self._at]

    def fields(self, layout: str) -> dict[str, Any]:
        return LAYOUTS[layout].unpack(self.take(LAYOUTS[layout].size))


def _record(reader: _Reader) -> Record:
    head = reader.fields("record")
    value, label = reader.take(head["value_length"]), reader.take(head["label_length"])
    kind = name_of("record", head["kind"])
    return Record(kind, head["key"], value, label, head["code"], head["flags"])


def _entry(reader: _Reader) -> Entry:
    head = reader.fields("entry")
    cursor = reader.take(head.pop("cursor_length"))
    body = _Reader(reader.take(head.pop("records_length")))
    records = []
    while not body.finished:
        records.append(_record(body))
    status = name_of("status", head.pop("status"))
    if status in ("ok", "partial"):
        head |= {"elements": head["detail"], "detail": 0}
    return Entry(status, **{"elements": 0} | head, cursor=cursor, records=records)


def decode_result(content: bytes) -> Result:
    reader = _Reader(content)
    head = reader.fields("result")
    entries = [_entry(reader) for _ in range(head["task_count"])]
    if not reader.finished:
        raise ValueError("bytes follow the Result's last entry")
    return Result(head, entries)
