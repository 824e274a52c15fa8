"""`rimm registry`."""

import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import rimmkit
from rimm_cli import options
from rimm_cli.help import Verb
from rimm_cli.options import Json, Plugins, argument, flag, option
from rimm_cli.output import TERMINAL, counted, print_columns, print_json, say
from rimm_cli.sharing import Keys, Root, Submit
from rimm_cli.views.project import show_submitted
from rimm_cli.views.review import show_reviews

app = Verb("""Run a registry, which is a signed folder that any static web host can serve.

Example: rimm registry init community""")

Folder = Annotated[Path, argument("DIR", "The registry's folder.")]
Name = Annotated[str, argument("NAME", "The pack's name.")]
Publisher = Annotated[str, argument("PUBLISHER", "The publisher's name.")]
Threshold = Annotated[
    int | None, option("--threshold", "N", "How many of the keys must sign.", min=1)
]
Submissions = Annotated[
    list[Path] | None,
    argument("SUBMISSION", "A submission's folder. With none, all in DIR/submissions are meant."),
]
Tests = Annotated[
    bool, flag("--tests/--no-tests", "Run each pack's tests on the kernels that it lists.")
]
Kernels = Annotated[
    list[Path] | None,
    option("--kernel", "IMAGE", "Test on this kernel instead of those that a pack lists."),
]


@app.command()
def init(
    folder: Folder,
    name: Annotated[
        str, option("--name", "NAME", "The registry's name. The default is the folder's.")
    ] = "",
    publisher: Annotated[
        str, option("--publisher", "NAME", "Your name as a publisher.")
    ] = "maintainer",
    root_keys: Annotated[
        int, option("--root-keys", "N", "How many root keys to make.", min=1, max=32)
    ] = 1,
    root_holders: Annotated[
        list[Path] | None,
        option("--root-holder", "PUB", "The public key of someone else who holds a root key."),
    ] = None,
    threshold: Annotated[
        int, option("--threshold", "N", "How many root keys must sign.", min=1)
    ] = 1,
    expiry_days: Annotated[
        int,
        option("--expiry-days", "N", "How long it stays valid without a refresh.", min=1, max=365),
    ] = 30,
) -> None:
    """Make a registry, its keys, a contributor's guide and CI workflows.

    Example: rimm registry init community --publisher acme
    """
    made = rimmkit.registry.init(
        folder,
        name=name,
        publisher=publisher,
        root_keys=root_keys,
        root_holders=root_holders,
        threshold=threshold,
        expiry_days=expiry_days,
    )
    say(f"Made the registry {made.name} in {folder}")
    say(f"Give consumers {folder / 'root.json'}. Its fingerprint is {made.id}.")
    say(f"Its keys are in {made.keys}. Move offline/ to a safe place.")
    say(f"It expires {expiry_days} days after the last publish or `rimm registry refresh`.")


@app.command()
def keygen(
    path: Annotated[
        Path | None, argument("FILE", "The private key. The default is your publisher.key.")
    ] = None,
) -> None:
    """Make a signing key, unless it exists, and name its public half.

    Example: rimm registry keygen
    """
    pair = rimmkit.registry.keygen(path)
    say(f"{'Made' if pair.is_new else 'Kept'} the private key {pair.private}")
    say(f"Send the operator {pair.public} (key {pair.id[:12]})")


@app.command()
def roles(folder: Folder, as_json: Json = False) -> None:
    """List each role with its keys, threshold and expiry, and each publisher's names.

    Example: rimm registry roles community
    """
    registry = rimmkit.registry.describe(folder)
    if as_json:
        print_json(registry.to_json())
        return
    say(f"{registry.name}, root fingerprint {registry.id}")
    print_columns(
        (
            state.role,
            f"{state.threshold} of {', '.join(key[:12] for key in state.keyids) or 'no keys'}",
            (f"until {state.expires:%Y-%m-%d}" if state.expires else "")
            if state.signed
            else "NOT SIGNED",
            " ".join(registry.names.get(state.role, ())),
        )
        for state in registry.roles
    )


@app.command()
def delegate(
    folder: Folder,
    publisher: Publisher,
    names: Annotated[
        list[str] | None,
        option("--names", "NAME", "A pack name that they own, or a prefix such as 'acme-*'."),
    ] = None,
    public_keys: Annotated[
        list[Path] | None, option("--public-key", "PUB", "The .pub file that they sent you.")
    ] = None,
    threshold: Threshold = None,
    keys: Keys = None,
) -> None:
    """Add a publisher, or give one more names or keys. This needs the offline targets key.

    Example: rimm registry delegate community acme --names 'acme-*' --public-key acme.pub
    """
    owned = rimmkit.registry.delegate(
        folder,
        publisher,
        names=names or (),
        public_keys=public_keys,
        threshold=threshold,
        keys=keys,
        listener=TERMINAL,
    )
    say(f"{publisher} may publish: {' '.join(owned)}")


