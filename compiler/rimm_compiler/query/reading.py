"""Works out any value of the language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rimm_compiler import plan
from rimm_compiler.library.walks.values import WalkValue
from rimm_compiler.lowering.layouts import FieldValue, PerElement, TypeValue
from rimm_compiler.lowering.lowerer import Lowerer, NotAValue
from rimm_compiler.lowering.measurement import Same, Slots
from rimm_compiler.lowering.steps import Step, uses_cpu
from rimm_compiler.query.answers import Address, Answer, Cell, Machine, Record, Row, word_cell
from rimm_compiler.query.columns import Columns
from rimm_compiler.query.definitions import Definitions, diagnosing
from rimm_compiler.query.rows import RowReader, problems_of, run_to
from rimm_compiler.walks.model import Walk
from rimm_dsl import syntax, values
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import CompileError, SourceError
from rimm_dsl.evaluator import PLAIN, TYPES
from rimm_dsl.parser import parse_expression
from rimm_dsl.scope import Scope
from rimm_dsl.source import Source, Span
from rimm_dsl.values import Value
from rimm_dsl.words import MASK, Word

Query = Callable[[Machine], Answer]
_Decoder = Callable[[Sequence[int]], Cell]


def compile_query(definitions: Definitions, expression: str, fields: Sequence[str] = ()) -> Query:
    """Raises `CompileError` for a mistake, before any machine is asked."""
    node = _parsed(expression, "<expression>")
    named = {text.strip(): _parsed(text, "<field>") for text in fields}
    compiler = _Compiler(*definitions.scope(), node.span)
    with diagnosing(node.span):
        query = compiler.query(node, named)

    def ask(machine: Machine) -> Answer:
        answer = query(machine)
        answer.problems = list(dict.fromkeys(answer.problems))
        return answer

    return ask


def _parsed(text: str, name: str) -> syntax.Expression:
    try:
        return parse_expression(Source(text, name))
    except SourceError as error:
        raise CompileError([error.diagnostic]) from None


@dataclass(frozen=True)
class _Compiler:
    context: Lowerer
    scope: Scope
    span: Span

    def query(self, node: syntax.Expression, fields: dict[str, syntax.Expression]) -> Query:
        try:
            value = self._value(node)
        except NotAValue as error:
            if fields or not self._is_call_of(node, error):
                raise
            return self._primitive(node)
        match value:
            case _ if fields or isinstance(value, WalkValue):
                return self._rows(self._walk(value), fields)
            case values.Register():
                return self._records(self.context.step("rimm.register", name=value.name), True)
            case values.Range(each=Step() as step):
                return self._ranges(step)
            case TypeValue() | FieldValue():
                return lambda _: _layout(value)
        return self._scalar(value)

    def _value(self, node: syntax.Expression) -> Value:
        """A bare name may be a type's. If it is not, the usual message has the better advice."""
        types = self.context.target.types if self.context.target.has_types else ()
        is_type = isinstance(node, syntax.Name) and node.text in types
        return self.context.evaluate(node, self.scope, TYPES if is_type else PLAIN)

    def _is_call_of(self, node: syntax.Expression, error: NotAValue) -> bool:
        """Whether the whole expression is the primitive's call, or that of a pack's function."""
        return isinstance(node, syntax.Call) and (
            error.span is node.function.span or bool(self.scope.function(node.function.text))
        )

    def _walk(self, value: Value) -> WalkValue:
        if isinstance(value, WalkValue):
            return value
        places: list[Word] = []
        for item in values.flatten(value):
            if not isinstance(item, values.Address | values.Integer):
                message = f"fields are read from a walk or an address, and this is {item.described}"
                raise SourceError(Code.TYPE_MISMATCH, message, self.span)
            places.append(item.placed(self.span) if isinstance(item, values.Address) else item.word)
        return WalkValue(Walk().objects(*places or [0]), (None,))

    def _rows(self, over: WalkValue, fields: dict[str, syntax.Expression]) -> Query:
        columns, held = Columns(over), over.types[-1]
        for name, node in fields.items():
            columns.add(name, self._value(node), node.span)
        if not fields:
            is_struct = [level.kind for level in over.walk.levels] == ["objects"]
            if is_struct and held and held.members:
                columns.add_members(held, self.span)
            else:
                columns.add_summary(self.span)
        return lambda machine: RowReader(self.context, machine, columns).read()

    def _scalar(self, value: Value) -> Query:
        words: list[Word] = []
        decode, program = self._decoder(value, words), self.context.program()
        asked = [program.expression(word) for word in words]
        per_cpu = uses_cpu(*words) or any(step.depends_on_cpu for step in program.sources)

        def ask(machine: Machine) -> Answer:
            if not asked:
                return Answer(decode(()))
            runs = machine.run(program.steps, asked, per_cpu=per_cpu)
            cells = {run.cpu: None if run.values is None else decode(run.values) for run in runs}
            return _of_each_cpu(cells, problems_of(runs))

        return ask

    def _decoder(self, value: Value, words: list[Word]) -> _Decoder:
        """Adds to `words` those that only the machine knows."""
        match value:
            case values.Numeric():
                word = value.placed(self.span) if isinstance(value, values.Address) else value.word
                index = len(words)
                if isinstance(word, int):
                    return lambda _: _number(value, word)
                words.append(word)
                return lambda found: _number(value, found[index])
            case values.Range(each=None):
                names = ("start", "end", "length")
                parts = {x: self._decoder(value.member(x, self.span), words) for x in names}
                return lambda found: {name: part(found) for name, part in parts.items()}
            case values.List():
                items = [self._decoder(item, words) for item in value.items]
                return lambda found: [item(found) for item in items]
            case _ if (text := value.text()) is not None:
                return lambda _: text
        help = "ask for it by itself"
        if isinstance(value, PerElement):
            help = "ask for a walk, and give this with --field"
        message = f"{value.described} has no one value to show here"
        raise SourceError(Code.TYPE_MISMATCH, message, self.span, help=help)

    def _ranges(self, step: Step) -> Query:
        def ask(machine: Machine) -> Answer:
            runs = run_to(self.context, machine, step)
            rows: list[Row] = [
                {"start": Address(start), "end": Address(start + length & MASK), "length": length}
                for run in runs
                for start, length, *_ in (record.words for record in run.records)
            ]
            return Answer(None, ["start", "end", "length"], rows, problems_of(runs))

        return ask

    def _primitive(self, node: syntax.Expression) -> Query:
        measured = self.context.measurement(node, self.scope)
        judged = Same | Slots | plan.ReferenceJudge | plan.MissingReference
        if measured.before or measured.step.template.entries or isinstance(measured.judge, judged):
            message = "this means something only once it is judged"
            help = "put it after `measure` in a Check, and run that with `rimm scan`"
            raise SourceError(Code.TYPE_MISMATCH, message, self.span, help=help)
        return self._records(measured.step, measured.may_expect)

    def _records(self, step: Step, is_plain: bool) -> Query:
        """What a primitive gives: its one value if it `is_plain`, or else a row for each record."""
        is_text = step.plugin.identity == "rimm/value" and bool(step.argument("text"))
        findings = step.plugin.manifest.bundle_entry().findings

        def ask(machine: Machine) -> Answer:
            runs = run_to(self.context, machine, step)
            if is_plain and all(len(run.records) <= 1 for run in runs):
                firsts = {run.cpu: next(iter(run.records), None) for run in runs}
                cells = {
                    cpu: _content(one, is_text) if one else None for cpu, one in firsts.items()
                }
                return _of_each_cpu(cells, problems_of(runs))
            rows: list[Row] = [
                {
                    "cpu": run.cpu,
                    "address": Address(record.key) if record.key else None,
                    "label": record.label or None,
                    "value": _content(record, is_text),
                    "finding": None if record.finding is None else findings[record.finding],
                }
                for run in runs
                for record in run.records
                if record.key or record.value
            ]
            columns = [x for x in (rows[0] if rows else ()) if any(r[x] is not None for r in rows)]
            rows = [{name: row[name] for name in columns} for row in rows]
            return Answer(None, columns, rows, problems_of(runs))

        return ask


