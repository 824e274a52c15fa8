"""Rules for the runtime's Rust source that its compiler does not hold."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

RUNTIME = Path(__file__).parents[2] / "runtime"
CRATES = sorted(path.parent.name for path in RUNTIME.glob("*/src") if path.parent.name != "fuzz")
COMMENT_OR_TEXT = re.compile(r"""//[^\n]*|r#".*?"#|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.S | re.M)
USE = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.M)

READS_A_MESSAGE = re.compile(
    r"(\b(cause|cure|reason|message|title|why)|\b(error|e)\.to_string\(\))(\.as_str\(\))?\s*"
    r"(\.(contains|starts_with|ends_with|strip_prefix|strip_suffix|find|split_once)\(|[=!]= \")"
)
TEXT_AS_AN_ERROR = re.compile(
    r"Result<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*,\s*(String|&(?:'\w+ )?str),?\s*>|type Error = String"
)


def code(text):
    """Rust source less its comments, the content of its strings, and its tests."""
    blank = COMMENT_OR_TEXT.sub(lambda found: "" if found[0].startswith("//") else '""', text)
    return INLINE_TESTS.sub("", blank)


def modules(crate):
    """The code of each of a crate's files, by its module path. The root's path is empty."""
    found = {}
    for file in (RUNTIME / crate / "src").rglob("*.rs"):
        path = file.relative_to(RUNTIME / crate / "src").with_suffix("").parts
        if not any(part.endswith("tests") for part in path):
            is_folder = path[-1] == "mod" or path in {("lib",), ("main",)}
            found[path[:-1] if is_folder else path] = code(file.read_text())
    return found


def imported(tree):
    """The paths that a `use` tree names."""
    tree = re.sub(r" as \w+|\s", "", tree)
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = ",".join(group[1] + name for name in group[2].split(",") if name)
        tree = tree[: group.start()] + paths + tree[group.end() :]
    return [tuple(path.split("::")) for path in tree.split(",")]


def defining_module(sources, module, path):
    """The module that defines what `path` names in `module`, through any re-export."""
    if path[0] not in {"crate", "self", "super"} and (*module, path[0]) not in sources:
        return None
    for name in path:
        if name in {"crate", "self", "super"}:
            module = {"crate": (), "self": module, "super": module[:-1]}[name]
        elif (*module, name) in sources:
            module = (*module, name)
        else:
            uses = (one for _, tree in USE.findall(sources[module]) for one in imported(tree))
            source = next((one for one in uses if one[-1] == name), None)
            return defining_module(sources, module, source) if source else module
    return module


def cycle(sources):
    """Modules that use each other in a circle, if any do. To re-export a name is not to use it."""
    graph = {}
    for module, text in sources.items():
        body = re.sub(r"\bmod \w+;|pub\(\w+\)", "", USE.sub("", text))
        paths = [tuple(path.split("::")) for path in re.findall(r"\b\w+(?:::\w+)+", body)]
        for is_public, tree in USE.findall(text):
            paths += [
                p for p in imported(tree) if not is_public or re.search(rf"\b{p[-1]}\b", body)
            ]
        graph[module] = {defining_module(sources, module, path) for path in paths} - {None, module}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return ["::".join(module) or "crate" for module in error.args[1]]
    return None


@pytest.mark.parametrize("crate", CRATES)
def test_no_modules_use_each_other_in_a_circle(crate):
    assert cycle(modules(crate)) is None


def test_a_circle_is_found_through_a_re_export():
    sources = {
        (): "mod a;\nmod b;\npub use a::{Other, Thing};",
        ("a",): "use crate::b::{self, inner::Part};",
        ("b",): "mod inner;",
        ("b", "inner"): "pub struct Part;",
    }
    assert cycle(sources) is None
    sources["b", "inner"] = "pub struct Part(crate::Thing);"
    assert set(cycle(sources)) == {"a", "b::inner"}


@pytest.mark.parametrize(
    ("rule", "breach"),
    [
        (READS_A_MESSAGE, 'if error.cause.contains("another owner") {'),
        (TEXT_AS_AN_ERROR, "fn names() -> Result<Vec<(u8, Option<u8>)>, String> {"),
        (re.compile(r"\bdyn (std::any::)?Any\b"), "struct State(Box<dyn Any + Send>);"),
    ],
    ids=["no message is read", "no error is bare text", "no state is untyped"],
)
def test_the_code_keeps_its_rules(rule, breach):
    assert rule.search(code(breach))
    sources = ((crate, *one) for crate in CRATES for one in modules(crate).items())
    assert [(*place, found[0]) for *place, text in sources if (found := rule.search(text))] == []


def test_the_plan_has_no_untyped_part():
    assert [
        name for name, text in modules("bundle").items() if re.search(r"json::(\{.*)?Value", text)
    ] == []
