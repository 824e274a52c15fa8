"""`rimm registry`: making a registry, and looking after its keys and its contents."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rimm_cli.options import Json, Plugins
from rimm_cli.output import notify, print_columns, print_json, say
from rimm_cli.review_view import show_reviews
from rimm_cli.sharing import Folder, Keys, Submit, submitted
from rimm_cli.workbench import workbench
from rimm_compiler.keys import ensure_key
from rimm_registry import delegation, publish, rotation
from rimm_registry import review as reviewing
from rimm_registry.audit import audit
from rimm_registry.create import create
from rimm_registry.keyring import public_key, publisher_key_path
from rimm_registry.repository import Repository, keys_folder
from rimm_registry.roots import role_of
from rimm_registry.serve import make_server, url_of
from rimm_registry.site import DEFAULT_FOLDER, build_site
from rimm_registry.submission import SUBMISSIONS, Submission

app = typer.Typer(help="Run a registry: a signed folder that any static web host can serve.")

Publisher = Annotated[str, typer.Argument(help="The publisher's name.")]
Threshold = Annotated[int | None, typer.Option(min=1, help="How many of the keys must sign.")]
Submissions = Annotated[
    list[Path] | None, typer.Argument(help="Submission folders. Default: DIR/submissions/*.")
]
Tests = Annotated[bool, typer.Option(help="Run each pack's tests on the kernels that it lists.")]
MoreKernels = Annotated[
    list[Path] | None,
    typer.Option(
        "--kernel", metavar="IMAGE", help="Test on this kernel instead of those listed. Repeatable."
    ),
]


@app.command()
def init(
    folder: Folder,
    name: Annotated[str, typer.Option(help="Default: the folder's name.")] = "",
    publisher: Annotated[str, typer.Option(help="Your name as a publisher.")] = "maintainer",
    root_keys: Annotated[int, typer.Option(min=1, max=32, help="Root keys to make.")] = 1,
    root_holders: Annotated[
        list[Path] | None,
        typer.Option("--root-holder", help="The public key of another root holder. Repeatable."),
    ] = None,
    threshold: Annotated[int, typer.Option(min=1, help="How many root keys must sign.")] = 1,
    expiry_days: Annotated[
        int, typer.Option(min=1, max=365, help="How long it stays valid without a refresh.")
    ] = 30,
) -> None:
    """Make a registry, its keys, a contributor's guide and CI workflows."""
    made = create(folder, name, publisher, root_keys, root_holders or (), threshold, expiry_days)
    say(f"Made the registry {made.anchor.name} in {folder}")
    say(f"Give consumers {folder / 'root.json'}. Its fingerprint is {made.anchor.id}.")
    say(f"Its keys are in {keys_folder(made.anchor)}. Move offline/ to a safe place.")
    say(f"It expires {expiry_days} days after the last publish or `rimm registry refresh`.")


@app.command()
def keygen(
    path: Annotated[Path | None, typer.Argument(help="Default: your publisher.key.")] = None,
) -> None:
    """Make a signing key, unless it exists, and name its public half."""
    path = path or publisher_key_path()
    say(f"{'Made' if ensure_key(path) else 'Kept'} the private key {path}")
    public = path.with_suffix(".pub")
    say(f"Send the operator {public} (key {public_key(public).keyid[:12]})")


@app.command()
def roles(folder: Folder, as_json: Json = False) -> None:
    """List each role with its keys, threshold and expiry, and each publisher's names."""
    repository = Repository(folder)
    names = {role_of(who): patterns for who, patterns in repository.publishers().items()}
    rows: list[dict[str, Any]] = [
        asdict(s)
        | {"expires": s.expires and f"{s.expires:%Y-%m-%d}", "names": names.get(s.role, [])}
        for s in rotation.role_states(repository)
    ]
    if as_json:
        print_json({"name": repository.anchor.name, "id": repository.anchor.id, "roles": rows})
        return
    say(f"{repository.anchor.name}, root fingerprint {repository.anchor.id}")
    print_columns(
        (
            row["role"],
            f"{row['threshold']} of {', '.join(key[:12] for key in row['keyids']) or 'no keys'}",
            f"until {row['expires']}" * bool(row["expires"]) if row["signed"] else "NOT SIGNED",
            " ".join(row["names"]),
        )
        for row in rows
    )


def _report_trust(trusted: bool, folder: Path, publisher: str) -> None:
    if not trusted:
        notify(
            f"consumers refuse the packs of {publisher} until, with enough delegated keys, "
            f"they run `rimm registry endorse {folder} {publisher}`"
        )


@app.command()
def delegate(
    folder: Folder,
    publisher: Publisher,
    names: Annotated[
        list[str] | None, typer.Option(help="A pack name, or a prefix as 'acme-*'. Repeatable.")
    ] = None,
    public_keys: Annotated[
        list[Path] | None, typer.Option("--public-key", help="Their .pub file. Repeatable.")
    ] = None,
    threshold: Threshold = None,
    keys: Keys = None,
) -> None:
    """Add a publisher, or give one more names or keys. Needs the offline targets key."""
    trusted = delegation.delegate(
        folder, publisher, names or (), public_keys or (), threshold, keys or ()
    )
    say(f"{publisher} may publish: {' '.join(Repository(folder).publishers()[publisher])}")
    _report_trust(trusted, folder, publisher)


