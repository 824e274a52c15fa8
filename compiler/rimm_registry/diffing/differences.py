"""Compares two releases of a pack."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from rimm_compiler import plan
from rimm_compiler.driver import build
from rimm_compiler.target import Target
from rimm_registry.diffing.meaning import Clauses, Meaning, Side, meaning_of
from rimm_registry.diffing.terms import Term
from rimm_registry.diffing.weakening import is_weaker

Change = Literal["added", "removed", "renamed", "weakened", "changed", "reworded"]
Level = Literal["patch", "minor", "major"]

_VERBS = {
    "added": "adds",
    "removed": "removes",
    "renamed": "renames",
    "weakened": "weakens",
    "changed": "changes",
    "reworded": "rewords",
}
_PROSE = {"title", "description", "tags", "references", "false_positives", "otherwise", "message"}
_TUNING = {"every", "on", "severity", "priority", "settle", "sample"}
_MEASURED = {"measure", "expect", "when", "granule", "baseline"}
_STATELESS = {"all", "allowed", "any", "group", "same", "unique"}


@dataclass(frozen=True)
class Difference:
    kind: str
    """`check`, `trigger`, `test`, `export`, `parameter` or `dependency`."""
    name: str
    change: Change
    level: Level
    """The part of the version number that must rise for it."""
    details: tuple[str, ...] = ()
    new_name: str | None = None
    restarts_baseline: bool = False

    @property
    def line(self) -> str:
        what = f"{_VERBS[self.change]} {self.kind} {self.name}"
        what += f" to {self.new_name}" if self.new_name else ""
        details = [*self.details, *["any baseline starts again"] * self.restarts_baseline]
        return f"{what}: {'; '.join(details)}" if details else what

    def to_json(self) -> dict[str, object]:
        return asdict(self)


def _details(name: str, old: Term | None, new: Term | None) -> Iterator[str]:
    if old is None or new is None:
        yield f"{name} {old.text} is gone" if old else f"{name} {new.text if new else ''} is new"
    elif old.function and old.function == new.function:
        for key in {**old.arguments, **new.arguments}:
            was, now = old.arguments.get(key), new.arguments.get(key)
            if was != now:
                label = f"what {old.function} is given" if key.isdigit() else key
                yield from _details(label, was, now)
    elif (old.items or new.items) and (odd := set(old.flat()) ^ set(new.flat())):
        for verb, side in (("gains", new), ("loses", old)):
            if texts := [item.text for item in side.flat() if item in odd]:
                yield f"{name} {verb} {', '.join(texts[:8])}{', …' * (len(texts) > 8)}"
    elif old.text == new.text:
        yield f"{name} {old.text} differs within"
    else:
        yield f"{name} goes from {old.text} to {new.text}"


def may_have_baseline(clauses: Clauses, side: Side) -> bool:
    """Only a kernel can tell for certain."""
    if "measure" not in clauses or "expect" in clauses:
        return False
    if clauses["measure"].function in _STATELESS:
        return False
    plugin = side.catalog.calls().get(clauses["measure"].function)
    return plugin is None or plugin.manifest.judge.kind == "baseline"


def _changed(kind: str, name: str, old: Clauses, new: Clauses, side: Side) -> Difference:
    odd = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    real = [key for key in odd if key not in _PROSE]
    if kind == "test":
        return Difference(kind, name, "changed", "patch")
    if not real:
        return Difference(kind, name, "reworded", "patch", (", ".join(odd),))
    weaker = any(is_weaker(key, old.get(key), new.get(key)) for key in real)
    is_small = kind == "dependency" or (not weaker and set(real) <= _TUNING)
    return Difference(
        kind,
        name,
        "weakened" if weaker else "changed",
        "patch" if is_small else "minor",
        tuple(text for key in real for text in _details(key, old.get(key), new.get(key))),
        restarts_baseline=bool(_MEASURED & set(real)) and may_have_baseline(new, side),
    )


def _renames(old: Meaning, new: Meaning) -> dict[tuple[str, str], str]:
    """What went under one name and came under another, with the same substance or title."""
    renames: dict[tuple[str, str], str] = {}
    for keys in (("measure", "expect", "detect", "value"), ("title",)):
        taken = {(kind, name) for (kind, _), name in renames.items()}
        arrivals = {
            (kind, *map(clauses.get, keys)): name
            for (kind, name), clauses in new.items()
            if (kind, name) not in old and (kind, name) not in taken and any(map(clauses.get, keys))
        }
        for (kind, name), clauses in old.items():
            key = (kind, *map(clauses.get, keys))
            is_gone = (kind, name) not in new and (kind, name) not in renames
            if is_gone and kind not in ("test", "dependency") and key in arrivals:
                renames[kind, name] = arrivals.pop(key)
    return renames


def _in_source(old: Meaning, new: Meaning, side: Side) -> Iterator[Difference]:
    renames = _renames(old, new)
    arrived = {(kind, name) for (kind, _), name in renames.items()}
    for kind, name in {**new, **old}:
        was, now = old.get((kind, name)), new.get((kind, name))
        is_internal = kind in ("test", "dependency")
        if was and (new_name := renames.get((kind, name))):
            now = new[kind, new_name]
            details = _changed(kind, name, was, now, side).details if was != now else ()
            yield Difference(
                kind, name, "renamed", "major", details, new_name, may_have_baseline(now, side)
            )
        elif was and now and was != now:
            yield _changed(kind, name, was, now, side)
        elif was and not now:
            yield Difference(kind, name, "removed", "patch" if is_internal else "major")
        elif not was and (kind, name) not in arrived:
            yield Difference(kind, name, "added", "patch" if is_internal else "minor")


def _compiled(side: Side, target: Target) -> dict[str, plan.Check]:
    checks = build([side.pack], target, catalog=side.catalog, resolve=side.resolve).checks
    return {check.name: check for check in checks if not check.imported}


def _on_kernels(
    found: list[Difference], old: Side, new: Side, targets: Sequence[Target]
) -> Iterator[Difference]:
    """Kernels tell for certain which baselines start again, and which Checks stop running."""
    compiled = [(x.name, _compiled(old, x), _compiled(new, x)) for x in targets]
    for one in found:
        pairs = [
            (kernel, was[one.name], now[one.new_name or one.name])
            for kernel, was, now in compiled
            if one.kind == "check" and one.name in was and (one.new_name or one.name) in now
        ]
        if pairs:
            restarts = any(
                isinstance(now.judge, plan.BaselineJudge | plan.TrackJudge)
                and (was.name, was.fingerprint) != (now.name, now.fingerprint)
                for _, was, now in pairs
            )
            one = replace(one, restarts_baseline=restarts)
        if lost := [kernel for kernel, was, now in pairs if was.steps and not now.steps]:
            details = (*one.details, f"it no longer runs on {', '.join(lost)}")
            change = one.change if one.new_name else "weakened"
            one = replace(one, change=change, details=details)
        yield one


def compare(old: Side | None, new: Side | None, targets: Sequence[Target] = ()) -> list[Difference]:
    """What a consumer meets in going from `old` to `new`. None stands for no pack at all."""
    side = new or old
    if side is None:
        return []
    before, after = (meaning_of(x) if x else {} for x in (old, new))
    found = list(_in_source(before, after, side))
    return list(_on_kernels(found, old, new, targets)) if old and new and found else found
