"""The syntax tree. Every node knows its place in the source."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

from rimm_dsl.source import Span


class Node(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    span: Span

    def children(self) -> Iterator["Node"]:
        for value in self.__dict__.values():
            if isinstance(value, tuple):
                yield from (part for part in value if isinstance(part, Node))
            elif isinstance(value, Node):
                yield value

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, outermost first."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(list(node.children())))


class Word(Node):
    """A name that is being defined, a keyword or an operator: anything but a use of a value."""

    text: str


class Expression(Node):
    pass


class Number(Expression):
    """`value` is in bytes for a size and in milliseconds for a duration."""

    value: int
    unit: str


class Boolean(Expression):
    value: bool


class Name(Expression):
    text: str


class String(Expression):
    """Plain text, and the names that `${name}` puts into it."""

    parts: tuple[str | Name, ...]


class Symbol(Expression):
    module: String | None
    name: String


class Group(Expression):
    inner: Expression


class ListOf(Expression):
    items: tuple[Expression, ...]


class Comprehension(Expression):
    item: Expression
    targets: tuple[Word, ...]
    over: Expression
    condition: Expression | None


class Unary(Expression):
    operator: Word
    operand: Expression


class Chain(Expression):
    """Operands joined, left to right, by operators of one precedence."""

    operands: tuple[Expression, ...]
    operators: tuple[Word, ...]


class Conditional(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression


class Member(Expression):
    owner: Expression
    name: Word


class Index(Expression):
    owner: Expression
    index: Expression


class Argument(Node):
    name: Word | None
    value: Expression


class Call(Expression):
    function: Word
    arguments: tuple[Argument, ...]


class Clause(Node):
    """One line of a block: `keyword value`."""

    keyword: Word
    value: Expression


class Escalate(Clause):
    """`escalate value on scope for duration`"""

    scope: Word | None
    duration: Expression


class Given(Clause):
    """`given kind value`"""

    kind: Word


class Outcome(Clause):
    """`expect value status`, in a test."""

    status: Word


class Item(Node):
    pass


class Import(Item):
    """Of a file when `target` was quoted, and otherwise of a pack."""

    target: Word
    is_file: bool
    alias: Word | None


class Let(Item):
    name: Word
    value: Expression
    exported: bool = False


class Param(Let):
    pass


class Parameter(Node):
    name: Word
    default: Expression | None


class Function(Let):
    """`let name(parameters) = value`"""

    parameters: tuple[Parameter, ...]


class Block(Item):
    name: String
    clauses: tuple[Clause, ...]


class Check(Block):
    pass


class Trigger(Block):
    pass


class Test(Block):
    pass


class Loop(Item):
    targets: tuple[Word, ...]
    over: Expression
    items: tuple[Item, ...]


class File(Node):
    items: tuple[Item, ...]
    comments: tuple[Word, ...] = ()
