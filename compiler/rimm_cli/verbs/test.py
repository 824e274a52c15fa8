"""`rimm test`: run a pack's `test` blocks."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import lab, options
from rimm_cli.compiling import bundles_for, kernel_choices
from rimm_cli.output import print_json
from rimm_cli.testing import Venue, exit_status, merged, run_tests
from rimm_cli.testing_view import junit, show_tests
from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_dsl.errors import RimmError
from rimm_lab.machine import Machine

app = typer.Typer()


@app.command()
def test(
    packs: options.Packs,
    kernels: options.Kernels = None,
    snapshots: Annotated[
        list[Path] | None,
        typer.Option("--snapshot", metavar="FILE", help="Test on this, one for each --kernel."),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Boot a lab node, and test in SMM.")] = False,
    nodes: Annotated[
        list[Path] | None,
        typer.Option("--node", metavar="DIR", help="Test live on a lab node that is running."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option("--only", "-k", metavar="TEXT", help="Run the tests with this in their name."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 for a skipped test or an uncovered Check.")
    ] = False,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    dom0: lab.Dom0 = None,
    cpu: lab.Cpu = None,
    cpus: lab.Cpus = 2,
    append: lab.Append = "",
    firmware: lab.Firmware = None,
    as_json: options.Json = False,
) -> None:
    """Run the test blocks of packs: clean, then tampered, then clean again."""
    if snapshots and (live or nodes):
        raise RimmError("a snapshot is not live", "Give --snapshot, or else --live or --node.")
    if report and not report.absolute().parent.is_dir():
        raise RimmError(f"there is no folder for {report}", "Make it, or choose another place.")
    if report:
        require_replaceable(report, b"<?xml", "a JUnit report")
    choices = kernel_choices(kernels, symbols, modules)
    bundles = bundles_for(packs, choices, plugins, settings)
    if (places := snapshots or nodes) and len(places) != len(bundles):
        flag = "--snapshot" if snapshots else "--node"
        cause = f"there are {len(bundles)} kernels and {len(places)} {flag} options"
        raise RimmError(cause, f"Give one {flag} for each --kernel, in the same order.")
    reports = []
    for n, bundle in enumerate(bundles):
        machine = None
        if choices:
            machine = Machine(
                choices[n].image, choices[n].modules, cpu, cpus, append=append, dom0=dom0
            )
        snapshot, node = (given[n] if given else None for given in (snapshots, nodes))
        venue = Venue(machine, snapshot, node, live, firmware, plugins or ())
        reports.append(run_tests(bundle, venue, only or ()))
    document = merged(reports)
    if report:
        write_atomically(report, junit(reports))
    if as_json:
        print_json(document)
    else:
        show_tests(reports)
    raise typer.Exit(exit_status(document, strict))
