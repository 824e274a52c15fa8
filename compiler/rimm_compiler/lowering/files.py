"""The files that a pack has the compiler read.

A pack may name only its own files. Otherwise a stranger's could copy any file of this computer into
a Bundle. The operator may name any file, as the value of a parameter.
"""

from pathlib import Path

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.faults import BadInput
from rimm_compiler.pack.data import read_data, read_inside
from rimm_compiler.plugins import Plugin
from rimm_dsl.codes import Code
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.source import Span


def pack_file(context: Context, span: Span, name: str) -> bytes:
    """The file `name` of the pack that `span` lies in, from the folder of the file with `span`."""
    for pack in context.packs:
        for path, tree in pack.trees.items():
            if tree.span.source is span.source:
                return pack.data(path, name)
    raise RimmError(f"only a pack can name the file `{name}`", "", ErrorKind.NOT_FOUND)


def read_file(call: Call, plugin: Plugin, parameter: str) -> bytes:
    """The file that an argument names. A default in the manifest names one of the plugin's own."""
    declared = plugin.manifest.parameters.get(parameter)
    name = call.string(parameter, str((declared and declared.default) or ""))
    if not name or not name.isprintable():
        help = "give a file's name; `when` can skip the Check while there is none"
        raise call.error(parameter, f"`{parameter}` names no file", help)
    try:
        if parameter not in call:
            return read_inside(plugin.folder, name)
        if name in call.context.given_strings:
            return read_data(Path(name))
        return pack_file(call.context, call.span(), name)
    except RimmError as error:
        raise BadInput(Code.BAD_VALUE, error.cause, call.span(parameter), help=error.cure) from None
