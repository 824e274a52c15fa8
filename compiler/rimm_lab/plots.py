"""Saves a plot so that the same figures always give the same file."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def save_svg(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": path.stem.removeprefix("bench-")}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
