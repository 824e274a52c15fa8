"""The words that inspector-plugins/lib/walk reads."""

import itertools
from collections.abc import Iterable

from rimm_compiler.walks.model import KINDS, MAX_LEVELS, Walk
from rimm_compiler.walks.terms import Field
from rimm_dsl.words import Expr, Word

FORMAT = 1
LAYOUT_WORDS = 14
STACK_WORDS = 16

# In the order of the enumeration in rimm_walk_field.c.
OPERATIONS = (
    *("constant", "element", "index", "slot", "end", "skip_if_zero", "offset", "load"),
    *("add", "sub", "mul", "div", "and", "or", "xor", "shl", "shr", "eq", "lt", "load_text"),
)
_OF_A_LEVEL = ("element", "index", "slot")

Instruction = tuple[int, Word]


def _instruction(name: str, operand: Word = 0, width: int = 0) -> Instruction:
    return OPERATIONS.index(name) | width << 32, operand


def needs_inspector(word: object) -> bool:
    """Whether a word depends on an element, so that the runtime cannot work it out."""
    return isinstance(word, Expr) and (
        word.operator in (*_OF_A_LEVEL, "load", "load_text", "offset")
        or any(map(needs_inspector, word.operands))
    )


def _code(word: Word, below: int = 0) -> list[Instruction]:
    """Leaves `word` on a stack that already holds `below` words."""
    if below >= STACK_WORDS:
        raise ValueError(f"is nested deeper than the limit of {STACK_WORDS}")
    if not isinstance(word, Expr) or not needs_inspector(word):
        return [_instruction("constant", word)]
    name, operands = word.operator, word.word_operands
    if name in _OF_A_LEVEL:
        return [_instruction(name, operands[0])]
    match name, operands:
        case "offset", (base, by):
            return [*_code(base, below), _instruction(name, by)]
        case "load" | "load_text", (base, at, int(width)):
            return [*_code(base, below), _instruction(name, at, width)]
    if name != "if":
        return [*_code(operands[0], below), *_code(operands[1], below + 1), _instruction(name)]
    condition, then, otherwise = (_code(operand, below) for operand in operands)
    then += [*_code(0, below + 1), _instruction("skip_if_zero", len(otherwise))]
    return [*condition, _instruction("skip_if_zero", len(then)), *then, *otherwise]


def field_words(fields: Iterable[Field | Word]) -> list[Word]:
    words: list[Word] = []
    for given in fields:
        field = given if isinstance(given, Field) else Field(given)
        words += itertools.chain(*_code(field.word), _instruction("end", field.text))
    return words


def walk_words(walk: Walk) -> list[Word]:
    if not 0 < len(walk.levels) <= MAX_LEVELS:
        raise ValueError(f"must have from 1 to {MAX_LEVELS} levels")
    words: list[Word] = [FORMAT, walk.limit]
    for level in walk.levels:
        if len(level.layout) > LAYOUT_WORDS:
            raise ValueError(f"has a layout of more than {LAYOUT_WORDS} words")
        words += [KINDS.index(level.kind), *level.layout]
        words += [0] * (LAYOUT_WORDS - len(level.layout))
        parts = (level.count, level.until, level.where, level.stamp)
        optional = ([] if x is None else [x] for x in parts)
        for code in map(field_words, (level.starts, *optional)):
            words += [8 * len(code), *code]
    return words
