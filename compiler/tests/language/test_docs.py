"""Every example in the docs compiles, and the reference covers the whole language."""

import re
import runpy
import sys

import pytest
from markdown_it import MarkdownIt

from golden import assert_parts_current, markdown_table
from harness import ROOT
from rimm_compiler import api
from rimm_compiler.language import LANGUAGE
from rimm_compiler.lowering.compile_steps import with_plugins
from rimm_compiler.pack import PackManifest
from rimm_compiler.pack.manifest import parse_manifest
from rimm_compiler.plugins import load_catalog
from rimm_dsl import syntax
from rimm_dsl.clauses import CLAUSES
from rimm_dsl.source import Source

REFERENCE = ROOT / "docs/reference/language.md"


def blocks(page, language):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [x.content for x in tokens if x.type == "fence" and x.info.split()[:1] == [language]]


PAGES = [x for x in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if blocks(x, "rimm")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_compiles(page, compiled, target, monkeypatch):
    """Alone, or else after the page's earlier ones."""
    monkeypatch.chdir(ROOT / "examples/plugins/golden/pack")  # It has the file that one names.
    catalog = load_catalog(path.parent for path in ROOT.glob("examples/plugins/*/plugin.toml"))
    earlier = ""
    for block in blocks(page, "rimm"):
        together = compiled(earlier + block, target, catalog=catalog)
        result = together if together.ok else compiled(block, target, catalog=catalog)
        assert result.ok, "".join(map(str, result.diagnostics))
        earlier = earlier + block if together.ok else block


def test_the_reference_shows_every_form(compiled, target_612):
    text = "".join(blocks(REFERENCE, "rimm"))
    assert "".join(map(str, compiled(text, target_612).diagnostics)) == ""
    nodes = list(api.parse(text).walk())
    kinds = {x for x in vars(syntax).values() if isinstance(x, type) and issubclass(x, syntax.Node)}
    abstract = {syntax.Node, syntax.Expression, syntax.Item, syntax.Block}
    assert kinds - abstract - set(map(type, nodes)) == set()
    clauses = {node.keyword.text for node in nodes if isinstance(node, syntax.Clause)}
    assert clauses == {word for block in CLAUSES.values() for word in block}
    manifest, _ = parse_manifest(Source(*blocks(REFERENCE, "toml")))
    assert isinstance(manifest, PackManifest)


def test_the_reference_tables_are_current():
    def calls(*tables):
        found = sorted((x.signature for table in tables for x in table.values()), key=str)
        rows = [(f"`{re.sub(r': [^,)]*', '', str(x))}`", x.doc.replace("|", r"\|")) for x in found]
        return markdown_table(["Call", "Meaning"], rows)

    def clauses(kind, less=()):
        rows = [(f"`{word}`", text) for word, text in CLAUSES[kind].items() if word not in less]
        return markdown_table(["Clause", "Meaning"], rows)

    language = with_plugins(LANGUAGE, load_catalog())
    parts = {
        "check": clauses("check"),
        "trigger": clauses("trigger", less=CLAUSES["check"]),
        "test": clauses("test"),
        "functions": calls(language.functions, language.lazy_functions),
        "measurements": calls(language.measurements),
        "tampers": calls(LANGUAGE.tampers),
    }
    assert_parts_current(REFERENCE, parts)


def test_the_python_example_runs(tmp_path, kernel, monkeypatch, capsys):
    (example,) = blocks(ROOT / "docs/reference/python-api.md", "python")
    (tmp_path / "example.py").write_text(example)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example.py", str(kernel)])
    runpy.run_path("example.py")
    _, kinds, name, fault = capsys.readouterr().out.splitlines()
    assert (kinds, name) == ("['Check']", "idt")
    assert fault.startswith("E501 checks.rimm:1:28 did you mean `idt_table`")
