"""A new pack whose tests pass, to be edited into the author's own."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from rimm_compiler.pack.manifest import NAME_PATTERN
from rimm_dsl.errors import ErrorKind, RimmError
from rimmkit.schemas import schema_text

_FILES = {
    "pack.toml": "pack.toml.in",
    "checks.rimm": "checks.rimm.in",
    "README.md": "README.md.in",
    ".gitignore": "gitignore.in",
}


def new_pack(folder: Path | str, name: str = "") -> str:
    """Write the pack, overwriting nothing, and return its name. The folder's is the default."""
    folder = Path(folder)
    name = name or "-".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower()))
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 64:
        raise RimmError(
            f"`{name}` cannot name a pack",
            "Give --name: up to 64 characters, as lower-case words joined by hyphens.",
        )
    templates = files(__name__) / "files"
    texts = {
        path: Template((templates / template).read_text("utf-8")).substitute(name=name)
        for path, template in _FILES.items()
    }
    texts[".pack.schema.json"] = schema_text("pack")
    for taken in (folder / "pack.toml", folder / "checks.rimm"):
        if taken.exists() or taken.is_symlink():
            raise RimmError(f"{taken} exists already", "Choose another folder.", ErrorKind.EXISTS)
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        if not (folder / path).exists():  # A repository may have its own README and .gitignore.
            with (folder / path).open("x") as file:
                file.write(text)
    return name
