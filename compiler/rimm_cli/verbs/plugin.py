"""`rimm plugin`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from rimm_cli import options
from rimm_cli.output import out, plain, print_json, quoted, say
from rimm_compiler.plugins import load_catalog, load_plugin
from rimm_firmware.plugins.reference import describe, reference_page
from rimm_firmware.plugins.scaffold import scaffold

if TYPE_CHECKING:
    from rimm_firmware.plugin_testing.stages import Outcome

app = typer.Typer(help="Make, test and list measurement primitives.")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The plugin's folder.")]
_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}


@app.command()
def new(
    folder: Folder,
    namespace: Annotated[
        str | None, typer.Option(help="You or your organisation. Default: your user name.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Default: the folder's name.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write a primitive that works, with its tests and a pack."""
    plugin = scaffold(folder, namespace, name)
    if as_json:
        print_json(describe(plugin))
    else:
        say(f"Made {plugin.identity}. Next: rimm plugin test {shlex.quote(str(folder))}")


def _show(outcome: "Outcome") -> None:
    separator = "\n" if outcome.status == "failed" else ": "
    detail = outcome.detail and quoted(separator + outcome.detail)
    status = (f"{outcome.status:8}", _STYLES[outcome.status])
    line = plain(f"{outcome.stage:6}{outcome.name}") + detail
    out.print(Text.assemble(status, line), soft_wrap=True)


@app.command()
def test(
    folder: Folder,
    seconds: Annotated[int, typer.Option(min=0, help="How long to fuzz.")] = 3,
    live: Annotated[
        bool, typer.Option("--live", help="Also run the pack's tests from SMM in the lab.")
    ] = False,
    kernel: options.Kernel = None,
    modules: options.Modules = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run the pack's tests on this.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Guard the C, run its cases under sanitizers, stop them early, fuzz it and time it.

    With --kernel, also run the tests of its pack on a snapshot.
    """
    from rimm_cli.plugin_drills import run_drills
    from rimm_firmware.plugin_testing.stages import run_stages

    plugin = load_plugin(folder)
    stages = [run_stages(plugin, seconds)]
    if live or kernel or snapshot:
        stages.append(run_drills(plugin, kernel, modules, snapshot, live))
    outcomes = []
    failed = False
    for stage in stages:
        for outcome in () if failed else stage:
            outcomes.append(asdict(outcome))
            failed |= outcome.status == "failed"
            if not as_json:
                _show(outcome)
    if as_json:
        print_json({"plugin": plugin.identity, "passed": not failed, "tests": outcomes})
    raise typer.Exit(int(failed))


@app.command("list")
def list_plugins(
    plugins: options.Plugins = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print their reference.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the built-in primitives, and those that --plugin names."""
    catalog = load_catalog(plugins or ())
    if as_json:
        print_json({"primitives": [describe(plugin) for plugin in catalog]})
    elif markdown:
        say(*reference_page(catalog).splitlines())
    else:
        width = max(len(plugin.identity) for plugin in catalog)
        for plugin in catalog:
            about = plugin.manifest.plugin
            say(f"{plugin.identity:{width}}  {about.version}  {about.summary}")
