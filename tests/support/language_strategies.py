"""Hypothesis strategies for text in the check language, well formed or not."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)

ATOMS = r"""0 1 7 64 0xffffffffffffffff 4KiB 30s 10% true false "text" "" "a${n}" n a b cr4 idtr
module module.list module.name proto.recvmsg module.mem list_head.next.prev @_stext @_etext
@idt_table @gdt_page @modules @absent @dummy::dummy_setup @"name_show#2" []""".split()  # noqa: SIM905
OPERATORS = "+ - * / % & | ^ << >> .. == != < <= > >= in and or".split()  # noqa: SIM905
GAPS = [" "] * 6 + ["\n", "\n\n\n", "\t ", " # note\n", "\n# a { remark \n", "\r\n"]


def joined(parts, separator):
    return [token for part in parts for token in (separator, *part)][1:]


def calls(names, parameters, inner):
    label = st.sampled_from([[]] * len(parameters) + [[name, ":"] for name in parameters])
    arguments = st.lists(st.builds(list.__add__, label, inner), max_size=3)
    return st.builds(
        lambda name, given: [name, "(", *joined(given, ","), ")"], st.sampled_from(names), arguments
    )


def expressions(functions, parameters):
    """Lists of tokens."""

    def larger(inner):
        return st.one_of(
            st.builds(
                lambda a, op, b: ["(", *a, op, *b, ")"], inner, st.sampled_from(OPERATORS), inner
            ),
            st.builds(
                lambda op, a: ["(", op, "(", *a, ")", ")"],
                st.sampled_from(["-", "~", "not"]),
                inner,
            ),
            st.builds(
                lambda a, b, c: ["(", "if", *a, "then", *b, "else", *c, ")"], inner, inner, inner
            ),
            st.builds(lambda items: ["[", *joined(items, ","), "]"], st.lists(inner, max_size=3)),
            st.builds(lambda a, b: ["[", *a, "for", "n", "in", *b, "]"], inner, inner),
            st.builds(lambda a, b: [*a, "[", *b, "]"], inner, inner),
            st.builds(
                lambda a, name: [*a, ".", name], inner, st.sampled_from(["start", "next", "in"])
            ),
            calls(functions, parameters, inner),
        )

    return st.recursive(st.sampled_from(ATOMS).map(lambda atom: [atom]), larger, max_leaves=5)


def programs(functions=("bit", "has"), primitives=("memory",), parameters=("length", "of")):
    """Lists of tokens that parse."""
    value = expressions(functions, parameters)
    name, call = st.sampled_from(["a", "b", '"c${n}"']), calls(primitives, parameters, value)

    def clause(words, values=value):
        return st.builds(lambda word, x: [word, *x], st.sampled_from(words), values)

    def block(keyword, names, clauses):
        return st.builds(
            lambda title, body: [keyword, title, "{", *(x for line in body for x in line), "}"],
            names,
            st.lists(clauses, max_size=3),
        )

    simple = st.one_of(
        st.builds(
            lambda k, n, x: [k, n, "=", *x],
            st.sampled_from(["let", "param"]),
            st.sampled_from("abn"),
            value,
        ),
        st.builds(
            lambda f, x, y: ["let", f, "(", "a", ",", "of", "=", *x, ")", "=", *y],
            st.sampled_from([*functions, *primitives]),
            value,
            value,
        ),
        block(
            "check",
            name,
            clause(["measure"], call) | clause(["when", "expect", "sample", "tags", "every"]),
        ),
        block(
            "trigger", name, clause(["detect"]) | value.map(lambda x: ["escalate", "a", "for", *x])
        ),
        block(
            "test",
            st.just('"t"'),
            clause(["tamper"], call) | value.map(lambda x: ["expect", *x, "changed"]),
        ),
        st.just(["import", "linux-settings", "as", "settings"]),
    )
    loop = st.builds(lambda over, item: ["for", "n", "in", *over, "{", *item, "}"], value, simple)
    return st.lists(simple | loop, max_size=4).map(
        lambda items: [x for item in items for x in item]
    )


@st.composite
def untidy(draw, token_lists):
    """The tokens as text, with any spacing and with comments anywhere that they may stand."""
    tokens, random = draw(token_lists), draw(st.randoms(use_true_random=True))
    return "".join(token + (" " if token == "import" else random.choice(GAPS)) for token in tokens)


@st.composite
def damaged(draw, texts):
    text = draw(texts)
    start = draw(st.integers(0, len(text)))
    junk = draw(
        st.text(max_size=3) | st.sampled_from(['"', "{", ")", "@", "${", "\\", '"""', "0x"])
    )
    return text[:start] + junk + text[start + draw(st.integers(0, 8)) :]
