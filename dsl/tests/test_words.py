from hypothesis import given, settings
from hypothesis import strategies as st

from language_strategies import seeded
from rimm_dsl.words import BASE, CPU, MASK, Expr, apply, image_offset

LIVE = {"base": 0xFFFF_FFFF_9DA0_0000, "cpu": 1}
PLAIN = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "and": lambda a, b: a & b,
    "xor": lambda a, b: a ^ b,
}


def run(word):
    if isinstance(word, int):
        return word & MASK
    if word.operator in LIVE:
        return LIVE[word.operator]
    return PLAIN[word.operator](*map(run, word.operands)) & MASK


def folded(word):
    if isinstance(word, Expr) and word.operands:
        return apply(word.operator, *map(folded, word.operands))
    return word


@settings(seeded, max_examples=120)
@given(
    st.recursive(
        st.sampled_from([BASE, CPU, 0, 1, 4096, MASK]),
        lambda inner: st.builds(Expr, st.sampled_from(["add", "sub", *PLAIN]), inner, inner),
        max_leaves=8,
    )
)
def test_folding_keeps_the_value_that_the_runtime_computes(word):
    assert run(folded(word)) == run(word)


def test_kernel_addresses_stay_one_offset_from_the_base():
    assert image_offset(BASE + 16 + 32 - 64) == -16
    assert (BASE + 48) - (BASE + 16) == 32
