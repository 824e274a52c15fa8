"""Each layout that scripts/kallsyms.c has written since 5.4, rebuilt around known symbols."""

import random
import struct

import pytest

from rimm_compiler.os.linux.kallsyms import recover

BASE = 0xFFFFFFFF81000000
LAYOUTS = {
    "5.4": ("offsets base count names markers tokens index", "per-cpu absolute", 8),
    "5.4, one CPU": ("offsets base count names markers tokens index", "unsigned", 8),
    "5.4, not relative": ("offsets count names markers tokens index", "absolute", 8),
    "6.2": ("offsets base count names markers seqs tokens index", "per-cpu absolute", 8),
    "6.4": ("count names markers tokens index offsets base seqs", "per-cpu absolute", 8),
    "6.15": ("count names markers tokens index offsets base seqs", "unsigned", 8),
    "7.0": ("count names markers tokens index offsets seqs", "place", 8),
    "7.0, word-aligned": ("count names markers tokens index offsets seqs", "place", 4),
}


def symbols(count, per_cpu):
    rng = random.Random(count)
    found = [(0, "A", "fixed_percpu_data"), (0xB000, "A", "gdt_page")] if per_cpu else []
    found += [(BASE, "T", "_stext"), (BASE, "T", "_text"), (BASE + 16, "t", "_RNv" + "x" * 300)]
    while len(found) < count:
        name = "".join(rng.choices("abcdefgh_0123456789", k=rng.randint(3, 30)))
        found.append((found[-1][0] + rng.choice((0, 16, 400)), rng.choice("tTdDb"), name))
    return found


def build(entries, order, encoding, align):
    tokens = [chr(c) if 32 < c < 127 else f"a{c:x}" for c in range(256)]
    tokens[1] = "ab"
    names, markers = b"", []
    for number, (_, kind, name) in enumerate(entries):
        markers += [len(names)] if number % 256 == 0 else []
        body = (kind + name).replace("ab", "\x01").encode()
        size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
        names += bytes(size) + body
    starts = [sum(len(token) + 1 for token in tokens[:n]) for n in range(256)]

    def offset(address, place):
        if encoding == "absolute":
            return struct.pack("<Q", address)
        if encoding == "per-cpu absolute":
            return struct.pack("<i", address if address < BASE else BASE - address - 1)
        return struct.pack("<i", address - BASE - (place if encoding == "place" else 0))

    memory = random.Random(0).randbytes(5000) + b"0\x001\x002\x003\x004\x005\x006\x007\x008\x009\0"
    for table in order.split():
        memory += bytes(-len(memory) % align)
        memory += {
            "offsets": b"".join(offset(e[0], len(memory) + 4 * n) for n, e in enumerate(entries)),
            "base": struct.pack("<Q", BASE),
            "count": struct.pack("<I", len(entries)),
            "names": names,
            "markers": struct.pack(f"<{len(markers)}I", *markers),
            "seqs": b"".join(n.to_bytes(3, "big") for n in reversed(range(len(entries)))),
            "tokens": "".join(f"{token}\0" for token in tokens).encode(),
            "index": struct.pack("<256H", *starts),
        }[table]
    return memory + bytes(64)


@pytest.mark.parametrize("count", [1024, 1281, 1535])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_symbol_is_recovered(layout, count):
    entries = symbols(count, per_cpu="absolute" in LAYOUTS[layout][1])
    assert [entry[:3] for entry in recover(build(entries, *LAYOUTS[layout]), BASE)] == entries


def test_a_table_for_another_address_gives_nothing():
    assert recover(build(symbols(1024, False), *LAYOUTS["6.15"]), BASE + (2 << 20)) == []


def test_a_damaged_table_never_raises():
    memory, rng = build(symbols(1024, True), *LAYOUTS["6.4"]), random.Random(1)
    for _ in range(60):
        damaged = bytearray(memory[: rng.choice((len(memory), rng.randrange(len(memory))))])
        damaged[rng.randrange(len(damaged))] ^= 0x80
        assert len(recover(damaged, BASE)) <= 1024
