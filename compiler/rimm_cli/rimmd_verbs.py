"""Takes verbs and options from `rimmd`, where each is defined, checked and described.

`rimmd.json` is what `rimmd describe` prints, and a test keeps it current. With it, help and shell
completion need not start `rimmd`.
"""

import inspect
import json
import os
import sys
from collections.abc import Callable, Collection
from functools import cache, wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NoReturn

import typer

from rimm_cli.help import Verb
from rimm_cli.options import Json
from rimm_lab.rimmd import flags, rimmd_path

_TYPES = {"flag": bool, "path": Path, "integer": int, "number": float, "text": str}

Handler = Callable[..., None]


class Argument(NamedTuple):
    """An option, or with no `long` an operand."""

    name: str
    type: str
    help: str
    long: str = ""
    short: str = ""
    metavar: str | None = None
    repeats: bool = False
    required: bool = False
    last: bool = False
    """It comes after `--`."""
    default: str = ""
    variable: str | None = None


@cache
def _described(verb: str) -> Any:
    if not verb:
        return json.loads(Path(__file__).with_name("rimmd.json").read_bytes())
    group, _, name = verb.rpartition(" ")
    return next(inner for inner in _described(group)["verbs"] if inner["name"] == name)


def _arguments(verb: str) -> list[Argument]:
    return [Argument(**x) for x in _described(verb)["arguments"] if x["name"] != "json"]


def _sentence(text: str) -> str:
    return f"{text.removesuffix('.')}."  # clap drops the last full stop.


def help_of(verb: str) -> str:
    """What `rimmd` says about a verb such as `node add`, with its example."""
    return f"{_sentence(_described(verb)['help'])}\n\n{_described(verb)['example']}"


def _parameter(argument: Argument) -> inspect.Parameter:
    """It has no default of its own: what the user leaves out, `rimmd` fills in."""
    kind: Any = _TYPES[argument.type]
    kind = list[kind] if argument.repeats else kind
    details: dict[str, Any] = {
        "help": _sentence(argument.help),
        "metavar": argument.metavar,
        "show_default": argument.default or False,
    }
    names = [f"--{argument.long}", *([f"-{argument.short}"] if argument.short else [])]
    declared = typer.Option(*names, envvar=argument.variable, **details)
    declared = declared if argument.long else typer.Argument(**details)
    default: object = inspect.Parameter.empty
    if not argument.required:
        kind, default = (kind, False) if kind is bool else (kind | None, None)
    return inspect.Parameter(
        argument.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, declared],
    )


def borrows(verb: str, *, without: Collection[str] = ()) -> Callable[[Handler], Handler]:
    """Give a command the arguments of `rimmd`'s verb too, but for those that it declares itself.

    The function receives in its `**options` the ones that the user gave.
    """

    def decorate(function: Handler) -> Handler:
        declared = inspect.signature(function).parameters.values()
        own = [x.replace(kind=x.KEYWORD_ONLY) for x in declared if x.kind != x.VAR_KEYWORD]
        mine = {parameter.name for parameter in own}
        taken = [x for x in _arguments(verb) if x.name not in mine and x.name not in without]

        @wraps(function)
        def command(**values: object) -> None:
            unset: tuple[object, ...] = (None, [])
            given = {n: v for n, v in values.items() if v is not False and v not in unset}
            function(**{name: values[name] for name in mine} | given)

        parameters = [_parameter(x) for x in taken if not x.long]
        parameters += [*own, *(_parameter(x) for x in taken if x.long)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def hand_over(verb: str, as_json: bool, /, **values: object) -> NoReturn:
    """Become `rimmd`: its output, its signals and its exit status are ours."""
    arguments = [x for x in _arguments(verb) if x.name in values]
    options = {x.long: values[x.name] for x in arguments if x.long}
    operands: dict[bool, list[str]] = {False: [], True: []}
    for argument in (x for x in arguments if not x.long):
        value = values[argument.name]
        if value != "" or argument.required:
            operands[argument.last] += map(str, value if isinstance(value, list) else [value])
    first, last = operands[False], operands[True]
    words = [*verb.split(), *flags({"json": as_json, **options})]
    # `--` keeps an operand from being read as an option, unless the verb has its own use for it.
    takes_last = any(x.last for x in _arguments(verb))
    words += [*first, "--", *last] if takes_last else ["--", *first]
    sys.stdout.flush()
    os.execv(rimmd_path(), ["rimmd", *words])


def forward(app: Verb, *verbs: str) -> None:
    """Add commands that are wholly `rimmd`'s."""

    def add(verb: str) -> None:
        @app.command(verb.split()[-1], help=help_of(verb))
        @borrows(verb)
        def command(as_json: Json = False, **options: object) -> None:
            hand_over(verb, as_json, **options)

    for verb in verbs:
        add(verb)
