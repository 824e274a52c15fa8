"""The deepest stack of a primitive, from GCC's call graphs (`-fcallgraph-info=su`)."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rimm_dsl.errors import RimmError

_NODE = re.compile(r'node: \{ title: "(.*?)" label: "(.*?)\\n(.*):\d+\\n(\d+) bytes \((.*?)\)')
_EDGE = re.compile(r'edge: \{ sourcename: "(.*?)" targetname: "(.*?)"')
_INDIRECT = "__indirect_call"


def deepest_stack(graphs: Iterable[str], entry: str) -> tuple[int, str]:
    """Bytes of stack under `entry`, without the core's own, and the place of the largest frame."""
    text = "\n".join(graphs)
    frames: dict[str, tuple[int, str, str]] = {}
    for title, name, place, size, kind in _NODE.findall(text):
        if kind == "dynamic":
            raise RimmError(f"{place}: `{name}` has no bound on its stack", "Use rimm_scratch().")
        frames[title] = (int(size), place, name.split(".")[0])
    calls = defaultdict(set)
    for caller, callee in _EDGE.findall(text):
        calls[caller].add(callee)

    depths: dict[str, int] = {}

    def depth(function: str, callers: tuple[str, ...]) -> int:
        if function not in frames:
            return 0
        size, place, name = frames[function]
        if function in callers:
            raise RimmError(
                f"{place}: `{name}` is recursive, so its stack has no bound",
                "Loop instead, and keep the pending work in rimm_scratch().",
            )
        if function not in depths:
            below = (depth(callee, (*callers, function)) for callee in calls[function])
            depths[function] = size + max(below, default=0)
        return depths[function]

    total = depth(entry, ())
    reached = set(depths)
    if any(_INDIRECT in calls[function] for function in reached):
        # A pointer may lead to any function that does not itself call through one.
        leaves = {name for name in frames if not _reaches(calls, name, _INDIRECT)}
        total += max((depth(name, ()) for name in leaves), default=0)
    return total, max(frames[name] for name in depths)[1]


def _reaches(calls: dict[str, set[str]], start: str, goal: str) -> bool:
    seen, pending = {start}, [start]
    while pending:
        fresh = calls[pending.pop()] - seen
        seen |= fresh
        pending += fresh
    return goal in seen
