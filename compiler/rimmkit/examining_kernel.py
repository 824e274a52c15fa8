"""`doctor --kernel`: what the shipped packs can verify of a kernel, what they cannot, and why."""

from collections import defaultdict
from collections.abc import Iterator

from rimm_compiler import api, plan
from rimm_compiler.pack import shipped_pack_names
from rimm_compiler.target import Target
from rimm_dsl.errors import RimmError
from rimmkit.basics import Kernel
from rimmkit.notes import Note

_NEWER = "A newer rimmkit may know this kernel."


def _parts(target: Target) -> Iterator[Note]:
    """The things that Checks are compiled from."""
    yield Note("kernel", "ok", target.name)
    if hint := target.missing_symbol_hint():
        yield Note("symbols", "warning", "only those of functions", hint)
    else:
        yield Note("symbols", "ok", f"{len(target.symbols.rows):,} of them")
    if not target.has_image:
        cure = "Give the hypervisor's own file with --kernel, and this one with --symbols."
        yield Note("code", "warning", "a map holds no code to compare with", cure)
    if target.os != "linux":
        return
    if target.has_types:
        yield Note("types", "ok", "the layout of its structs is known")
    else:
        cure = "Give its BTF, or its vmlinux with debug information, with --types."
        yield Note("types", "warning", "it has no BTF, so no struct can be read", cure)
    if count := len(target.files.module_files):
        yield Note("modules", "ok", f"{count:,} files, in {target.files.modules_dir}")
    else:
        cure = "Give their folder or package with --modules."
        yield Note("modules", "warning", "none were found, so their code cannot be judged", cure)


def _fault(check: plan.Check) -> str | None:
    """Why every scan would end this Check as an error."""
    return check.judge.problem if isinstance(check.judge, plan.MissingReference) else check.error


def _checks(pack: str, checks: list[plan.Check]) -> Iterator[Note]:
    skipped, faulty = defaultdict(list), defaultdict(list)
    for check in checks:
        if check.skipped is not None:
            skipped[check.skipped].append(check.name)
        elif fault := _fault(check):
            faulty[fault].append(check.name)
    able = [check for check in checks if check.skipped is None and not _fault(check)]
    detail = f"{len(able)} of {len(checks)} Checks can be verified"
    yield Note(pack, "ok" if able else "warning", detail, checks=tuple(x.name for x in able))
    for check in able:
        judge = check.judge
        if isinstance(judge, plan.ReferenceJudge) and judge.subject == "modules":
            for module, why in _unjudged_modules(judge).items():
                detail = f"the module {module} cannot be judged if it is loaded: {why}"
                yield Note(pack, "warning", detail, _NEWER, (check.name,))
    for why, names in skipped.items():
        yield Note(pack, "warning", f"skips {', '.join(names)}: {why}", checks=tuple(names))
    for why, names in faulty.items():
        detail = f"cannot verify {', '.join(names)}: {why}"
        yield Note(pack, "problem", detail, _NEWER, tuple(names))


def _unjudged_modules(judge: plan.ReferenceJudge) -> dict[str, str]:
    return judge.lists.modules.problems if judge.lists and judge.lists.modules else {}


def _pack(name: str, target: Target) -> Iterator[Note]:
    result = api.check(name, target)
    if result.runnable:
        yield from _checks(name, [check for check in result.checks if not check.imported])
        return
    errors = {x.message: x.help for x in result.diagnostics if x.severity == "error"}
    for message, help in errors.items():
        yield Note(name, "problem", f"does not compile: {message}", help or _NEWER)


def examine_kernel(kernel: Kernel) -> Iterator[Note]:
    target = kernel.load()
    yield from _parts(target)
    for name in shipped_pack_names():
        if name.partition("-")[0] == target.os:
            try:
                yield from _pack(name, target)
            except RimmError as error:
                yield Note(name, "problem", error.cause, error.cure)
