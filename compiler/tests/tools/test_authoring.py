"""The lexer, the schemas, `rimm new` and shell completion."""

import json
import subprocess
import tomllib

import jsonschema
import pytest
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String

from harness import RIMM, ROOT, rimm
from rimm_compiler.api import check, load_target
from rimm_dsl.errors import RimmError
from rimm_dsl.formatter import format_source
from rimm_dsl.source import Source
from rimmkit.schemas import schema_text
from rimmkit.starter import new_pack


def test_the_lexer_is_registered_and_tells_the_parts_apart():
    text = 'check "a${n}" { sample 10% measure memory(@ext4::"x.cold" .. 0xFF, length: 4KiB) } # c'
    kinds = {value: kind for kind, value in get_lexer_by_name("rimm").get_tokens(text)}
    expected = {
        "check": Keyword.Declaration,
        "${n}": String.Interpol,
        "10%": Number,
        "measure": Keyword,
        "memory": Name.Function,
        '@ext4::"x.cold"': Name.Variable.Global,
        "..": Operator,
        "length": Name.Attribute,
        "4KiB": Number,
        "# c": Comment.Single,
    }
    assert {value: kinds[value] for value in expected} == expected


def test_the_lexer_loses_nothing_of_the_shipped_packs():
    lexer = get_lexer_by_name("rimm", stripnl=False)
    for path in ROOT.glob("examples/packs/*/*.rimm"):
        kinds, values = zip(*lexer.get_tokens(path.read_text()), strict=True)
        assert "".join(values) == path.read_text()
        assert Error not in kinds


@pytest.mark.parametrize(
    ("name", "pattern", "table"),
    [
        ("pack", "examples/packs/*/pack.toml", "dependencies"),
        ("plugin", "inspector-plugins/*/plugin.toml", "parameters"),
    ],
)
def test_a_schema_passes_the_real_manifests_and_no_slip(name, pattern, table):
    schema = json.loads(schema_text(name))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    documents = [tomllib.loads(path.read_text()) for path in ROOT.glob(pattern)]
    for document in documents:
        validator.validate(document)
    good = documents[0]
    assert not validator.is_valid(good | {name: good[name] | {"verison": "1.0.0"}})
    assert not validator.is_valid(good | {table: {"Bad Name": "1"}})


def test_a_new_pack_is_formatted_and_free_of_lints(tmp_path, kernel):
    folder = tmp_path / "My Checks"
    assert "Made my-checks" in rimm("new", folder).stdout
    assert json.loads((folder / ".pack.schema.json").read_text()) == rimm("schema", "pack").json
    text = (folder / "checks.rimm").read_text()
    assert format_source(Source(text)) == text
    assert check(folder, load_target(kernel)).diagnostics == []


def test_new_overwrites_nothing(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(RimmError, match="cannot name a pack"):
        new_pack(tmp_path, "9 lives")
    new_pack(tmp_path, "kept")
    assert (tmp_path / "README.md").read_text() == "mine"
    with pytest.raises(RimmError, match="exists already"):
        new_pack(tmp_path, "again")


def test_bash_completes_verbs_and_options():
    script = """
        eval "$(_RIMM_COMPLETE=source_bash rimm)"
        complete_after() {
          COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
          _rimm_completion rimm
          echo "${COMPREPLY[@]}"
        }
        complete_after rimm regi
        complete_after rimm add --offl
    """
    env = {"PATH": f"{RIMM.parent}:/usr/bin:/bin"}
    output = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert output.split() == ["registry", "--offline"]
