"""Keeps current what is made from the commands: `rimmd.json`, and docs/reference/cli.md."""

import html
import json
import re

from command_line import rimm_verbs
from golden import assert_current, assert_parts_current, markdown_table
from harness import ROOT, rimmd
from rimm_cli.help import Help
from rimm_cli.main import VERBS


def test_rimm_knows_rimmds_options_as_they_are():
    def stated(members):
        return {name: members[name] for name in sorted(members, key="name".__ne__) if members[name]}

    def verb(members):
        inner = {
            "arguments": map(stated, members["arguments"]),
            "verbs": map(verb, members["verbs"]),
        }
        facts = {name: members[name] for name in ("name", "help", "example")}
        return facts | {name: list(items) for name, items in inner.items()}

    text = json.dumps(verb(rimmd("describe").json), indent=1)
    # One line an argument makes a change easy to review.
    text = re.sub(r"\{[^][{}]*\}", lambda found: json.dumps(json.loads(found[0])), text)
    assert_current(ROOT / "compiler/rimm_cli/rimmd.json", text + "\n")


def prose(text):
    """Help is plain text, but for what it puts in backticks."""
    parts = text.split("`")
    parts[::2] = (html.escape(p, False).replace("*", r"\*").replace("|", r"\|") for p in parts[::2])
    return "`".join(parts)


def section(words, command):
    about = Help(command, command.params)
    yield f"{'#' * min(len(words.split()), 3)} {words}"
    yield from map(prose, about.paragraphs)
    yield f"    {about.example}"
    rows = [
        (f"`{x.spelling}`", prose(x.meaning) + (x.default and f" The default is `{x.default}`."))
        for x in about.arguments + about.options
    ]
    if rows:
        yield f"The full form is `{' '.join([words, *about.usage])}`."
        yield markdown_table(("Argument", "Meaning"), rows)


def test_the_reference_is_current():
    _, *verbs = rimm_verbs().items()
    summaries = {words: prose(Help(command, []).paragraphs[0]) for words, command in verbs}
    rows = [
        (heading * (n == 0), f"[`{name}`](#rimm-{name})", summaries[f"rimm {name}"])
        for heading, names in VERBS.items()
        for n, name in enumerate(names.split())
    ]
    parts = {
        "verbs": markdown_table(("To", "Verb", "What it does"), rows),
        "details": "\n\n".join(text for verb in verbs for text in section(*verb)),
    }
    assert_parts_current(ROOT / "docs/reference/cli.md", parts)
