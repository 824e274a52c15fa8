"""What the verbs that change the current folder's packs have in common."""

from contextlib import AbstractContextManager
from pathlib import Path

from rimm_cli.output import notify, print_json, say
from rimm_cli.workbench import workbench
from rimm_registry.project import Outcome, Policy, Project, open_project


def project_here(
    kernels: list[Path] | None = None,
    plugins: list[Path] | None = None,
    allow_plugins: bool = False,
    offline: bool = False,
) -> AbstractContextManager[Project]:
    policy = Policy(workbench(kernels, plugins), notify, allow_plugins, offline)
    return open_project(Path.cwd(), policy)


def show_outcome(outcome: Outcome, as_json: bool) -> None:
    before, after = outcome.before, outcome.after
    changed = [name for name in sorted({*before, *after}) if before.get(name) != after.get(name)]
    if as_json:
        packs = {name: pack.model_dump() for name, pack in after.items()}
        print_json({"packs": packs, "changed": changed})
        return
    for name in changed:
        old, new = before.get(name), after.get(name)
        if new:
            was = f"{old.version} -> " if old else ""
            origin = f"{new.publisher} at {new.registry}"
            say(f"{'Updated' if old else 'Added'} {name} {was}{new.version} ({origin})")
        if new and new.kind == "plugin":
            say(f"  It is in no firmware until you run: rimm firmware build --plugin {name}")
        if old and not new:
            say(f"Removed {name} {old.version}")
    if not changed:
        say(f"Installed as locked: {', '.join(after) or 'nothing'}")
