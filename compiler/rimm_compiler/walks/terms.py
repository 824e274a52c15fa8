"""Words that the Inspector works out for each element of a walk.

They are the Bundle's expressions with six more forms, so the two mix freely: whatever does not
depend on an element is left to the runtime.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from rimm_dsl.words import Expr, Word, apply, choose

MAX_TEXT = 64
# Of one record.
MAX_WORDS = 32
MAX_WHOLE_TEXT = 8 * MAX_WORDS


@dataclass(frozen=True)
class Field:
    """A number; or with `text`, the address of a string of at most so many bytes."""

    word: Word
    text: int = 0


def load(base: Word, at: int = 0, width: int = 8) -> Expr:
    """The `width` bytes at `base + at`, or 0 if `base` is null."""
    return Expr("load", base, at, width)


def offset(base: Word, by: int) -> Word:
    """`base + by`, or 0 if `base` is null."""
    return Expr("offset", base, by) if by else base


def text(address: Word, most: int = MAX_TEXT) -> Field:
    return Field(address, most)


def text_words(field: Field) -> list[Word]:
    """A string's bytes, with zeros after its end. Nothing past that end is read."""
    starts = range(0, field.text, 8)
    return [Expr("load_text", field.word, at, min(8, field.text - at)) for at in starts]


def byte_words(address: Word, size: int) -> list[Word]:
    return [load(address, at, min(8, size - at)) for at in range(0, size, 8)]


def levels_in(words: Iterable[Word | None], *operators: str) -> set[int]:
    """The levels of which the words use the `element`, the `index` or the `slot`, as asked."""
    parts = (part for word in words if isinstance(word, Expr) for part in word.parts())
    uses = (part for part in parts if isinstance(part, Expr) and part.operator in operators)
    return {level for use in uses for level in use.operands if isinstance(level, int)}


def both(first: Word, second: Word) -> Word:
    """`second` is read only where `first` holds."""
    return choose(first, second, 0)


def text_equals(field: Field, wanted: str) -> Word:
    content = wanted.encode()
    if len(content) > field.text:
        return 0
    content = (content + b"\0")[: field.text]
    equal: Word = 1
    for at in reversed(range(0, len(content), 8)):
        chunk = content[at : at + 8]
        same = apply("eq", load(field.word, at, len(chunk)), int.from_bytes(chunk, "little"))
        equal = same if equal == 1 else both(same, equal)
    return equal


def starts_with(address: Word, prefix: str) -> Word:
    """Nothing past the string's end is read."""
    content = prefix.encode()
    equal: Word = 1
    for n, word in reversed(list(enumerate(text_words(Field(address, len(content)))))):
        same = apply("eq", word, int.from_bytes(content[8 * n : 8 * n + 8], "little"))
        equal = same if equal == 1 else both(same, equal)
    return equal