@app.command()
def revoke(
    folder: Folder,
    publisher: Publisher,
    keyids: Annotated[
        list[str] | None,
        option("--keyid", "ID", "Revoke only the key whose id starts with this."),
    ] = None,
    keys: Keys = None,
) -> None:
    """Revoke a publisher's keys for good. Their names stay reserved.

    Example: rimm registry revoke community acme
    """
    rimmkit.registry.revoke(folder, publisher, keyids=keyids or (), keys=keys, listener=TERMINAL)
    say(f"Revoked {', '.join(keyids or ['every key'])} of {publisher}")
    if releases := rimmkit.registry.releases(folder, publisher):
        say(
            "If a key was stolen, run `rimm registry withdraw` on each of these that is not theirs:"
        )
        say(*releases)


@app.command()
def withdraw(
    folder: Folder,
    name: Name,
    version: Annotated[str, argument("VERSION", "The release to withdraw.")],
    reason: Annotated[str, option("--reason", "TEXT", "What its users are told.")],
    keys: Keys = None,
) -> None:
    """Have every consumer refuse one release, for good. This needs the offline targets key.

    Example: rimm registry withdraw community acme-core 1.2.0 --reason 'signed by a thief'
    """
    rimmkit.registry.withdraw(folder, name, version, reason=reason, keys=keys)
    say(f"Withdrew {name} {version}")


@app.command()
def transfer(
    folder: Folder,
    name: Name,
    publisher: Annotated[str, argument("PUBLISHER", "Its new publisher.")],
    keys: Keys = None,
) -> None:
    """Hand one pack to another publisher. This needs the offline targets key.

    You vouch for the releases that it has, so first withdraw any that are not genuine.

    Example: rimm registry transfer community acme-core zenith
    """
    history = rimmkit.registry.transfer(folder, name, publisher, keys=keys)
    say(f"{name} now belongs to {publisher}, with these releases:")
    print_columns((one.version, one.published, one.flaw) for one in history.releases)


@app.command()
def endorse(
    folder: Folder, publisher: Publisher, submit: Submit = False, keys: Keys = None
) -> None:
    """As a publisher, sign all your packs again: after a change of keys, or before they expire.

    Example: rimm registry endorse community acme --submit
    """
    releases = rimmkit.registry.endorse(folder, publisher, submit=submit, keys=keys)
    say(f"Signed as {publisher}:", *releases)
    show_submitted(folder, submit)


@app.command()
def rotate(
    folder: Folder,
    role: Annotated[
        str,
        argument(
            "ROLE",
            "One of root, targets, snapshot, timestamp and index, or `online` for the last three.",
        ),
    ],
    add: Annotated[list[Path] | None, option("--add", "PUB", "Add this public key.")] = None,
    remove: Annotated[
        list[str] | None, option("--remove", "ID", "Remove the key whose id starts with this.")
    ] = None,
    threshold: Threshold = None,
    stage: Annotated[
        bool, flag("--stage", "Leave the new root for its holders to cosign.")
    ] = False,
    keys: Keys = None,
) -> None:
    """Replace all of a role's keys by new ones, or make just the edits that you name.

    Example: rimm registry rotate community timestamp
    """
    new_keys = rimmkit.registry.rotate(
        folder,
        role,
        add=add,
        remove=remove or (),
        threshold=threshold,
        stage=stage,
        keys=keys,
        listener=TERMINAL,
    )
    if stage:
        say(f"Staged. Each root holder now runs `rimm registry cosign {folder}`.")
    else:
        say(f"Rotated {role}. Consumers follow by themselves.")
    if new_keys:
        say(f"The new keys are in {new_keys}.")


@app.command()
def cosign(
    folder: Folder,
    publisher: Annotated[
        str, option("--publisher", "NAME", "Sign this publisher's submission, and not the root.")
    ] = "",
    yes: Annotated[bool, flag("--yes", "Do not ask first.")] = False,
    keys: Keys = None,
) -> None:
    """Show what the staged root or a submission changes, and add your signature to it.

    Example: rimm registry cosign community --key root.key
    """

    def agree(changes: list[str]) -> bool:
        say(*changes)
        return yes or typer.confirm("Sign this?", abort=True)

    if publisher:
        held, needed = rimmkit.registry.cosign_submission(folder, publisher, agree, keys=keys)
        say(f"It has {held} of the {needed} signatures that it needs.")
    elif rimmkit.registry.cosign_root(folder, agree, keys=keys):
        say("The new root is published.")
    else:
        say("It waits for more root keys, or the online keys.")