@app.command()
def revoke(
    folder: Folder,
    publisher: Publisher,
    keyids: Annotated[
        list[str] | None, typer.Option("--keyid", help="The start of a key's id. Default: all.")
    ] = None,
    keys: Keys = None,
) -> None:
    """Withdraw a publisher's keys for good. Their names stay reserved."""
    trusted = delegation.revoke(folder, publisher, keyids or (), keys or ())
    say(f"Revoked {', '.join(keyids or ['every key'])} of {publisher}")
    _report_trust(trusted, folder, publisher)


@app.command()
def endorse(
    folder: Folder, publisher: Publisher, submit: Submit = False, keys: Keys = None
) -> None:
    """As a publisher, sign all your packs again: after a change of keys, or before they expire."""
    releases = publish.endorse(publish.Destination(folder, keys or (), submit), publisher)
    say(f"Signed as {publisher}:", *releases)
    submitted(folder, submit)


@app.command()
def rotate(
    folder: Folder,
    role: Annotated[str, typer.Argument(help="root, targets, snapshot, timestamp or index.")],
    add: Annotated[list[Path] | None, typer.Option(help="A public key to add. Repeatable.")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A key's id. Repeatable.")] = None,
    threshold: Threshold = None,
    stage: Annotated[
        bool, typer.Option("--stage", help="Leave the new root for its holders to cosign.")
    ] = False,
    keys: Keys = None,
) -> None:
    """Replace all of a role's keys by new ones, or make just the edits that you name."""
    rotation.rotate(folder, role, remove or (), add or (), threshold, keys or (), stage)
    if stage:
        say(f"Staged. Each root holder now runs `rimm registry cosign {folder}`.")
    else:
        say(f"Rotated {role}. Consumers follow by themselves.")
    if not (add or remove or threshold):
        say(f"The new keys are in {keys_folder(Repository(folder).anchor)}.")


@app.command()
def cosign(
    folder: Folder,
    publisher: Annotated[str, typer.Option(help="Sign their submission instead.")] = "",
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    keys: Keys = None,
) -> None:
    """Show what the staged root or a submission changes, and add your signature to it."""
    repository = Repository(folder)
    if publisher:
        submission = Submission.load(folder / SUBMISSIONS / publisher)
        found = reviewing.describe(repository, submission)
        say(*found.diff, *found.changes)
        _ = yes or typer.confirm("Sign this?", abort=True)
        held, needed = publish.cosign(
            folder, publisher, submission.metadata.signed_bytes, keys or ()
        )
        say(f"It has {held} of the {needed} signatures that it needs.")
        return
    staged = rotation.staged_root(repository).signed
    say(*rotation.describe_root_change(repository.root.signed, staged))
    _ = yes or typer.confirm("Sign this?", abort=True)
    done = rotation.cosign_root(folder, staged, keys or ())
    say(
        "The new root is published." if done else "It waits for more root keys, or the online keys."
    )


@app.command()
def refresh(folder: Folder, keys: Keys = None) -> None:
    """Sign a new timestamp, and renew whatever is near its expiry. Run it on a schedule."""
    for state in rotation.refresh(folder, keys or ()):
        notify(f"{state.role} expires on {state.expires:%Y-%m-%d}, and its keys are not at hand")
    say(f"Valid until {Repository(folder).timestamp.signed.expires:%Y-%m-%d %H:%M} UTC")


@app.command()
def verify(
    folder: Folder,
    root: Annotated[
        Path | None, typer.Option(help="The root.json that it should have, unless you made it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every signature, expiry and archive, and that no private key lies in the folder."""
    found = audit(folder, root)
    if as_json:
        print_json(asdict(found))
    else:
        say(*(found.problems or [f"Valid: {found.names} names, {found.releases} releases"]))
    raise typer.Exit(1 if found.problems else 0)


@app.command()
def review(
    folder: Folder,
    submissions: Submissions = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show the changed lines too.")] = False,
    tests: Tests = True,
    kernels: MoreKernels = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Check submissions (signature, names, lints, tests) and say what they change. Needs no key."""
    reviews = reviewing.review(folder, submissions or (), workbench(kernels, plugins), tests)
    raise typer.Exit(show_reviews(reviews, "passes", as_json, diff))


@app.command()
def accept(
    folder: Folder,
    submissions: Submissions = None,
    tests: Tests = True,
    kernels: MoreKernels = None,
    plugins: Plugins = None,
    keys: Keys = None,
    as_json: Json = False,
) -> None:
    """Review submissions, and publish those that pass. Needs the online keys."""
    bench = workbench(kernels, plugins)
    reviews = list(reviewing.accept(folder, submissions or (), bench, tests, keys or ()))
    raise typer.Exit(show_reviews(reviews, "published", as_json))


@app.command()
def site(
    folder: Folder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: DIR/catalogue.")
    ] = None,
    url: Annotated[str, typer.Option(help="The registry's address, for install commands.")] = "",
) -> None:
    """Build a searchable catalogue of static pages."""
    output = output or folder / DEFAULT_FOLDER
    say(f"Wrote {output / 'index.html'}; packs: {build_site(folder, output, url)}")


@app.command()
def serve(
    folder: Folder,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
) -> None:
    """Serve the folder over HTTP until interrupted."""
    Repository(folder)
    with make_server(folder, host, port) as server, suppress(KeyboardInterrupt):
        print(f"Serving at {url_of(server)}", flush=True)
        if (folder / DEFAULT_FOLDER).is_dir():
            print(f"Catalogue at {url_of(server)}/{DEFAULT_FOLDER}/", flush=True)
        server.serve_forever()
