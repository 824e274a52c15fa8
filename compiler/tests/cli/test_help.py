"""`--help` of every verb is written for people, and its example can be typed."""

import re
import shlex

import pytest
from typer.testing import CliRunner

from command_line import rimm_verbs
from harness import rimm
from rimm_cli.help import Help
from rimm_cli.main import app

VERBS = rimm_verbs()


@pytest.mark.parametrize("words", VERBS)
def test_help_is_plain_and_has_an_example(words):
    done = CliRunner().invoke(app, [*words.split()[1:], "--help"], prog_name="rimm")
    assert done.exit_code == 0, done.output
    assert done.output.startswith(f"Usage: {words}")
    assert f"\nExample:\n  {words} " in done.output.replace("\n\n", " \n")
    assert not re.search(r"<(bool|str|int|path|list)|\bNone\b|\[default", done.output)
    about = Help(VERBS[words], VERBS[words].params)
    for text in [*about.paragraphs, *(row.meaning for row in about.arguments + about.options)]:
        assert re.fullmatch(r"[A-Z`].*[.]", text), text


@pytest.mark.parametrize("words", VERBS)
def test_the_example_parses(words):
    name, *arguments = shlex.split(Help(VERBS[words], []).example)
    while arguments and f"{name} {arguments[0]}" in VERBS:
        name += f" {arguments.pop(0)}"
    assert VERBS[name].make_context(name, arguments).args == []


def test_every_verb_that_compiles_for_a_kernel_takes_all_its_files():
    only_boot = {"rimm lab up", "rimm lab reset", "rimm impact"}
    for words, command in VERBS.items():
        options = {name: option for option in command.params for name in option.opts}
        if "--kernel" in options:
            wanted = {"--modules"} if words in only_boot else {"--modules", "--symbols", "--types"}
            assert options["--kernel"].multiple and wanted <= set(options), words


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["search", "--registry", "nowhere"], "not_found"),
        (["compile", "linux-core"], "invalid"),
        (["inspect", "no-such.bundle"], "not_found"),
        (["status", "--config", "no-such.toml"], "not_found"),
    ],
)
def test_a_failure_has_a_kind_in_json(arguments, kind, tmp_path):
    error = rimm(*arguments, "--json", status=2, cwd=tmp_path).json["error"]
    assert (set(error), error["kind"]) == ({"kind", "cause", "cure"}, kind)


def test_json_as_an_options_value_asks_for_no_json(tmp_path):
    assert rimm("check", "linux-core", "--set", "--json", status=2, cwd=tmp_path).stdout == ""
