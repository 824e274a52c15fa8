"""`rimm plugin`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import flag, option
from rimm_cli.output import TERMINAL, out, print_json, quoted, say
from rimm_dsl.text import plain

app = Verb("""Make, test and list primitives, the kinds of measurement that the Inspector takes.

Example: rimm plugin new my-primitive""")

Folder = Annotated[Path, options.argument("DIR", "The plugin's folder.")]
_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}


@app.command()
def new(
    folder: Folder,
    namespace: Annotated[
        str | None,
        option("--namespace", "NAME", "You or your organisation. The default is your user name."),
    ] = None,
    name: Annotated[
        str | None, option("--name", "NAME", "The primitive's name. The default is the folder's.")
    ] = None,
    copy: Annotated[
        Path | None, option("--copy", "PLUGIN", "Start from this plugin: its folder, or its name.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a primitive that works, with its tests and a pack.

    Example: rimm plugin new my-primitive --namespace acme
    """
    plugin = rimmkit.plugin.new(folder, namespace=namespace, name=name, copy=copy)
    if as_json:
        print_json(rimmkit.plugin.describe(plugin))
    else:
        say(f"Made {plugin.identity}. Next: rimm plugin test {shlex.quote(str(folder))}")


def _show(outcome: "rimmkit.plugin.Outcome") -> None:
    separator = "\n" if outcome.status == "failed" else ": "
    detail = outcome.detail and quoted(separator + outcome.detail)
    status = (f"{outcome.status:8}", _STYLES[outcome.status])
    line = plain(f"{outcome.stage:6}{outcome.name}") + detail
    out.print(Text.assemble(status, line), soft_wrap=True)


@app.command()
def test(
    folder: Annotated[
        Path,
        options.argument(
            "DIR", "The plugin's folder, or the name of an installed or built-in one."
        ),
    ],
    seconds: Annotated[int, option("--seconds", "N", "How long to fuzz.", min=0)] = 3,
    live: Annotated[
        bool, flag("--live", "Run the tests of its pack from SMM, in a lab node.")
    ] = False,
    allow_run: options.AllowRun = False,
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    snapshot: Annotated[
        Path | None, option("--snapshot", "FILE", "Run the tests of its pack on this snapshot.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Test a primitive, with no firmware build.

    Its C is checked against the rules for SMM. Its cases run under sanitizers, and are then stopped
    early, fuzzed and timed. With --kernel, the tests of its pack run too, on a snapshot.

    Example: rimm plugin test my-primitive --kernel vmlinuz
    """
    tested = rimmkit.plugin.test(
        folder,
        seconds=seconds,
        kernel=options.kernel(kernel, symbols, modules, types),
        snapshot=snapshot,
        live=live,
        allow_run=allow_run,
        each=(lambda _: None) if as_json else _show,
        listener=TERMINAL,
    )
    if as_json:
        print_json(tested.to_json())
    raise typer.Exit(int(not tested.passed))


@app.command("list")
def list_plugins(
    plugins: options.Plugins = None,
    markdown: Annotated[bool, flag("--markdown", "Print their reference page.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the built-in primitives, and those that --plugin names.

    Example: rimm plugin list --plugin my-primitive
    """
    catalog = rimmkit.plugin.catalog(plugins)
    if as_json:
        print_json({"primitives": [rimmkit.plugin.describe(plugin) for plugin in catalog]})
    elif markdown:
        say(*rimmkit.plugin.reference_page(catalog).splitlines())
    else:
        width = max(len(plugin.identity) for plugin in catalog)
        for plugin in catalog:
            about = plugin.manifest.plugin
            say(f"{plugin.identity:{width}}  {about.version}  {about.summary}")
