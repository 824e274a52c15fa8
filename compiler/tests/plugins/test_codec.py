import pytest

from rimm_compiler.plugins import ArgumentError, Range, Template, encode, load_catalog
from rimm_compiler.plugins.template import Relocation, Words
from rimm_dsl.words import BASE, AnyStep, Expr

CATALOG = load_catalog()


def step(primitive, **arguments):
    return encode(CATALOG[primitive].manifest, arguments)


def test_defaults_and_choices_become_bytes():
    assert step("register", name="cr4") == Template(bytes.fromhex("02" + "ff" * 8))
    masked = Template(bytes.fromhex("820000c00100000000000000"))
    assert step("msr", index=0xC0000082, mask=1) == masked


def test_an_address_that_follows_the_base_is_a_relocation():
    assert step("translate", at=BASE) == Template(bytes(9), (Relocation(0, 8, BASE),))


def test_a_span_is_a_range_or_an_address_and_a_length():
    expected = Template(span=Range(4096, 16), split=True)
    assert step("physical", at=Range(4096, 16)) == step("physical", at=4096, length=16) == expected


def test_ignored_offsets_are_placed_in_the_span_and_addresses_are_kept():
    ignore = [Range(96, 24), Range(1 << 63, 8)]
    encoded = step("memory", at=BASE, length=128, ignore=ignore)
    assert encoded.data == (Words((BASE + 96, 24)), Words((1 << 63, 8)))
    assert encoded.parameters.hex() == "20000000"


def test_the_size_of_a_table_from_an_earlier_step_is_a_relocation():
    earlier = AnyStep()
    rows = Range(Expr("word", earlier, 0), Expr("word", earlier, 1), each=earlier)
    encoded = step("memory", at=Range(BASE, 128), ignore=[Range(0, 8), rows])
    size = Expr("add", 16, Expr("mul", Expr("count", earlier), 16))
    assert encoded.relocations == (Relocation(0, 4, size),)


@pytest.mark.parametrize(
    ("primitive", "arguments", "blamed", "words"),
    [
        ("memory", {}, "at", "needs `at`"),
        ("memory", {"at": BASE}, "at", "needs a range"),
        ("memory", {"at": BASE, "length": 0}, "length", "empty"),
        ("memory", {"at": Range(8, -8)}, "at", "empty"),
        ("memory", {"at": Range(0, 8), "length": 8}, "length", "both"),
        ("memory", {"at": 2**64 - 8, "length": 16}, "length", "past the last address"),
        ("memory", {"at": Range(BASE, 8), "ignore": [Range(8, 1)]}, "ignore", "past the 8"),
        ("memory", {"at": Range(BASE, 8), "ignore": [Range(0, 8)]}, "ignore", "nothing to"),
        (
            "memory",
            {"at": Range(BASE, 8), "ignore": [Range(4, 4), Range(0, 4)]},
            "ignore",
            "nothing to",
        ),
        ("register", {"name": "cr9"}, "name", "one of cr0"),
        ("value", {"at": 0, "width": 9}, "width", "from 1 to 8"),
        ("msr", {"index": 1, "size": 1}, "size", "no parameter"),
    ],
)
def test_a_bad_argument_is_named(primitive, arguments, blamed, words):
    with pytest.raises(ArgumentError, match=words) as error:
        step(primitive, **arguments)
    assert error.value.parameter == blamed
    assert error.value.is_empty == (words == "empty")
