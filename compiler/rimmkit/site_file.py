"""Finds the site file, and has `rimmd` read it for the compiler."""

import os
from pathlib import Path

from rimm_compiler.site import FILE_NAME, VARIABLE, ApprovedFile, Site
from rimm_lab.rimmd import ask_rimmd
from rimmkit.basics import SILENT, Listener, StrPath


def site_path(given: StrPath | None = None) -> Path | None:
    """The file given, or the one that `RIMM_SITE` names, or the usual one if it is there."""
    named = given or os.environ.get(VARIABLE)
    return Path(named or FILE_NAME) if named or os.path.lexists(FILE_NAME) else None


def read_site(given: StrPath | None = None, listener: Listener = SILENT) -> Site | None:
    """The site file that `site_path` finds, if there is one."""
    return load_site(path, listener) if (path := site_path(given)) else None


def load_site(path: Path, listener: Listener = SILENT) -> Site:
    """The listener hears of each expired entry that would have changed what is compiled."""
    document, named = ask_rimmd("site", site=path).document, []
    for entry in document["entries"]:
        if entry["kind"] != "parameter" and entry["subject"]:
            if not entry["expired"]:
                named.append((entry["kind"], entry["subject"]))
        elif entry["expired"]:
            what = entry["subject"] or entry["detail"]
            listener.note(f"{path}: this expired on {entry['expires']}, and is left out: {what}")
    folder = path.resolve().parent
    return Site(
        path,
        document["text"],
        {entry["name"]: entry["value"] for entry in document["parameters"]},
        [ApprovedFile(folder / x["module"], x["content"]) for x in document["modules"]],
        named,
    )
