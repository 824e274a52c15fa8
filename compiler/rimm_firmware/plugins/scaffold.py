"""Writes a new plugin that works, for its author to change."""

import getpass
import re
import shutil
from pathlib import Path
from typing import cast

import tomlkit
from pydantic import TypeAdapter, ValidationError
from tomlkit.items import Table

from rimm_compiler.plugins.loader import MANIFEST, Plugin, load_plugin, read_source
from rimm_compiler.plugins.manifest import BUILT_IN
from rimm_compiler.plugins.model import Name
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.plugins.generate import own_templates

_FOLDER = "scaffold/"
# A call cannot begin with these.
_TAKEN = (BUILT_IN, "if", "not", "true", "false")


def _usable(name: str) -> bool:
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        return False
    return name not in _TAKEN


def _derived(text: str, fallback: str) -> str:
    name = "_".join(re.findall(r"[a-z0-9]+", text.lower()))[:31].rstrip("_")
    return name if _usable(name) else fallback


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def scaffold(
    folder: Path,
    namespace: str | None = None,
    name: str | None = None,
    original: Plugin | None = None,
) -> Plugin:
    """Fill `folder`, which must be new or empty. The names default to the user's and its own."""
    names = {
        "namespace": namespace or _derived(_user(), "local"),
        "name": name or _derived(folder.resolve().name, "primitive"),
    }
    for option, value in names.items():
        if not _usable(value):
            raise RimmError(
                f"`{value}` cannot be a plugin's {option}",
                f"Give --{option} up to 31 lower-case letters, digits and single underscores, "
                f"other than {', '.join(_TAKEN)}.",
            )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RimmError(
            f"{folder} already exists and is not an empty folder",
            "Name a new one.",
            ErrorKind.EXISTS,
        )

    if original:
        _copy(original, folder, names)
    else:
        _write_sample(folder, names)
    return load_plugin(folder)


def _copy(original: Plugin, folder: Path, names: dict[str, str]) -> None:
    """The original's pack and example stay behind, as they call the original."""
    if folder.resolve().is_relative_to(original.folder):
        raise RimmError(f"{folder} is inside the plugin that it would copy", "Name another folder.")
    left_out = shutil.ignore_patterns(".*", "__pycache__", "test_*.py", "pack")
    shutil.copytree(
        original.folder, folder, ignore=left_out, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    manifest = tomlkit.parse(read_source(folder / MANIFEST))
    about = cast(Table, manifest["plugin"])
    about.update(names)
    about.pop("example", None)
    (folder / MANIFEST).write_text(manifest.as_string())
    for template in original.templates[:1]:
        (folder / template.name).rename(folder / f"{names['name']}.c.j2")


def _write_sample(folder: Path, names: dict[str, str]) -> None:
    templates = own_templates()
    for source in templates.list_templates(filter_func=lambda path: path.startswith(_FOLDER)):
        relative = source.removeprefix(_FOLDER).removesuffix(".j2")
        path = folder / relative.replace("NAME", names["name"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(templates.get_template(source).render(names))
