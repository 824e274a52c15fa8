import pytest
from hypothesis import given, settings

from language_strategies import programs, seeded, untidy
from rimm_dsl import syntax
from rimm_dsl.diagnostics import CompileError
from rimm_dsl.formatter import format_source
from rimm_dsl.parser import parse_source
from rimm_dsl.source import Source

UNTIDY = """

# Heading.
let  a=-1..~ 2  # one
let longer = f (x,y : [1,2] [0]).z # two



check   one{measure m( @a+1 )}
check two
{

        severity high measure m(
   1, # first
 2
 )
 when a
 and not(b)
# Last.

}
for n in [1,
2] { test "t" {} }
"""
TIDY = """\
# Heading.
let a = -1 .. ~2                   # one
let longer = f(x, y: [1, 2][0]).z  # two

check one { measure m(@a + 1) }
check two {
  severity high
  measure m(
    1,  # first
    2
  )
  when a
    and not (b)
  # Last.
}

for n in [1,
  2] {
  test "t" {}
}
"""


def formatted(text):
    return format_source(Source(text))


def meaning(node):
    if isinstance(node, tuple):
        return [meaning(part) for part in node]
    if isinstance(node, syntax.Node):
        return type(node), {key: meaning(x) for key, x in vars(node).items() if key != "span"}
    return node


def test_layout():
    assert formatted(UNTIDY) == TIDY


@pytest.mark.parametrize("text", ["", "# alone\n", 'let a = """\n  x  \n\n\n y"""  # z\n'])
def test_what_is_left_alone(text):
    assert formatted(text) == text


def test_text_that_does_not_parse_is_refused():
    with pytest.raises(CompileError, match="expected a value"):
        formatted("let a =")


@settings(seeded, max_examples=120)
@given(untidy(programs()))
def test_formatting_is_idempotent_and_keeps_meaning_and_comments(text):
    once = formatted(text)
    assert formatted(once) == once
    before, after = (parse_source(Source(x)).tree for x in (text, once))
    assert meaning(after.items) == meaning(before.items)
    assert [x.text for x in after.comments] == [x.text.rstrip() for x in before.comments]
