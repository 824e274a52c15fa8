"""Gives the `reference` judge the kernel's bytes and patch sites, and its modules'."""

from collections.abc import Iterator, Sequence
from functools import partial

from rimm_compiler.sdk import (
    BaselineJudge,
    Call,
    Code,
    Drill,
    Measurement,
    Plugin,
    Skip,
    Step,
    span_drills,
    step_of,
    values,
    words,
)
from rimm_compiler.sdk.linux import (
    MODULE_SECTIONS,
    Lists,
    MissingReference,
    ReferenceJudge,
    ReferenceSubject,
    Stored,
    judge_kernel_callbacks,
    judge_module_callbacks,
    judge_programs,
    kernel_reference,
    module_references,
    place_of,
    writing,
)

_KERNEL_SECTION = "reference/code/kernel"
_PAGE = 4096
_NO_TYPES = "this kernel has no BTF, so its list of modules cannot be read"


def _kernel(call: Call) -> Stored:
    def load() -> Stored:
        stored = kernel_reference(call.target)
        if stored.tables:
            call.context.add_section(_KERNEL_SECTION, bytes(stored.tables["kernel"]))
        return stored

    return call.context.once(_KERNEL_SECTION, load)


def _placeholder(call: Call, plugin: Plugin) -> Step:
    """The least use of `code`, for a Check whose judge does all its own measuring."""
    return call.context.step(plugin, at=words.BASE, length=1)


def _refusal(call: Call, plugin: Plugin, problem: str) -> Measurement:
    """A Check that is an error on every scan, so that nobody takes the code for verified."""
    message = f"the code of {call.target.name} cannot be judged: {problem}"
    help = "this Check will end as `error`; a newer rimmkit may know this kernel"
    call.context.report(call.error("", message, help, Code.UNKNOWN_PATCH_SITES))
    return Measurement(
        _placeholder(call, plugin), MissingReference(problem=message, summary=(message,))
    )


def _judge(
    call: Call,
    plugin: Plugin,
    subject: ReferenceSubject,
    summary: Sequence[str],
    problems: dict[str, str],
) -> ReferenceJudge:
    context, target = call.context, call.target
    return ReferenceJudge(
        subject=subject,
        primitive=context.usage.number(plugin),
        kernel=_KERNEL_SECTION,
        relocatable=len(target.relocations.add64) > 0,
        allow=tuple(name.value for name in call.each("allow", values.String)),
        lists=Lists(context).entry(problems) if target.has_types else None,
        summary=tuple(summary),
    )


def _coverage(unvalidated: int, size: int) -> str:
    return f"{unvalidated:,} of {size:,} bytes are not validated ({unvalidated / max(size, 1):.4%})"


def measure(call: Call, plugin: Plugin) -> Measurement:
    step, kernel = step_of(call, plugin), _kernel(call)
    if problem := kernel.facts.get("problem"):
        return _refusal(call, plugin, problem)
    at = call["at"]
    start = words.image_offset(at.start if isinstance(at, values.Range) else call.word("at"))
    length = at.length if isinstance(at, values.Range) else call.word("length")
    if start is None or not isinstance(length, int):
        help = "give a range between symbols of the kernel; for modules, use `module_code()`"
        raise call.error("at", "`code` needs a range that is known from the image", help)
    part = next((p for p in kernel.facts["parts"] if p["start"] <= start < p["end"]), None)
    gates = call.target.symbols.get("idt_table")
    if not part and gates and 0 <= call.target.link_base + start - gates.address < _PAGE:
        raise Skip("the image lacks the tables from which this kernel fills its IDT")
    # Padding that fills the last page of a part is not the image's, and is left out.
    if part and part["end"] < start + length <= part["end"] + -part["end"] % _PAGE:
        length = part["end"] - start
        step = call.context.step(plugin, at=words.BASE + start, length=length)
    if not part or start + length > part["end"]:
        first = call.target.symbols.at(call.target.link_base + (part["end"] if part else start))
        raise call.error(
            "at",
            f"the image does not vouch for the bytes from {first.name if first else 'its end'} on",
            "`code` covers the text, the IDT, and read-only data outside "
            "`@__start_ro_after_init .. @__end_ro_after_init`; use `memory` for the rest",
        )
    summary = [_coverage(kernel.facts["unvalidated"], length)]
    if part["sites"] and length == part["end"] - part["start"]:
        counts = sorted(part["sites"].items(), key=lambda item: -item[1])
        summary.append("sites: " + ", ".join(f"{kind} {count:,}" for kind, count in counts))
    return Measurement(step, _judge(call, plugin, "image", summary, {}), live=False)


