"""`rimm test`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import flag, option
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.rimmd_verbs import borrows
from rimm_cli.views.testing import show_tests
from rimm_lab.machine import Machine

app = Verb()


@app.command()
@borrows("test", without=["bundle", "node", "snapshot", "hosted", "disposable"])
def test(
    packs: options.Packs,
    kernels: options.Kernels = None,
    snapshots: Annotated[
        list[Path] | None,
        option("--snapshot", "FILE", "Test on this snapshot. Give one for each --kernel."),
    ] = None,
    live: Annotated[bool, flag("--live", "Boot a lab node, and test from SMM.")] = False,
    nodes: Annotated[
        list[Path] | None,
        option("--node", "DIR", "Test on this running lab node. Give one for each --kernel."),
    ] = None,
    allow_run: options.AllowRun = False,
    junit: Annotated[
        Path | None, option("--junit", "FILE", "Also write the results as JUnit XML.")
    ] = None,
    strict: Annotated[
        bool, flag("--strict", "Exit 1 if a test runs on no kernel, or a Check is covered on none.")
    ] = False,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    site: options.Site = None,
    dom0: options.Dom0 = None,
    cpu: options.Cpu = None,
    cpus: options.Cpus = Machine.cpus,
    append: options.Append = "",
    firmware: options.Firmware = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Run the test blocks of packs: clean, then tampered, then clean again.

    Unless you choose another place, they run on a snapshot of the kernel, which is booted once.
    Without --kernel, they run on each kernel that pack.toml lists.

    Example: rimm test my-pack --kernel vmlinuz
    """
    tested = rimmkit.test(
        packs,
        options.kernels(kernels, symbols, modules, types),
        snapshots=snapshots,
        nodes=nodes,
        live=live,
        allow_run=allow_run,
        junit=junit,
        plugins=plugins,
        settings=options.settings(settings),
        cpu=cpu,
        cpus=cpus,
        append=append,
        dom0=dom0,
        firmware=firmware,
        site=site,
        listener=TERMINAL,
        **given,
    )
    if as_json:
        print_json(tested.to_json())
    else:
        show_tests(tested)
    raise typer.Exit(tested.exit_status(strict))
