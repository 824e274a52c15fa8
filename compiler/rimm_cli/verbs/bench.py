"""`rimm bench`: what Bins cost."""

from pathlib import Path
from typing import Annotated

import typer

from rimm_cli import bench as benchmark
from rimm_cli import options
from rimm_cli.bench.report import show
from rimm_cli.compiling import bundle_for
from rimm_cli.output import print_json
from rimm_cli.runtime import ask_rimmd
from rimm_cli.testing import cached_snapshot
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.paths import shipped
from rimm_dsl.errors import RimmError
from rimm_firmware import build_hosted
from rimm_lab.machine import Machine

app = typer.Typer()


@app.command()
def bench(
    kernel: options.Kernel = None,
    node: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Measure this node, not a snapshot.")
    ] = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: one of the kernel, taken once.")
    ] = None,
    packs: Annotated[
        list[str] | None,
        typer.Option("--pack", metavar="PACK", help="Fill Bins with it. Default: the Linux packs."),
    ] = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    plugins: options.Plugins = None,
    budget_us: Annotated[
        int | None, typer.Option(min=1, max=10_000_000, help="Microseconds allowed for one SMI.")
    ] = None,
    entry_us: Annotated[
        float, typer.Option(min=0, max=1e6, help="What SMI entry and rendezvous take on a board.")
    ] = 0,
    exit_us: Annotated[float, typer.Option(min=0, max=1e6, help="What SMI exit takes there.")] = 0,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE", help="Hosted, lack sha-ni, ssse3, aes-ni or pclmul."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="More are steadier.")] = 5,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Write SVG plots here.")] = None,
    as_json: options.Json = False,
) -> None:
    """Measure the cost of Bins: on a node, or natively with the hosted Inspector."""
    if node and (snapshot or without):
        raise RimmError("--snapshot and --without are for the hosted Inspector", "Drop --node.")
    if (node or snapshot) and not kernel:
        raise RimmError("the benchmark must know which kernel that is", "Add --kernel IMAGE.")
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    kernel = kernel or fetch_kernel("6.1-cloud")
    packs = packs or sorted(pack.name for pack in shipped("examples/packs").glob("linux-*"))
    bundle = bundle_for([str(benchmark.PACK)], kernel, symbols, modules, plugins)
    workload = bundle_for(packs, kernel, symbols, modules, plugins)
    flags = [f"--workload={workload}", f"--rounds={rounds}"]
    flags += [f"--entry-us={entry_us}", f"--exit-us={exit_us}"]
    flags += [f"--budget-us={budget_us}"] if budget_us else []
    if node:
        flags.append(f"--node={node}")
    else:
        snapshot = snapshot or cached_snapshot(Machine(kernel, modules), [], None)
        flags += [f"--snapshot={snapshot}", f"--hosted={build_hosted(plugins or ())}"]
        flags += [f"--without={feature}" for feature in without or ()]
    _, figures = ask_rimmd("bench", *flags, "--", bundle)
    (print_json if as_json else show)(figures)
    if plots:
        from rimm_cli.bench.plots import write_plots

        write_plots(figures, plots)
