"""The expected and the found bytes of an excerpt, side by side, as instructions or as words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rimmkit.scan_report import Excerpt, Named

_MASK = (1 << 64) - 1
_WORD = 8
_LINES_BEFORE, _LINES_AFTER = 3, 2
_LINES_OF_UNOWNED_CODE = 12


@dataclass(frozen=True)
class Item:
    """One instruction or word. `text` names the `target` that it refers to, if that is known."""

    bytes: str
    text: str
    target: Named | None = None


@dataclass(frozen=True)
class Line:
    """A side has no item where the line lies inside its item before."""

    address: str
    place: str
    changed: bool
    expected: Item | None
    found: Item | None


@dataclass(frozen=True)
class Listing:
    compares: bool
    """False if nothing says what belongs there, so that only `found` is filled in."""
    lines: list[Line]
    heading: str = "found"


def described(named: Named) -> str:
    """Its name or else its address, and its owner unless that is the kernel."""
    owner = {"kernel": None, "none": "no owner"}.get(named.owner or "", named.owner)
    return f"{named.name or named.address} ({owner})" if owner else named.name or named.address


def listing_of(excerpt: Excerpt, names: Mapping[int, Named]) -> Listing:
    start, decode = int(excerpt.address, 16), _instructions if excerpt.code else _words
    contents = bytes.fromhex(excerpt.expected), bytes.fromhex(excerpt.found)
    expected, found = (dict(decode(start, content, names)) for content in contents)
    differing = {start + n for n, (a, b) in enumerate(zip(*contents, strict=False)) if a != b}
    lines = []
    for address in sorted(expected.keys() | found.keys()):
        sides = expected.get(address), found.get(address)
        length = max(len(side.bytes) // 2 for side in sides if side)
        changed = not differing.isdisjoint(range(address, address + length))
        place = _place(names.get(start), address - start) or hex(address)
        lines.append(Line(hex(address), place, changed, *sides))
    marked = [index for index, line in enumerate(lines) if line.changed]
    if not marked:
        return Listing(bool(expected), lines[:_LINES_OF_UNOWNED_CODE], "found there")
    return Listing(True, lines[max(0, marked[0] - _LINES_BEFORE) : marked[-1] + 1 + _LINES_AFTER])


def listing_from(excerpt: Excerpt, place: Named, names: Mapping[int, Named]) -> Listing | None:
    """The one instruction at `place`, for a jump that was written into the middle of another."""
    skipped = int(place.address, 16) - int(excerpt.address, 16)
    content = bytes.fromhex(excerpt.found)[skipped:] if excerpt.code and skipped >= 0 else b""
    for _, item in _instructions(int(place.address, 16), content, names):
        line = Line(place.address, place.name or place.address, True, None, item)
        return Listing(False, [line], "found, read from the first changed byte")
    return None


def _place(start: Named | None, distance: int) -> str | None:
    if not start or not start.name:
        return None
    name, plus, digits = start.name.rpartition("+0x")
    try:
        name, offset = (name, int(digits, 16) + distance) if plus else (start.name, distance)
    except ValueError:
        return None
    return f"{name}+{offset:#x}" if offset else name


def _words(start: int, content: bytes, names: Mapping[int, Named]) -> Iterator[tuple[int, Item]]:
    for at in range(0, len(content), _WORD):
        part = content[at : at + _WORD]
        target = names.get(word := int.from_bytes(part, "little"))
        yield start + at, Item(part.hex(), described(target) if target else hex(word), target)


def _instructions(
    start: int, content: bytes, names: Mapping[int, Named]
) -> Iterator[tuple[int, Item]]:
    import capstone  # Slow to import, and most scans have no changed code to show.
    from capstone import x86

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.detail, decoder.skipdata = True, True
    for one in decoder.disasm(content, start):
        text, target = f"{one.mnemonic} {one.op_str}".strip(), None
        # A byte that starts no instruction has the id 0, and no details.
        for operand in one.operands if one.id else ():
            if operand.type == x86.X86_OP_IMM:
                target = target or names.get(operand.imm & _MASK)
            elif operand.type == x86.X86_OP_MEM and operand.mem.base == x86.X86_REG_RIP:
                target = target or names.get(one.address + one.size + operand.mem.disp & _MASK)
        if target and one.group(capstone.CS_GRP_BRANCH_RELATIVE):
            text = f"{one.mnemonic} {described(target)}"
        elif target and target.name:
            text += f"  ; {described(target)}"
        yield one.address, Item(one.bytes.hex(), text, target)
