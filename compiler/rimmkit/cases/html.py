"""Cases as one page that needs no other file, runs no script and loads nothing."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup

from rimm_dsl.text import plain
from rimmkit.cases.model import Case
from rimmkit.cases.sarif import is_web_address
from rimmkit.cases.saved import SavedScan


def _visible(value: object) -> object:
    """No text of a node or a pack may hide or reorder what is around it."""
    return value if isinstance(value, Markup) else plain(str(value))


def html_of(cases: Sequence[Case], scan: SavedScan | None, notes: Sequence[str]) -> str:
    """It is all ASCII, so it survives any mail program or ticket system."""
    folder = files("rimmkit.cases")
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["web_address"] = is_web_address
    page = environment.from_string(folder.joinpath("report.html.j2").read_text("utf-8")).render(
        style=Markup(folder.joinpath("report.css").read_text("utf-8")),
        cases=cases,
        scan=scan,
        notes=notes,
        counts=Counter(check.status for check in scan.checks) if scan else {},
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()
