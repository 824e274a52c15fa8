"""`rimm bench`."""

from typing import Annotated, Any

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.rimmd_verbs import borrows
from rimm_cli.views.bench import show_bench

app = Verb()


@app.command()
@borrows("bench", without=["bundle", "workload", "hosted"])
def bench(
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    plugins: options.Plugins = None,
    packs: Annotated[
        list[str] | None,
        options.option("--pack", "PACK", "Fill Bins with this pack instead of the Linux packs."),
    ] = None,
    plots: options.Plots = None,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Measure what Bins cost, on a node or with the hosted Inspector.

    Without --node or --snapshot, it boots the kernel once and measures a snapshot of it. Without
    --kernel, it fetches one of Debian's.

    Example: rimm bench --kernel vmlinuz --budget-us 150
    """
    figures = rimmkit.bench(
        options.kernel(kernel, symbols, modules, types),
        packs=packs or (),
        plugins=plugins,
        plots=plots,
        listener=TERMINAL,
        **given,
    )
    if as_json:
        print_json(figures.to_json())
    else:
        show_bench(figures)