def _number(value: values.Numeric, word: int) -> Cell:
    if isinstance(value, values.Address):
        return Address.of(word & MASK, value.name)
    return bool(word) if isinstance(value, values.Boolean) else word


def _content(record: Record, is_text: bool) -> Cell:
    if is_text and record.value is not None:
        return record.value.decode(errors="replace")
    if not record.value:
        return None
    if record.is_digest or (len(record.value) > 8 and len(record.value) % 8):
        return record.value.hex()
    words: list[Cell] = [word_cell(word) for word in record.words]
    return words[0] if len(words) == 1 else words


def _of_each_cpu(cells: dict[int | None, Cell], problems: list[str]) -> Answer:
    if None in cells:
        return Answer(cells[None], problems=problems)
    rows: list[Row] = [{"cpu": cpu, "value": cell} for cpu, cell in cells.items()]
    return Answer(None, ["cpu", "value"], rows, problems)


def _layout(value: TypeValue | FieldValue) -> Answer:
    """A type or a field, with no object to read it from, shows where its parts lie."""
    origin, path = value.offset if isinstance(value, FieldValue) else 0, value.text()
    parts = [(path, origin, value.type.size, value.type)]
    parts += [(f"{path}.{x.name}", origin + x.offset, x.size, x.type) for x in value.type.members]
    rows: list[Row] = [
        {"field": name, "offset": offset, "size": size, "type": str(held)}
        for name, offset, size, held in parts
    ]
    return Answer(None, list(rows[0]), rows)
