"""Finds the programs that build a guest's disks."""

import os
import shutil

from rimm_dsl.errors import ErrorKind, RimmError


def system_tool(name: str, package: str) -> str:
    """The path of a program, which may be in a folder that only root's PATH has."""
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if not found:
        raise RimmError(f"{name} is not installed", f"Install {package}.", ErrorKind.TOOL)
    return found