def _modules(call: Call) -> tuple[Step, Stored]:
    """The step that lists the loaded modules, and the References of all, which join the Bundle."""
    if not call.target.has_types:
        raise Skip(_NO_TYPES)
    if not (listed := Lists(call.context).modules()):
        raise Skip("this kernel cannot load modules")
    if not call.target.files.module_files:
        raise Skip("there are no module files to compare with: give their folder with --modules")

    def load() -> Stored:
        modules = module_references(call.target)
        for name, table in modules.tables.items():
            call.context.add_section(MODULE_SECTIONS + name, bytes(table))
        return modules

    return listed, call.context.once(MODULE_SECTIONS, load)


def module_code(call: Call, plugin: Plugin) -> Measurement:
    if problem := _kernel(call).facts.get("problem"):
        return _refusal(call, plugin, problem)
    listed, modules = _modules(call)
    problems = modules.facts["problems"]
    summary = [
        f"{len(modules.tables):,} module files",
        _coverage(modules.facts["unvalidated"], modules.facts["bytes"]),
        *(f"{name} cannot be judged: {problem}" for name, problem in problems.items()),
    ]
    step = call.context.step(plugin, at=listed.word(2), length=listed.word(1))
    judge = _judge(call, plugin, "modules", summary, problems)
    return Measurement(step.having(each=listed), judge, live=False)


def module_data(call: Call, plugin: Plugin) -> Measurement:
    if problem := _kernel(call).facts.get("problem"):
        return _refusal(call, plugin, problem)
    _, modules = _modules(call)
    summary = [f"{modules.facts['data']:,} bytes in {len(modules.tables):,} module files"]
    judge = _judge(call, plugin, "data", summary, modules.facts["problems"])
    drills = partial(_data_drills, call)
    return Measurement(_placeholder(call, plugin), judge, live=False, drills=drills)


def _data_drills(call: Call) -> Iterator[Drill]:
    """Only a module's file says where its tables are, but every module has this pointer."""
    if exits := Lists(call.context).module_exits():
        walk, pointer = exits
        if place := place_of(pointer):
            writes = [(place[0], words.apply("xor", pointer, 0x10), place[1])]
            yield writing(call.context, "a module's exit function", walk, writes)


def module_ro_after_init(call: Call, plugin: Plugin) -> Measurement:
    if not call.target.has_types:
        raise Skip(_NO_TYPES)
    if not (listed := Lists(call.context).protected_data()):
        raise Skip("this kernel cannot load modules, or has no sysfs to tell their loads apart")
    step = call.context.step(plugin, at=listed.word(0), length=listed.word(1)).having(each=listed)
    judge = BaselineJudge(scope="boot", grows=True, forgets=True)
    return Measurement(step, judge, drills=partial(span_drills, call.context, step))


def kernel_callbacks(call: Call, plugin: Plugin) -> Measurement:
    return judge_kernel_callbacks(call, plugin)


def module_callbacks(call: Call, plugin: Plugin) -> Measurement:
    return judge_module_callbacks(call, plugin)


def programs(call: Call, plugin: Plugin) -> Measurement:
    return judge_programs(call, plugin)


def tracing(call: Call, plugin: Plugin) -> Measurement:
    if not call.target.has_types:
        raise Skip("this kernel has no BTF, so its registrations cannot be read")
    if hint := call.target.missing_symbol_hint():
        raise Skip(hint)
    judge = _judge(call, plugin, "registrations", (), {})
    if not judge.lists or not any(registry.kind for registry in judge.lists.registries):
        raise Skip("this kernel has no ftrace, kprobes or live patching")
    drills = partial(_tracing_drills, call)
    # The registries are read one after the other, and hooks come and go in between.
    return Measurement(_placeholder(call, plugin), judge, live=True, drills=drills)


def _tracing_drills(call: Call) -> Iterator[Drill]:
    if sites := Lists(call.context).traceable():
        walk, flags, enabled = sites
        if place := place_of(flags):
            writes = [(place[0], flags | enabled, place[1])]
            yield writing(call.context, "a function that is marked as traced", walk, writes)
