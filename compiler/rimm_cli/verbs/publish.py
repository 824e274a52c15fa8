"""`rimm publish`."""

from pathlib import Path
from typing import Annotated

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, argument, option
from rimm_cli.output import TERMINAL, print_json, say
from rimm_cli.sharing import Keys, Submit, ToRegistry
from rimm_cli.views.project import show_submitted

app = Verb()


@app.command()
def publish(
    source: Annotated[
        str, argument("PACK", "A pack or plugin: its folder, its archive, or a shipped name.")
    ],
    registry: ToRegistry,
    submit: Submit = False,
    keys: Keys = None,
    kernels: Annotated[
        list[Path] | None, option("--kernel", "IMAGE", "First run its tests on this kernel.")
    ] = None,
    allow_run: options.AllowRun = False,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Sign a pack and add it to a registry. A published version never changes.

    Example: rimm publish my-pack --registry community
    """
    done = rimmkit.publish(
        source,
        registry,
        submit=submit,
        keys=keys,
        allow_run=allow_run,
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        listener=TERMINAL,
    )
    if as_json:
        print_json(done.to_json())
        return
    verb, release = "Signed" if submit else "Published", done.release
    say(f"{verb} {done.name} {release.version} as {done.publisher}", f"sha256 {release.sha256}")
    show_submitted(registry, submit)
