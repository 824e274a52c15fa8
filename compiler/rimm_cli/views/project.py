"""What changed in a project's packs, or waits in a registry."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import rimmkit
from rimm_cli.output import one_line, print_columns, print_json, quoted, say

_DID = ("Added", "Updated", "Removed")
_WOULD = ("Would add", "Would update", "Would remove")


def _show_differences(differences: Iterable[rimmkit.Difference]) -> None:
    say(*(f"  {one_line(difference.line)}" for difference in differences))


def show_compared(compared: rimmkit.Compared, as_json: bool) -> None:
    if as_json:
        print_json(compared.to_json())
        return
    same = "" if compared.differences else ": no Check differs"
    say(f"{compared.name} {compared.old} -> {compared.new}{same}")
    _show_differences(compared.differences)


def show_installed(installed: rimmkit.Installed, as_json: bool, dry_run: bool = False) -> None:
    if as_json:
        print_json(installed.to_json())
        return
    added, updated, removed = _WOULD if dry_run else _DID
    for name in sorted({*installed.changed, *installed.differences}):
        old, new = installed.before.get(name), installed.packs.get(name)
        if new and old == new:
            say(f"{name} {new.version} changes through what it imports")
        elif new:
            was = f"{old.version} -> " if old else ""
            origin = f"{new.publisher} at {new.registry}"
            say(f"{updated if old else added} {name} {was}{new.version} ({origin})")
        elif old:
            say(f"{removed} {name} {old.version}")
        if new and new.kind == "plugin":
            say(f"  It is in no firmware until you run: rimm firmware build --plugin {name}")
        _show_differences(installed.differences.get(name, ()))
    for fault in installed.breaks:
        print(quoted(f"Would be refused: {fault}"))
    if not installed.changed:
        heading = "Would stay as locked" if dry_run else "Installed as locked"
        say(f"{heading}: {', '.join(installed.packs) or 'nothing'}")


def _state(pack: rimmkit.Standing) -> str:
    return f"{pack.status.replace('_', ' ')}: {pack.reason}".removesuffix(": ")


def show_survey(survey: rimmkit.Survey, as_json: bool) -> None:
    if as_json:
        print_json(survey.to_json())
        return
    print_columns(
        (x.name, x.version, f"{x.publisher} at {x.registry}", _state(x)) for x in survey.packs
    )
    if not survey.packs:
        say("No pack is locked.")


def show_outdated(survey: rimmkit.Survey, as_json: bool) -> None:
    rows = [(x.name, x.version, x.allowed or "-", x.newest or "-", _state(x)) for x in survey.packs]
    if as_json:
        print_json(survey.to_json())
    elif rows:
        print_columns([("Pack", "Locked", "In range", "Newest", "State"), *rows])
    else:
        say("Every pack is at its newest release.")


def show_submitted(registry: Path, submit: bool) -> None:
    if submit:
        say(f"Nothing is published yet: commit {registry / 'submissions'} and send a pull request.")
