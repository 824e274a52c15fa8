"""`programs`: BPF programs, known by their instructions."""

from collections.abc import Iterator

from rimm_compiler import plan
from rimm_compiler.drilling.edits import flip
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import WalkValue, fields_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.measurement import Measurement
from rimm_compiler.plugins import Plugin
from rimm_compiler.walks.terms import load, offset
from rimm_dsl.words import Word

_INSTRUCTION_BYTES = 8
_TYPE_PREFIX = "BPF_PROG_TYPE_"


def judge_programs(call: Call, plugin: Plugin) -> Measurement:
    """The judge reads the instructions through `plugin`, as the judge of code reads patch sites."""
    over, context, target = call.get("over", WalkValue), call.context, call.target
    if not (held := over.types[-1]) or held.name != "bpf_prog":
        raise call.error("over", "`programs` needs a walk of `bpf_prog`")

    def read(base: Word, path: str) -> Word:
        field = target.types.field(path)
        return load(base, field.offset, field.size)

    program = over.walk.element
    words = [
        offset(program, target.types.offsetof("bpf_prog.insnsi")),
        read(program, "bpf_prog.len") * _INSTRUCTION_BYTES,
        read(program, "bpf_prog.type"),
        read(read(program, "bpf_prog.aux"), "bpf_prog_aux.id"),
    ]
    step = records(context, over.walk, words, fields_of(call, "label", over))
    numbered = target.types.field("bpf_prog.type").type.enumerators.items()
    names = {number: name for name, number in numbered if name.startswith(_TYPE_PREFIX)}
    judge = plan.ProgramsJudge(
        primitive=context.usage.number(plugin),
        calls=target.symbols.address("__bpf_call_base") - target.link_base,
        types=tuple(names[number].removeprefix(_TYPE_PREFIX).lower() for number in sorted(names)),
    )

    def drills() -> Iterator[Drill]:
        last = step.word(0) + step.word(1) - _INSTRUCTION_BYTES
        for name, place in (("first", step.word(0)), ("last", last)):
            yield Drill(f"the {name} instruction", [[flip(place)]], sure=True, each=step)

    return Measurement(step, judge, drills=drills)
