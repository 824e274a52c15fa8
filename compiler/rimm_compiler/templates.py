"""The one way to load the Jinja templates that ship in a package."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def package_templates(package: str, folder: str = "templates", **options: Any) -> Environment:
    """A missing variable is an error, and a line that holds only a tag leaves no line behind."""
    options = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True} | options
    loader = PackageLoader(package, folder)
    return Environment(loader=loader, undefined=StrictUndefined, **options)
