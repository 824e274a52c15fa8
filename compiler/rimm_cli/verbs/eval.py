"""`rimm eval`."""

from typing import Annotated, Any

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import argument, option
from rimm_cli.output import TERMINAL, print_diagnostic, print_json
from rimm_cli.rimmd_verbs import borrows
from rimm_cli.views.values import show_source, show_value
from rimm_dsl.diagnostics import CompileError
from rimm_dsl.errors import RimmError

app = Verb()


@app.command("eval")
@borrows("eval", without=["bundle", "hosted"])
def evaluate(
    expression: Annotated[
        str | None, argument("EXPR", "An expression of the language. With none, you get a prompt.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        option("--field", "TYPE.FIELD", "A column to show for a walk, or for an address."),
    ] = None,
    kernel: options.Kernel = None,
    symbols: options.Symbols = None,
    modules: options.Modules = None,
    types: options.Types = None,
    imports: Annotated[
        list[str] | None, option("--import", "PACK", "A pack whose names the expression may use.")
    ] = None,
    plugins: options.Plugins = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
    **source: Any,
) -> None:
    """Show any value of the language on a node or a snapshot: an address, a struct or a walk.

    It exits 2 if a part of the value could not be read, or the firmware withheld it.

    Example: rimm eval 'list(@modules, link: module.list)' --kernel vmlinuz --node node
    """
    if not (chosen := options.kernel(kernel, symbols, modules, types)):
        raise RimmError("an expression is worked out for a kernel", "Add --kernel IMAGE.")
    if fields and expression is None:
        raise RimmError("--field needs an expression", "At the prompt, write it after each one.")
    with rimmkit.evaluator(
        chosen,
        imports=imports,
        plugins=plugins,
        settings=options.settings(settings),
        listener=TERMINAL,
        **source,
    ) as evaluator:
        if expression is None:
            from rimm_cli.prompt import converse  # Slow to import.

            raise typer.Exit(converse(evaluator, as_json))
        try:
            result = evaluator.eval(expression, fields or ())
        except CompileError as error:
            for diagnostic in error.diagnostics:
                print_diagnostic(diagnostic)
            cause = f"the expression does not compile: {error.diagnostics[0].message}"
            raise RimmError(cause) from None
    show_source(result.node)
    if as_json:
        print_json(result.to_json())
    else:
        show_value(result)
    raise typer.Exit(result.exit_status)
