"""Made-up lists and trees in the memory of a hosted Inspector."""

from dataclasses import replace

import pytest

from rimm_compiler.plugins import encode, load_catalog
from rimm_compiler.walks import Field, Walk, load
from rimm_compiler.walks.model import Level
from rimm_dsl.words import MASK
from rimm_firmware.wire import name_of
from rimm_firmware.wire.messages import Task

HEAP, HEAP_SIZE = 0xFFFF_8880_0000_0000, 1 << 20
HEAD = HEAP
POISON = 0xDEAD_0000_0000_0100
# Every element keeps its number here, after its links.
NUMBER = 32
LINKED = ("list", "hlist", "chain", "rbtree")
KINDS = (*LINKED, "xarray", "maple")


class Heap:
    """Guest memory with an allocator that, like a slab, hands out what was freed last."""

    def __init__(self, hosted, physical):
        self.hosted, self.physical, self.channel = hosted, physical, hosted.connect()
        self.manifest = load_catalog([]).find("walk").manifest
        self.clear()

    def clear(self):
        self.words, self.top, self.freed = {}, HEAP + 4096, []
        self.hosted.write(self.physical, bytes(4096))

    def put(self, address, *words):
        content = b"".join((word & MASK).to_bytes(8, "little") for word in words)
        if self.words.get(address) != content:
            self.hosted.write(self.physical + address - HEAP, content)
        self.words[address] = content

    def new(self, size=64):
        if size == 64 and self.freed:
            return self.freed.pop()
        start = self.top + -self.top % min(size, 256)
        self.top = start + size
        return start

    def element(self, number):
        address = self.new()
        self.put(address + NUMBER, number)
        return address

    def free(self, address):
        self.put(address, POISON, POISON, POISON)
        self.freed.append(address)

    def task(self, walk, **fields):
        fields = {"field": [load(walk.element, NUMBER)], **fields}
        arguments = {
            name: [x if isinstance(x, Field) else Field(x) for x in items]
            for name, items in fields.items()
        }
        step = encode(self.manifest, {"over": walk, "closing": False, **arguments})
        data = b"".join(step.data)
        primitive = self.channel.primitives["rimm/walk"]
        return Task(primitive, parameters=step.parameters, data=data)

    def run(self, walk, between=None, **fields):
        """The records. With `between`, each Bin makes one move, and then it is called."""
        task, records = self.task(walk, **fields), []
        for _ in range(20_000):
            (entry,) = self.channel.run([task], budget_us=0 if between else 250_000).entries
            records += entry.records
            if entry.status != "partial":
                assert entry.status == "ok"
                return records
            task = replace(task, cursor=entry.cursor)
            if between:
                between()
        pytest.fail("the walk does not end")


def numbers(records):
    return [record.words[0] for record in records if record.kind == "value"]


def gaps(records):
    return [name_of("status", record.code) for record in records if record.kind == "gap"]


def walk_over(kind, head=HEAD, outer=None):
    outer = outer or Walk()
    layouts = {
        "rbtree": (0, 16, 8, 0, ~3),
        "xarray": (3, 2, 4096, 0, 40, 6),
        "maple": (3, 2, 4096, 255, 3, 15, 1, 2, 3, 8, 128, 16, 80, 10),
    }
    if kind in layouts:
        return outer.nest(Level(kind, (head,), layouts[kind]))
    return getattr(outer, kind)(head)


def build_rbtree(heap, nodes, parent=0):
    if not nodes:
        return 0
    middle = len(nodes) // 2
    left, right = (
        build_rbtree(heap, x, nodes[middle]) for x in (nodes[:middle], nodes[middle + 1 :])
    )
    heap.put(nodes[middle], parent | len(nodes) & 1, right, left)
    return nodes[middle]


def build_xarray(heap, items, shift):
    children = {}
    for index, element in items.items():
        children.setdefault(index >> shift & 63, {})[index] = element
    slots = [0] * 64
    for at, below in children.items():
        slots[at] = build_xarray(heap, below, shift - 6) if shift else next(iter(below.values()))
    node = heap.new(576)
    heap.put(node, shift, 0, 0, 0, 0, *slots)
    return node | 2


def build_maple(heap, items):
    """Each element covers its own index alone. Levels above the leaves use both kinds of node."""
    spans, at = [], 0
    for index, element in sorted(items.items()):
        spans += [(index - 1, 0)] * (index > at) + [(index, element)]
        at = index + 1
    spans += [(MASK, 0)] * (at <= MASK)
    for node_type, width in ((1, 16), (3, 10), (2, 16)):
        parents = []
        for start in range(0, len(spans), width):
            pivots, slots = map(list, zip(*spans[start : start + width], strict=True))
            node = heap.new(256)
            words = [0, *(pivots + [0] * width)[: width - 1], *slots]
            heap.put(node, *words, *[0] * (32 - len(words)))
            parents.append((pivots[-1], node | node_type << 3 | 4))
        spans = parents
    return spans[0][1] | 2


def build(heap, kind, items, head=HEAD):
    """Writes the structure that holds `items`, which maps an index to an element."""
    nodes = [items[index] for index in sorted(items)]
    if kind == "list":
        ring = [head, *nodes]
        for at, node in enumerate(ring):
            heap.put(node, ring[(at + 1) % len(ring)], ring[at - 1])
    elif kind in ("hlist", "chain"):
        for before, node, after in zip(
            [0, head, *nodes], [head, *nodes], [*nodes, 0], strict=False
        ):
            heap.put(node, after, before)
    elif kind == "rbtree":
        heap.put(head, build_rbtree(heap, nodes))
    elif kind == "xarray":
        shift = max(0, max(items, default=0).bit_length() - 1) // 6 * 6
        heap.put(head, build_xarray(heap, items, shift) if items else 0)
    else:
        heap.put(head, build_maple(heap, items) if items else 0)


def filled(heap, kind, indexes, head=HEAD):
    items = {index: heap.element(index) for index in indexes}
    build(heap, kind, items, head)
    return items
