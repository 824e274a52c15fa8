"""The same packs compiled for several kernels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rimm_compiler import plan
from rimm_compiler.bundle import Bundle, is_bundle
from rimm_compiler.driver import Compilation, build
from rimm_compiler.pack import Pack
from rimm_compiler.target import Target
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Diagnostic, Label, has_errors, in_order
from rimm_dsl.errors import ErrorKind, RimmError


@dataclass(frozen=True)
class Cell:
    """`status` is `ok`, `skipped`, `error`, or `absent` where a loop does not make the Check."""

    status: str
    reason: str = ""


@dataclass(frozen=True)
class Matrix:
    """`rows` has a cell for each kernel, under each Check's pack and name."""

    compilations: list[Compilation]
    rows: dict[tuple[str, str], list[Cell]]
    diagnostics: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)

    @property
    def is_runnable(self) -> bool:
        """Whether each kernel has a Bundle, if only one in which some Checks end as errors."""
        is_idle = any(found.code is Code.SKIPPED_EVERYWHERE for found in self.diagnostics)
        return not is_idle and all(result.runnable for result in self.compilations)

    @property
    def measures_anything(self) -> bool:
        return any(cell.status == "ok" for row in self.rows.values() for cell in row)

    @property
    def kernels(self) -> list[str]:
        return [result.target.name for result in self.compilations if result.target]

    @property
    def bundles(self) -> list[Bundle]:
        return [result.runnable for result in self.compilations if result.runnable]

    def write(self, output: Path | None) -> list[Path]:
        """Write the one Bundle to `output`, or each into that folder under a name of its own."""
        if output and len(self.bundles) == 1 and not output.is_dir():
            if output.is_file() and output.stat().st_size and not _replaceable(output):
                cause = f"{output} exists and is not a Bundle"
                raise RimmError(cause, "Choose another name.", ErrorKind.EXISTS)
            paths = [output]
        else:
            paths = [(output or Path()) / _file_name(bundle) for bundle in self.bundles]
        for path, bundle in zip(paths, self.bundles, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            bundle.write(path)
        return paths


def _replaceable(path: Path) -> bool:
    return is_bundle(path) or path.suffix == ".bundle"


def _file_name(bundle: Bundle) -> str:
    pack, target = bundle.typed_plan.packs[0], bundle.typed_plan.target
    name = f"{pack.name}-{target.name.removeprefix('Linux ')}-{target.id[:8]}"
    return re.sub(r"[^\w.+-]+", "-", name) + ".bundle"


def build_matrix(packs: Sequence[Pack], targets: Sequence[Target], **options: Any) -> Matrix:
    """`options` are those of `build`. With no Target, the packs are checked without one."""
    results = [build(packs, target, **options) for target in targets] or [build(packs, **options)]
    rows: dict[tuple[str, str], list[Cell]] = {}
    for column, result in enumerate(results):
        for check in result.checks:
            if not check.imported:
                row = rows.setdefault((check.pack, check.name), [Cell("absent")] * len(targets))
                if targets:
                    row[column] = _cell(check)
    if len(targets) < 2:
        return Matrix(results, rows, results[0].diagnostics)

    diagnostics = _merged(results, targets)
    for key, row in rows.items():
        if all(cell.status == "skipped" for cell in row):
            notes = tuple(f"{x.name}: {cell.reason}" for x, cell in zip(targets, row, strict=True))
            message, label = f"`{key[1]}` is skipped on every kernel", Label(results[0].places[key])
            help = "mend its `when`, or add a kernel that it is meant for"
            diagnostics.append(Diagnostic(Code.SKIPPED_EVERYWHERE, message, (label,), help, notes))
    return Matrix(results, rows, in_order(diagnostics))


def _cell(check: plan.Check) -> Cell:
    if check.skipped is not None:
        return Cell("skipped", check.skipped)
    return Cell("ok") if check.steps else Cell("error", check.error or "")


def _merged(results: list[Compilation], targets: Sequence[Target]) -> list[Diagnostic]:
    """Each diagnostic once, with a note of its kernels unless all of them have it."""
    seen: dict[tuple[str, str], tuple[Diagnostic, list[str]]] = {}
    for result, target in zip(results, targets, strict=True):
        for found in result.diagnostics:
            seen.setdefault((repr(found.span), found.message), (found, []))[1].append(target.name)
    return [
        found if len(names) == len(targets) else found.noting(f"on {', '.join(names)}")
        for found, names in seen.values()
    ]
