"""What changed in a project's packs, or waits in a registry."""

from __future__ import annotations

from pathlib import Path

import rimmkit
from rimm_cli.output import print_columns, print_json, say


def show_installed(installed: rimmkit.Installed, as_json: bool) -> None:
    if as_json:
        print_json(installed.to_json())
        return
    for name in installed.changed:
        old, new = installed.before.get(name), installed.packs.get(name)
        if new:
            was = f"{old.version} -> " if old else ""
            origin = f"{new.publisher} at {new.registry}"
            say(f"{'Updated' if old else 'Added'} {name} {was}{new.version} ({origin})")
        if new and new.kind == "plugin":
            say(f"  It is in no firmware until you run: rimm firmware build --plugin {name}")
        if old and not new:
            say(f"Removed {name} {old.version}")
    if not installed.changed:
        say(f"Installed as locked: {', '.join(installed.packs) or 'nothing'}")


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