@app.command()
def refresh(folder: Folder, keys: Keys = None) -> None:
    """Sign a new timestamp, and renew whatever is near its expiry. Run this on a schedule.

    Example: rimm registry refresh community
    """
    expires = rimmkit.registry.refresh(folder, keys=keys, listener=TERMINAL)
    say(f"Valid until {expires:%Y-%m-%d %H:%M} UTC")


@app.command()
def verify(
    folder: Folder,
    root: Annotated[
        Path | None,
        option("--root", "FILE", "The root.json that it should have. Needed unless you made it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every signature, expiry and archive, and that no private key lies in the folder.

    Example: rimm registry verify community --root root.json
    """
    found = rimmkit.registry.verify(folder, root=root)
    if as_json:
        print_json(asdict(found))
    else:
        say(*(found.problems or [f"Valid: {found.names} names, {found.releases} releases"]))
    raise typer.Exit(1 if found.problems else 0)


@app.command()
def review(
    folder: Folder,
    submissions: Submissions = None,
    diff: Annotated[bool, flag("--diff", "Show the changed lines too.")] = False,
    tests: Tests = True,
    allow_run: options.AllowRun = False,
    kernels: Kernels = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Check submissions, and say what they change. This needs no key.

    The checks cover their signatures, their names, their lints and their tests.

    Example: rimm registry review community --diff
    """
    reviews = rimmkit.registry.review(
        folder,
        submissions,
        tests=tests,
        allow_run=allow_run,
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        listener=TERMINAL,
    )
    raise typer.Exit(show_reviews(reviews, "passes", as_json, diff))


@app.command()
def accept(
    folder: Folder,
    submissions: Submissions = None,
    tests: Tests = True,
    allow_run: options.AllowRun = False,
    kernels: Kernels = None,
    symbols: options.SymbolsEach = None,
    modules: options.ModulesEach = None,
    types: options.TypesEach = None,
    plugins: Plugins = None,
    keys: Keys = None,
    as_json: Json = False,
) -> None:
    """Review submissions, and publish those that pass. This needs the online keys.

    Example: rimm registry accept community
    """
    reviews = rimmkit.registry.accept(
        folder,
        submissions,
        tests=tests,
        allow_run=allow_run,
        kernels=options.kernels(kernels, symbols, modules, types),
        plugins=plugins,
        keys=keys,
        listener=TERMINAL,
    )
    raise typer.Exit(show_reviews(reviews, "published", as_json))


@app.command()
def site(
    folder: Folder,
    output: Annotated[
        Path | None,
        option("--output -o", "FOLDER", "Where to write it.", show_default="DIR/catalogue"),
    ] = None,
    url: Annotated[
        str, option("--url", "URL", "The registry's address, for the pages' install commands.")
    ] = "",
) -> None:
    """Build a searchable catalogue of static pages.

    Example: rimm registry site community --url https://packs.example
    """
    catalogue = rimmkit.registry.site(folder, output, url=url)
    say(f"Wrote {catalogue.index}; packs: {catalogue.packs}")


@app.command()
def mirror(
    source: Annotated[
        str, argument("SOURCE", "The registry's URL or folder, or its name in rimm.lock.")
    ],
    folder: Annotated[Path, argument("DIR", "The folder of the copy.")],
    root: Root = None,
) -> None:
    """Copy a registry for a site that cannot reach it, or bring that copy up to date.

    Example: rimm registry mirror https://packs.example copy --root root.json
    """
    copy = rimmkit.registry.mirror(source, folder, root=root)
    say(
        f"{folder} has {counted(copy.packs, 'pack')}, valid until {copy.expires:%Y-%m-%d %H:%M} UTC"
    )
    setting = shlex.quote(f"{copy.name}={folder.absolute()}")
    say(f"To use it in place of the registry, set RIMM_MIRRORS={setting}")


@app.command()
def serve(
    folder: Folder,
    host: Annotated[str, option("--host", "ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, option("--port", "N", "The port to listen on, or 0 for any.", min=0, max=65535)
    ] = 8000,
) -> None:
    """Serve the folder over HTTP until interrupted.

    Example: rimm registry serve community
    """
    server = rimmkit.registry.serve(folder, host=host, port=port)
    with server.http, suppress(KeyboardInterrupt):
        print(f"Serving at {server.url}", flush=True)
        if server.catalogue_url:
            print(f"Catalogue at {server.catalogue_url}", flush=True)
        server.http.serve_forever()
