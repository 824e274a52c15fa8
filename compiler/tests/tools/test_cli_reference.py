"""Makes docs/reference/cli.md from the commands themselves."""

import html

import typer.main

from golden import assert_parts_current, markdown_table
from harness import ROOT
from rimm_cli.main import build_app


def prose(text):
    """Help is plain text, but for what it puts in backticks."""
    parts = (text or "").split("`")
    parts[::2] = (html.escape(p, False).replace("*", r"\*").replace("|", r"\|") for p in parts[::2])
    return "`".join(parts)


def placeholder(parameter):
    return parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs == -1)


def row(parameter):
    notes = [prose(parameter.help)]
    if parameter.param_type_name == "argument":
        spelling = placeholder(parameter)
    elif parameter.is_flag:
        spelling = ", ".join([*parameter.opts, *parameter.secondary_opts])
    else:
        value = parameter.metavar or parameter.opts[0].rpartition("-")[2].upper()
        spelling = f"{', '.join(parameter.opts)} {value.replace('|', ' or ')}"
        notes += ["Required."] * parameter.required
    default = (
        parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    )
    if default and parameter.show_default:
        notes.append(f"Default: `{default}`." if default is not True else "On by default.")
    return f"`{spelling}`", " ".join(notes)


def sections(words, command):
    assert command.help, f"{words} has no help"
    yield f"{'#' * min(len(words), 3)} {' '.join(words)}\n\n{prose(command.help)}"
    shown = [parameter for parameter in command.params if not parameter.hidden]
    if shown:
        arguments = [p for p in shown if p.param_type_name == "argument"]
        usage = [placeholder(p) if p.required else f"[{placeholder(p)}]" for p in arguments]
        yield "    " + " ".join([*words, *usage, *["[OPTIONS]"] * (arguments != shown)])
        yield markdown_table(("Argument", "Meaning"), map(row, shown))
    for name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from sections([*words, name], inner)


def test_the_reference_is_current():
    verbs = sorted(typer.main.get_command(build_app()).commands.items())
    verbs = [(name, verb) for name, verb in verbs if not verb.hidden]
    summaries = ((f"[`{n}`](#rimm-{n})", prose(verb.help.split("\n\n")[0])) for n, verb in verbs)
    parts = {
        "verbs": markdown_table(("Verb", "Does"), summaries),
        "details": "\n\n".join(
            text for name, verb in verbs for text in sections(["rimm", name], verb)
        ),
    }
    assert_parts_current(ROOT / "docs/reference/cli.md", parts)
