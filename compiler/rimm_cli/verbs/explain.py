"""`rimm explain`."""

from pathlib import Path
from typing import Annotated, Any

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import argument
from rimm_cli.output import TERMINAL, print_json
from rimm_cli.rimmd_verbs import borrows
from rimm_cli.views.cases import show_cases
from rimm_dsl.errors import RimmError

app = Verb()


@app.command()
@borrows("alerts list", without=["all", "limit"])
def explain(
    what: Annotated[
        list[str] | None,
        argument(
            "WHAT",
            "A file with a report, alerts or evidence (- for standard input), and then any Checks "
            "to choose from it. Or the numbers of a daemon's alerts; with none, all that are open.",
        ),
    ] = None,
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    format: options.Format = "text",
    as_json: options.Json = False,
    **daemon: Any,
) -> None:
    """Show findings in full: the owner, and the expected and the found code side by side.

    It measures nothing, and exits 0 whatever it shows. With --kernel, it also names the functions
    of modules.

    Example: rimm explain report.json kernel_code
    """
    chosen, words = options.kernel(kernel, symbols, modules, types), what or []
    wanted = options.format_of(format, as_json)
    if not words and not daemon:
        cure = "Give a report's file, or a daemon's config with --config."
        raise RimmError("there is nothing to explain", cure)
    if all(word.isdecimal() for word in words) and not (words and Path(words[0]).exists()):
        result = rimmkit.explain_alerts(map(int, words), kernel=chosen, listener=TERMINAL, **daemon)
    else:
        result = rimmkit.explain(words[0], words[1:], kernel=chosen, listener=TERMINAL)
    if wanted == "text":
        show_cases(result)
    elif wanted == "json":
        print_json(result.to_json())
    else:
        print(result.export(wanted))
