import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from language_strategies import damaged, programs, seeded, untidy
from rimm_dsl import syntax
from rimm_dsl.parser import parse_source
from rimm_dsl.reading import decode
from rimm_dsl.source import Source


def value_of(text):
    parsed = parse_source(Source(f"let x = {text}"))
    assert not parsed.diagnostics, parsed.diagnostics[0]
    return parsed.tree.items[0].value


def faults(text):
    return [(d.code.slug, repr(d.span)) for d in parse_source(Source(text, "f")).diagnostics]


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("0xC000_0082", "integer", 0xC0000082),
        ("0XfF", "integer", 255),
        ("0x1B", "integer", 27),
        ("0b101", "integer", 5),
        ("010", "integer", 10),
        ("0B", "size", 0),
        ("1.5KiB", "size", 1536),
        ("10m", "duration", 600_000),
        ("250ms", "duration", 250),
        ("10%", "percentage", 10),
    ],
)
def test_numbers(text, unit, value):
    number = value_of(text)
    assert (number.unit, number.value) == (unit, value)


@pytest.mark.parametrize(
    "text", ["0x", "0x_", "1.5", "4kb", "1" + "0" * 20, "9" * 9000, "1é", "0x1g"]
)
def test_malformed_numbers(text):
    assert faults(f"let x = {text}") == [("bad-literal", "f:1:9")]


def test_strings():
    assert "".join(value_of(r'"a\n\"\x41\${b} # {c}"').parts) == 'a\n"A${b} # {c}'
    assert value_of('"""\n    one\n      "two"\n  """').parts == ('one\n  "two"',)
    before, name, after = value_of('"gate_${n}!"').parts
    assert (before, name.span.text, after) == ("gate_", "n", "!")


def test_symbols():
    symbol = value_of('@ext4::"a.cold"')
    assert (symbol.module.parts, symbol.name.parts) == (("ext4",), ("a.cold",))


def test_keywords_are_names_where_no_keyword_fits():
    call = value_of("f(test.in, for: check, if: on)")
    assert [x.name and x.name.text for x in call.arguments] == [None, "for", "if"]
    assert call.arguments[0].value.name.text == "in"


def test_a_range_binds_looser_than_arithmetic_and_tighter_than_in():
    comparison = value_of("a in b + 1..c * 2")
    assert [x.span.text for x in comparison.operands[1].operands] == ["b + 1", "c * 2"]


def test_each_broken_definition_is_reported_and_the_others_survive():
    text = "let a = (1\nlet b = 2\ncheck c {\n  title 'x'\n}\nchekc d {}\ncheck e { measure f() }\n"
    assert faults(text) == [("syntax", "f:1:10"), ("syntax", "f:4:9"), ("syntax", "f:6:1")]
    items = parse_source(Source(text)).tree.items
    assert [type(item) for item in items] == [syntax.Let, syntax.Check]


@pytest.mark.parametrize(
    "nest",
    [
        lambda n: "(" * n + "1" + ")" * n,
        lambda n: "[" * n + "]" * n,
        lambda n: "not " * n + "true",
        lambda n: "a" + ".b" * n,
        lambda n: "if a then b else " * n + "c",
    ],
)
def test_nesting_is_limited_to_64(nest):
    assert faults(f"let x = {nest(64)}") == []
    for depth in (65, 1200):
        assert [slug for slug, _ in faults(f"let x = {nest(depth)}")] == ["limit"]


def test_a_long_chain_is_not_nesting():
    assert len(value_of(" or ".join(["a"] * 3000)).operands) == 3000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(encoding, ending):
    text = "# é\nlet a = 1\n"
    assert decode(text.replace("\n", ending).encode(encoding), "f").text == text


@settings(seeded, max_examples=80)
@given(damaged(untidy(programs())) | st.text())
def test_any_text_gives_a_tree_or_diagnostics_that_point_into_it(text):
    source = Source(text)
    for diagnostic in parse_source(source).diagnostics:
        assert 0 <= diagnostic.span.start <= diagnostic.span.end <= len(source.text)
        assert str(diagnostic).replace("\n", "").isprintable()
