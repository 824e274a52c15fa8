"""What to read of each element for a field, and how its words become a value of its type."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rimm_compiler.library.walks.values import FieldReader, WalkValue
from rimm_compiler.lowering.layouts import FieldValue, Formula, TypeValue
from rimm_compiler.query.answers import Address, Cell, Enumerator, word_cell
from rimm_compiler.target import Type
from rimm_compiler.walks.terms import load
from rimm_dsl import values
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.source import Span
from rimm_dsl.values import Value
from rimm_dsl.words import Word

MAX_WORDS = 4096
MAX_TEXT = 4096
# Inside a struct, a longer array shows as its address. Asked for by name, it shows whole.
_INNER_ITEMS = 32
_INNER_BYTES = 64
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "and", "or", "not")


@dataclass(frozen=True)
class Text:
    """A string of at most `size` bytes, at the address that is a row's word of this index."""

    word: int
    size: int
    is_inline: bool


# It is given a row's words, of which those that could not be read are None, and its texts.
Decoder = Callable[[Sequence[int | None], Mapping[Text, Cell]], Cell]


@dataclass
class Columns:
    """`words` and `texts` are all that must be read of an element, each once."""

    within: WalkValue
    decoders: dict[str, Decoder] = field(default_factory=dict)
    words: dict[Word, int] = field(default_factory=dict)
    texts: dict[Text, None] = field(default_factory=dict)

    def add(self, name: str, value: Value, span: Span, inner: bool = False) -> None:
        self.decoders[name] = self._decoder(value, FieldReader(self.within, span), inner)

    def add_members(self, held: Type, span: Span) -> None:
        owner = TypeValue(held.name, held, self.within.walk)
        for member in held.members:
            self.add(f"{held.name}.{member.name}", owner.member(member.name, span), span, True)

    def add_summary(self, span: Span) -> None:
        """Each element's address, and its first text, which is most often its name."""
        held = self.within.types[-1]
        self.add(held.name if held and held.name else "address", self.within, span)
        named = (member.name for member in (held.members if held else ()) if _is_text(member.type))
        if held and (name := next(named, None)):
            self.add(f"{held.name}.{name}", self.within.member(name, span), span)

    def _index(self, word: Word, span: Span) -> int:
        if word not in self.words and len(self.words) == MAX_WORDS:
            message = f"this has more than the limit of {MAX_WORDS:,} words for each row"
            raise SourceError(Code.LIMIT, message, span, help="ask for fewer of its members")
        return self.words.setdefault(word, len(self.words))

    def _number(self, word: Word, span: Span, decode: Callable[[int], Cell]) -> Decoder:
        index = self._index(word, span)
        return lambda words, _: None if (found := words[index]) is None else decode(found)

    def _text(self, word: Word, span: Span, size: int, is_inline: bool) -> Decoder:
        text = Text(self._index(word, span), size, is_inline)
        self.texts[text] = None
        return lambda _, texts: texts[text]

    def _decoder(self, value: Value, reader: FieldReader, inner: bool) -> Decoder:
        span = reader.span
        match value:
            case TypeValue() | FieldValue() if value.type.kind in ("struct", "union"):
                return self._struct(value, reader)
            case FieldValue() if _is_text(value.type):
                size, is_inline = value.type.count or MAX_TEXT, value.type.kind == "array"
                return self._text(reader.word(value), span, size, is_inline)
            case FieldValue() if value.type.kind == "array":
                return self._array(value, reader, inner)
            case FieldValue() if value.type.kind in ("int", "enum") and value.size <= 8:
                return self._number(reader.word(value), span, _integer(value))
            case FieldValue() if value.type.kind in ("int", "float"):
                return self._bytes(reader.place(value), value.size, span)
            case Formula() if (read := reader.field(value)).text:
                return self._text(read.word, span, read.text, False)
            case Formula(operator=operator) if operator in _COMPARISONS:
                return self._number(reader.word(value), span, bool)
            case FieldValue() | WalkValue() | values.Address() | Formula(operator="place"):
                return self._number(reader.word(value), span, Address)
        return self._number(reader.word(value), span, word_cell)

    def _struct(self, value: TypeValue | FieldValue, reader: FieldReader) -> Decoder:
        members = {
            member.name: self._decoder(value.member(member.name, reader.span), reader, True)
            for member in value.type.members
        }
        # Such as `atomic_t`, which only wraps a number.
        if len(members) == 1:
            return next(iter(members.values()))
        return lambda *row: {name: decode(*row) for name, decode in members.items()}

    def _array(self, value: FieldValue, reader: FieldReader, inner: bool) -> Decoder:
        item, count, span = value.type.target, value.type.count, reader.span
        is_bytes = item is not None and item.name == "unsigned char"
        if not count or (inner and count > (_INNER_BYTES if is_bytes else _INNER_ITEMS)):
            return self._number(reader.place(value), span, Address)
        if is_bytes:
            return self._bytes(reader.place(value), count, span)
        items = [self._decoder(value.index(n, span), reader, True) for n in range(count)]
        return lambda *row: [decode(*row) for decode in items]

    def _bytes(self, place: Word, size: int, span: Span) -> Decoder:
        parts = [load(place, at, min(8, size - at)) for at in range(0, size, 8)]
        indexes = [self._index(part, span) for part in parts]

        def decode(words: Sequence[int | None], _: Mapping[Text, Cell]) -> Cell:
            found = [word for index in indexes if (word := words[index]) is not None]
            content = b"".join(word.to_bytes(8, "little") for word in found)
            return content[:size].hex() if len(found) == len(indexes) else None

        return decode


def _is_text(held: Type) -> bool:
    """An array of `u8`, such as a key or an address, goes on after a zero."""
    name = held.target.name if held.target else ""
    return name == "char" or (name == "unsigned char" and held.kind == "pointer")


def _integer(value: FieldValue) -> Callable[[int], Cell]:
    held = value.type
    bits = 8 * value.size if value.mask is None else (value.mask >> value.shift).bit_length()
    # `flags & 4` is a masked field too, and has no sign.
    is_whole = value.mask is None or value.mask >> value.shift == (1 << bits) - 1 > 1
    names = {number: name for name, number in reversed(held.enumerators.items())}

    def decode(word: int) -> Cell:
        if held.name == "_Bool":
            return bool(word)
        if held.signed and is_whole:
            word -= word >> bits - 1 << bits
        return Enumerator.of(word, names[word]) if word in names else word_cell(word)

    return decode
