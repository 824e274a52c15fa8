"""The text of `--help`, which the reference page shares.

typer's own layout shows Python's types, and differs between its releases. This one rests only on
what a verb declares. A verb's docstring ends in a paragraph that starts with `Example: `.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

Function = TypeVar("Function", bound=Callable[..., Any])

EXAMPLE = "Example: "
_LAST = ("--json", "--help")
_TYPERS_OWN = {
    "--help": "Show this help and exit.",
    "--install-completion": "Set up your shell to complete verbs and options.",
    "--show-completion": "Print the script that does so.",
}


class Row(NamedTuple):
    """One argument or option."""

    spelling: str
    meaning: str
    default: str


def _row(parameter: Any) -> Row:
    if isinstance(parameter, TyperArgument):
        spelling, notes = f"{parameter.metavar}{'...' * (parameter.nargs == -1)}", [parameter.help]
    else:
        names = [*sorted(parameter.opts, key=len), *parameter.secondary_opts]
        spelling = ", ".join(names) + ("" if parameter.is_flag else f" {parameter.metavar}")
        notes = [_TYPERS_OWN.get(names[0], parameter.help)]
        notes += ["Can be repeated."] * parameter.multiple
        if parameter.envvar:
            notes.append(f"The default is {parameter.envvar}, if that is set.")
        elif parameter.required:
            notes.append("Required.")
    shown = parameter.show_default
    default = shown if isinstance(shown, str) else shown and parameter.default
    return Row(spelling, " ".join(map(str, notes)), "on" if default is True else str(default or ""))


class Help:
    """What a verb, or a group of verbs, says about itself."""

    def __init__(self, command: Any, parameters: list[Any]) -> None:
        text, _, self.example = inspect.cleandoc(command.help).partition(f"\n\n{EXAMPLE}")
        self.paragraphs = [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]
        shown = [parameter for parameter in parameters if not parameter.hidden]
        arguments = [parameter for parameter in shown if isinstance(parameter, TyperArgument)]
        options = [parameter for parameter in shown if parameter not in arguments]
        self.arguments = [_row(argument) for argument in arguments]
        self.options = [_row(x) for x in sorted(options, key=lambda x: x.opts[0] in _LAST)]
        self.usage = [
            row.spelling if argument.required else f"[{row.spelling}]"
            for argument, row in zip(arguments, self.arguments, strict=True)
        ]
        self.usage += ["[OPTIONS]"] * bool(options)
        if isinstance(command, TyperGroup):
            self.usage.append("[VERB]" if command.invoke_without_command else "VERB")


def _write(command: Any, ctx: Any, formatter: Any, verbs: dict[str, list[str]]) -> None:
    help = Help(command, command.get_params(ctx))
    formatter.write_usage(ctx.command_path, " ".join(help.usage))
    for paragraph in help.paragraphs:
        formatter.write_paragraph()
        formatter.write_text(paragraph)
    formatter.write(f"\nExample:\n  {help.example}\n")
    tables = {
        heading: [(name, Help(command.get_command(ctx, name), []).paragraphs[0]) for name in names]
        for heading, names in verbs.items()
    }
    for heading, rows in (("Arguments", help.arguments), ("Options", help.options)):
        tables[heading] = [
            (row.spelling, row.meaning + (row.default and f" The default is {row.default}."))
            for row in rows
        ]
    for heading, table in tables.items():
        if table:
            with formatter.section(heading):
                formatter.write_dl(table, col_max=24)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return Help(self, self.get_params(ctx)).usage

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write(self, ctx, formatter, {})


class Group(TyperGroup):
    def sections(self, ctx: Any) -> dict[str, list[str]]:
        """The names of its verbs, by heading."""
        return {"Verbs": self.list_commands(ctx)}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return Help(self, self.get_params(ctx)).usage

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write(self, ctx, formatter, self.sections(ctx))


class Verb(typer.Typer):
    """The `app` of a file in `verbs/`: one command, or with `help` a group of them."""

    def __init__(self, help: str | None = None, *, runs_bare: bool = False) -> None:
        super().__init__(
            cls=Group,
            help=help,
            no_args_is_help=bool(help) and not runs_bare,
            invoke_without_command=runs_bare,
            add_completion=False,
            rich_markup_mode=None,
        )

    def command(self, *args: Any, **kwargs: Any) -> Callable[[Function], Function]:
        return super().command(*args, **{"cls": Command, **kwargs})
