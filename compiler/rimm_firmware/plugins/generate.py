"""Makes the C of a catalog: a decoder and a source for each primitive, and the dispatch table."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from jinja2 import Environment

from rimm_compiler.paths import shipped
from rimm_compiler.plugins.loader import MANIFEST, Catalog, Plugin, place_of, read_source
from rimm_compiler.plugins.manifest import Manifest
from rimm_compiler.plugins.types.base import Slot
from rimm_compiler.templates import package_templates
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.plugins.render import line_directive, render
from rimm_firmware.wire import reveal_mask


@cache
def own_templates() -> Environment:
    return package_templates("rimm_firmware.plugins")


def stem(plugin: Plugin) -> str:
    """What the plugin's generated files are called."""
    return plugin.identity.replace("/", "__")


def entry_symbol(plugin: Plugin) -> str:
    return f"rimm_run_{stem(plugin)}"


def library_files(plugin: Plugin) -> list[Path]:
    """The sources and headers of the shared helpers that the plugin uses."""
    manifest = plugin.manifest
    implied = [name for value in manifest.parameters.values() for name in value.kind.libraries]
    root = shipped("inspector-plugins") / "lib"
    files = []
    for name in dict.fromkeys(["sdk", *implied, *manifest.plugin.libraries]):
        if not (root / name).is_dir():
            place = place_of(plugin.folder / MANIFEST, "plugin", "libraries")
            known = ", ".join(sorted(folder.name for folder in root.iterdir()))
            raise RimmError(
                f"{place}: no library is called `{name}`",
                f"There are: {known}.",
                ErrorKind.NOT_FOUND,
            )
        files += sorted((root / name).glob("*.[ch]"))
    return files


def _member(parameter: str) -> str:
    """`register` is a word of C, and too natural a name for a parameter to forbid."""
    return "register_" if parameter == "register" else parameter


def _fields(manifest: Manifest) -> Iterator[tuple[str, int, Slot]]:
    offset = 0
    for name, parameter in manifest.wire_parameters.items():
        for slot in parameter.slots:
            yield _member(name) + (f".{slot.name}" if slot.name else ""), offset, slot
            offset += slot.width


def _refusals(path: str, slot: Slot, optional: bool) -> Iterator[str]:
    """C conditions under which a decoded member is not valid."""
    member = f"args->{path}"
    if slot.text:
        yield f"{member}[{slot.width - 1}] != 0"
    if slot.low and not (optional and slot.low == 1):
        yield f"{member} < {slot.low}U" + (f" && {member} != 0" if optional else "")
    if slot.high is not None and slot.high < (1 << 8 * slot.width) - 1:
        yield f"{member} > {slot.high}U"


def _header(plugin: Plugin) -> str:
    manifest = plugin.manifest
    fields = list(_fields(manifest))
    members = {_member(name): value for name, value in manifest.wire_parameters.items()}
    words = [(name, value.choices) for name, value in manifest.parameters.items()]
    words.append(("finding", list(manifest.findings)))
    return (
        own_templates()
        .get_template("primitive.h.j2")
        .render(
            identity=plugin.identity,
            entry=entry_symbol(plugin),
            headers=[file.name for file in library_files(plugin) if file.suffix == ".h"],
            enumerations=[[f"{name}_{word}".upper() for word in group] for name, group in words],
            members={name: value.slots for name, value in members.items()},
            walks=[name for name, value in members.items() if value.type == "walk"],
            fields=fields,
            refusals={
                path: _refusals(path, slot, members[path.split(".")[0]].optional)
                for path, _, slot in fields
            },
            size=manifest.parameter_bytes,
            has_tables=any(slot.row for _, _, slot in fields),
            has_span=manifest.span is not None,
        )
    )


def _source(plugin: Plugin) -> str:
    if len(plugin.templates) != 1:
        raise RimmError(
            f"{plugin.folder} holds {len(plugin.templates)} *.c.j2 files, and needs exactly one",
            'Name further parts *.h.j2, and bring them in with {% include "part.h.j2" %}.',
        )
    manifest = plugin.manifest
    # Validated names only: a template never sees the manifest's free text.
    context = {
        "name": manifest.plugin.name,
        "namespace": manifest.plugin.namespace,
        "choices": {name: value.choices for name, value in manifest.parameters.items()},
        "findings": list(manifest.findings),
    }
    return f'#include "{stem(plugin)}.h"\n{render(plugin.templates[0], context)}\n'


def plugin_files(plugin: Plugin) -> dict[str, str]:
    """All the C that one plugin needs beside the core's header, by file name."""
    files = {f"{stem(plugin)}.h": _header(plugin), f"{stem(plugin)}.c": _source(plugin)}
    for path in library_files(plugin):
        files[path.name] = f"{line_directive(1, path)}\n{read_source(path)}"
    return files


def _flags(manifest: Manifest) -> Iterator[str]:
    if "msrs" in manifest.plugin.reads:
        yield "RIMM_READS_MSRS"
    if manifest.span and manifest.span.split:
        yield "RIMM_SPLITS"


def _dispatch(catalog: Catalog) -> str:
    primitives = [
        {
            "identity": plugin.identity,
            "entry": entry_symbol(plugin),
            "abi": plugin.manifest.abi,
            "version": plugin.manifest.plugin.version.split("."),
            "reveals": reveal_mask(plugin.manifest.plugin.reveals),
            "flags": " | ".join(_flags(plugin.manifest)) or "0",
        }
        for plugin in catalog
    ]
    return own_templates().get_template("dispatch.c.j2").render(primitives=primitives)


def catalog_files(catalog: Catalog) -> dict[str, str]:
    """The C of all the catalog's primitives, and their dispatch table, by file name."""
    files = {"rimm_primitives.c": _dispatch(catalog)}
    for plugin in catalog:
        files |= plugin_files(plugin)
    return files
