"""A tiny vmlinux that is the same everywhere. Fingerprints are pinned for it, so only add to it."""

import struct

BASE = 0xFFFF_FFFF_8100_0000
PAGE = 4096
BANNER = b"Linux version 6.0.0-made-up (nobody) #1\n\0"

# Name, flags, offset from the base, size.
SECTIONS = [
    (".text", 0b110, 0, 2 * PAGE),
    (".rodata", 0b010, 2 * PAGE, PAGE),
    (".data", 0b011, 3 * PAGE, 2 * PAGE),
    (".BTF", 0b010, 5 * PAGE, PAGE),
]
SYMBOLS = {
    "_text": 0,
    "_stext": 0,
    "entry_SYSCALL_64": 0x80,
    "asm_exc_divide_error": 0x100,
    "_etext": 2 * PAGE - 16,
    "linux_banner": 0x2000,
    "__start_ro_after_init": 0x2400,
    "fixed": 0x2400,
    "__per_cpu_offset": 0x2500,
    "__end_ro_after_init": 0x2800,
    "init_top_pgt": 0x3000,
    "modules": 0x4000,
    "limit": 0x4010,
    "table": 0x4100,
    "kprobe_table": 0x4200,
    "__per_cpu_start": 0x4400,
    "counter": 0x4408,
    "__per_cpu_end": 0x4500,
    # An image with few data symbols counts as one that was built without them.
    **{f"variable_{n}": 0x4800 + 8 * n for n in range(128)},
}
# Size, and each member's type and offset.
STRUCTS = {
    "list_head": (16, {"next": ("pointer", 0), "prev": ("pointer", 8)}),
    "module_layout": (16, {"base": ("pointer", 0), "size": ("int", 8), "text_size": ("int", 12)}),
    "module": (
        104,
        {
            "state": ("int", 0),
            "list": ("list_head", 8),
            "name": ("name", 24),
            "init": ("pointer", 80),
            "core_layout": ("module_layout", 88),
        },
    ),
    "kprobe": (
        32,
        {"hlist": ("list_head", 0), "addr": ("pointer", 16), "pre_handler": ("pointer", 24)},
    ),
}


class Strings(bytearray):
    def __init__(self):
        super().__init__(b"\0")

    def add(self, text):
        self += text.encode() + b"\0"
        return len(self) - len(text) - 1


def _btf():
    names = Strings()
    types = {
        "int": [names.add("int"), 1 << 24, 4, 32],
        "char": [names.add("char"), 1 << 24, 1, 8],
        "pointer": [0, 2 << 24, 0],
        "name": [0, 3 << 24, 0, 2, 1, 56],
    }
    for name, (size, members) in STRUCTS.items():
        words = [names.add(name), 4 << 24 | len(members), size]
        for member, (kind, offset) in members.items():
            words += [names.add(member), list(types).index(kind) + 1, 8 * offset]
        types[name] = words
    body = b"".join(struct.pack(f"<{len(words)}I", *words) for words in types.values())
    header = struct.pack("<HBB5I", 0xEB9F, 1, 0, 24, 0, len(body), len(body), len(names))
    return header + body + names


def made_up_kernel():
    memory = (bytes(2 * PAGE) + BANNER).ljust(5 * PAGE, b"\0") + _btf().ljust(PAGE, b"\0")
    names, symbols = Strings(), bytes(24)
    for name, offset in SYMBOLS.items():
        section = sum(start <= offset for _, _, start, _ in SECTIONS)
        symbols += struct.pack("<IBBHQQ", names.add(name), 0x10, 0, section, BASE + offset, 0)

    def header(name, kind, flags, address, at, size, link=0, entry_size=0):
        return struct.pack(
            "<IIQQQQIIQQ", name, kind, flags, address, at, size, link, 0, 8, entry_size
        )

    headers = [bytes(64)] + [
        header(names.add(name), 1, flags, BASE + start, PAGE + start, size)
        for name, flags, start, size in SECTIONS
    ]
    at, strings = PAGE + len(memory), len(headers) + 1
    headers += [header(names.add(".symtab"), 2, 0, 0, at, len(symbols), strings, 24)]
    headers += [header(names.add(".strtab"), 3, 0, 0, at + len(symbols), len(names))]
    tables = symbols + names + bytes(-len(names) % 8)
    start = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQI6H", 2, 62, 1, BASE, 64, at + len(tables), 0, 64, 56, 1, 64, len(headers), strings
    )
    start += struct.pack("<II6Q", 1, 7, PAGE, BASE, 1 << 24, len(memory), len(memory), 2 << 20)
    return start.ljust(PAGE, b"\0") + memory + tables + b"".join(headers)
