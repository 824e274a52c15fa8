import pytest

from rimm_compiler.plugins import ArgumentError, Range, encode, load_catalog

BASE = ["base"]
CATALOG = load_catalog()


def step(primitive, **arguments):
    return encode(CATALOG[primitive].manifest, arguments)


def test_defaults_and_choices_become_bytes():
    assert step("register", name="cr4") == {"parameters": "02" + "ff" * 8}
    assert step("msr", index=0xC0000082, mask=1) == {"parameters": "820000c00100000000000000"}


def test_an_address_that_follows_the_base_is_a_relocation():
    assert step("translate", at=BASE) == {
        "parameters": "00" * 9,
        "relocations": [{"offset": 0, "width": 8, "value": BASE}],
    }


def test_a_span_is_a_range_or_an_address_and_a_length():
    expected = {"span": {"start": 4096, "length": 16}, "split": True}
    assert step("physical", at=Range(4096, 16)) == step("physical", at=4096, length=16) == expected


def test_ignored_offsets_are_placed_in_the_span_and_addresses_are_kept():
    ignore = [Range(96, 24), Range(1 << 63, 8)]
    encoded = step("memory", at=BASE, length=128, ignore=ignore)
    assert encoded["data"] == [{"words": [["add", BASE, 96], 24]}, {"words": [1 << 63, 8]}]
    assert encoded["parameters"] == "20000000"


def test_the_size_of_a_table_from_an_earlier_step_is_a_relocation():
    rows = Range(["word", 0, 0], ["word", 0, 1], each=0)
    encoded = step("memory", at=Range(BASE, 128), ignore=[Range(0, 8), rows])
    assert encoded["relocations"] == [
        {"offset": 0, "width": 4, "value": ["add", 16, ["mul", ["count", 0], 16]]}
    ]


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
