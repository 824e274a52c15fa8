import struct

import pytest

from harness import FORMATS
from rimm_compiler import api, plan
from rimm_compiler.api import Bundle, RimmError
from rimm_compiler.bundle.cost import estimate
from rimm_compiler.bundle.summary import summarise

SAMPLE = (FORMATS / "version-1.bundle").read_bytes()


def test_a_bundle_of_format_1_opens():
    bundle = Bundle.from_bytes(SAMPLE)
    assert bundle.to_bytes() == SAMPLE
    summary = summarise(bundle, cpus=4, budget_us=150, bins_per_second=12)
    found = [(x["name"], x["primitive"], x["tasks"], x["bytes"]) for x in summary["checks"]]
    assert found == [("idtr", "register", 4, 0), ("idt", "memory", 1, 4096)]
    assert summary["triggers"][0]["text"] == "idtr or idt"


def test_a_pack_of_language_1_compiles(target):
    stored = api.compile(FORMATS / "language-1", target).plan
    assert [len(stored[part]) for part in ("checks", "triggers", "tests")] == [2, 1, 1]


def test_every_damaged_or_shortened_bundle_is_refused():
    for at in range(0, len(SAMPLE), 7):
        for content in (SAMPLE[:at], SAMPLE[:at] + bytes([SAMPLE[at] ^ 1]) + SAMPLE[at + 1 :]):
            with pytest.raises(RimmError):
                Bundle.from_bytes(content)


def test_a_later_format_is_refused_by_its_number():
    with pytest.raises(RimmError, match="has Bundle format 2"):
        Bundle.from_bytes(SAMPLE[:8] + b"\2" + SAMPLE[9:])


def test_the_symbols_section_names_offsets_in_order(compiled, placed):
    content = compiled("").bundle.sections["symbols"].content
    (count,) = struct.unpack_from("<I", content)
    pairs = list(struct.iter_unpack("<II", content[4 : 4 + 8 * count]))
    assert pairs == sorted(pairs)
    at = 4 + 8 * count + dict(pairs)[placed("idt_table")[2]]
    assert content[at:].startswith(b"idt_table\0")


def test_estimates_split_by_the_budget_and_shrink_with_a_sample():
    cost = plan.Cost(fixed_ns=1000, per_kib_ns=1000)
    primitives = [plan.Primitive(name="a/b", version="1.0.0", abi="00", cost=cost)]
    step = plan.Step(primitive=0, split=True, span=plan.Span(start=0, length=100 * 4096))
    check = plan.Check(pack="p", name="c", steps=[step])
    whole = estimate(check, primitives, budget_ns=41_000)
    assert (whole.tasks, whole.ns) == (10, 410_000)
    assert estimate(check.model_copy(update={"sample": 10}), primitives).bytes == 10 * 4096
