"""Reads the columns of a walk's elements."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rimm_compiler.library.walks.steps import records
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.steps import Step
from rimm_compiler.query.answers import Address, Answer, Cell, Machine, Record, Row, Run
from rimm_compiler.query.columns import Columns, Text
from rimm_compiler.walks import terms
from rimm_dsl.words import GIVEN, Word

_RECORD_WORDS = 32
_TEXT_PART = 256
_LINKED = ("list", "hlist", "chain", "rbtree")
WITHHELD_TEXT = "withheld: the firmware does not reveal `labels`, so no text is shown"

# A CPU, an element with those that it is nested in, and how often that has come before.
_Key = tuple[int | None, tuple[int, ...], int]


def problems_of(runs: Iterable[Run]) -> list[str]:
    return [
        problem if run.cpu is None else f"CPU {run.cpu}: {problem}"
        for run in runs
        for problem in run.problems
    ]


def run_to(context: Context, machine: Machine, last: Step) -> list[Run]:
    """The records of a step, for each CPU if they depend on one."""
    program = context.program()
    program.end_with(last)
    per_cpu = any(step.depends_on_cpu for step in program.sources)
    return machine.run(program.steps, per_cpu=per_cpu)


class RowReader:
    """A record holds few words, so a wide row takes several walks. The first decides the rows."""

    def __init__(self, context: Context, machine: Machine, columns: Columns) -> None:
        self._context, self._machine, self._columns = context, machine, columns
        self._walk = walk = columns.within.walk
        self._outer = [walk.outer(depth).element for depth in range(len(walk.levels) - 1)]
        self._problems: list[str] = []

    def read(self) -> Answer:
        columns, words = self._columns, list(self._columns.words)
        # A label is read at the same moment as its element's words.
        short = (x for x in columns.texts if x.is_inline and x.size < terms.MAX_TEXT)
        labelled, room = next(short, None), _RECORD_WORDS - len(self._outer)
        label = [terms.text(words[labelled.word], labelled.size)] if labelled else []
        first = dict(self._visit(words[:room], label))
        found: dict[_Key, list[int | None]] = {key: [*self._own(x)] for key, x in first.items()}
        for start in range(room, len(words), room) if first else ():
            part = words[start : start + room]
            later = dict(self._visit(part))
            for key, row in found.items():
                row += self._own(later[key]) if key in later else [None] * len(part)
            if first.keys() - later.keys():
                self._problems.append("an element went away before all of it had been read")

        texts: dict[_Key, dict[Text, Cell]] = {key: {} for key in found}
        for text in columns.texts:
            cells: Sequence[Cell] = [record.label for record in first.values()]
            if text != labelled:
                cells = self._strings(text, [row[text.word] for row in found.values()])
            elif None in cells:
                self._problems.append(WITHHELD_TEXT)
            for known, cell in zip(texts.values(), cells, strict=True):
                known[text] = cell

        per_cpu = any(cpu is not None for cpu, _, _ in found)
        rows: list[Row] = [
            {
                **({"cpu": key[0]} if per_cpu else {}),
                **{name: decode(row, texts[key]) for name, decode in columns.decoders.items()},
            }
            for key, row in found.items()
        ]
        names = [*(["cpu"] if per_cpu else []), *columns.decoders]
        return Answer(columns=names, rows=rows, problems=self._problems)

    def _own(self, record: Record) -> list[int]:
        return record.words[len(self._outer) :]

    def _visit(
        self, words: Sequence[Word], label: Sequence[terms.Field] = ()
    ) -> Iterator[tuple[_Key, Record]]:
        step = records(self._context, self._walk, [*self._outer, *words], label)
        runs = run_to(self._context, self._machine, step)
        self._problems += problems_of(runs)
        # A walk that resumes may come to an element twice. An array may truly hold it twice.
        repeats = self._walk.levels[-1].kind not in _LINKED
        for run in runs:
            seen = Counter[tuple[int, ...]]()
            for record in run.records:
                element = (*record.words[: len(self._outer)], record.key)
                yield (run.cpu, element, seen[element]), record
                seen[element] += repeats

    def _strings(self, text: Text, places: Sequence[int | None]) -> list[Cell]:
        """A pointer that leads to no text shows as itself, as it may be a union's other member."""
        content = {place: b"" for place in places if place}
        known: dict[int | None, Cell] = {}
        for done in range(0, text.size, _TEXT_PART):
            size = min(_TEXT_PART, text.size - done)
            steps = self._context.steps_to(self._context.step("rimm.value", at=GIVEN, text=size))
            given = [(place + done) % (1 << 64) for place in content]
            runs = self._machine.run(steps, given=given) if given else []
            for place, run in zip(list(content), runs, strict=True):
                part = run.records[0].value if run.records else None
                content[place] += part or b""
                known[place] = content[place].decode(errors="replace")
                if run.withheld:
                    self._problems.append(WITHHELD_TEXT)
                elif text.is_inline:
                    self._problems += run.problems
                if part is None and not done:
                    known[place] = None if text.is_inline else Address(place)
                if len(part or b"") < size:
                    del content[place]
        return [known.get(place) for place in places]
