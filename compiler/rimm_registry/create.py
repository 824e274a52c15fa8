"""A new registry: its keys, its first metadata, and the files that a community needs."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from tuf.api.metadata import DelegatedRole, Delegations, Root, Targets

from rimm_compiler.paths import keys_dir, locked_folder, put
from rimm_compiler.templates import package_templates
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.change import first_metadata
from rimm_registry.keyring import Keyring, public_key, publisher_key_path, refuse_inside
from rimm_registry.keys import ensure_key
from rimm_registry.models import INDEX_PATH, check_name, history_path
from rimm_registry.repository import Repository, keys_folder
from rimm_registry.roots import INDEX_ROLE, SETTINGS, Anchor, Settings, role_of

_COMMUNITY_FILES = {
    "CONTRIBUTING.md": "CONTRIBUTING.md.j2",
    ".gitattributes": "gitattributes.j2",
    ".github/workflows/review.yml": "review.yml.j2",
    ".github/workflows/refresh.yml": "refresh.yml.j2",
}


def _name_from(folder: Path) -> str:
    words = re.findall(r"[a-z][a-z0-9]*", folder.resolve().name.lower()[:64])
    return "-".join(words) or "registry"


def _delegations(keyring: Keyring, publisher: str) -> Targets:
    roles = [
        DelegatedRole(INDEX_ROLE, [], 1, True, [INDEX_PATH]),
        DelegatedRole(role_of(publisher), [], 1, True, [history_path("*")]),
    ]
    targets = Targets(delegations=Delegations({}, {role.name: role for role in roles}))
    targets.add_key(keyring.generate(INDEX_ROLE), INDEX_ROLE)
    (own,) = keyring.signers(keyring.named)
    targets.add_key(own.public_key, role_of(publisher))
    return targets


def _write_community_files(folder: Path, anchor: Anchor) -> None:
    templates = package_templates(
        "rimm_registry",
        "templates/community",
        variable_start_string="<<",  # Workflows have their own use for double braces.
        variable_end_string=">>",
    )
    for path, template in _COMMUNITY_FILES.items():
        if not (folder / path).exists():
            text = templates.get_template(template).render(anchor=anchor, rimm=version("rimmkit"))
            put(folder / path, text.encode())


def create(
    folder: Path,
    name: str = "",
    publisher: str = "maintainer",
    root_keys: int = 1,
    root_holders: Sequence[Path] = (),
    threshold: int = 1,
    timestamp_days: int = 30,
) -> Repository:
    """A registry in which the user's publisher key owns every name not delegated to another.

    `root_keys` root keys are made; `root_holders` are the public keys of others who hold one.
    """
    name = check_name(name or _name_from(folder), "registry")
    check_name(publisher, "publisher")
    settings = Settings(name=name, timestamp_days=timestamp_days)
    holders = [public_key(path) for path in root_holders]
    if threshold > root_keys:
        raise RimmError(
            f"a threshold of {threshold} cannot be met by {root_keys} root keys made here",
            "Raise --root-keys, or raise the threshold later with `rimm registry rotate`.",
        )
    refuse_inside(folder, keys_dir())
    ensure_key(publisher_key_path())
    folder.mkdir(parents=True, exist_ok=True)
    with locked_folder(folder), tempfile.TemporaryDirectory(dir=keys_dir()) as draft:
        if (folder / "root.json").exists() or (folder / "targets").exists():
            raise RimmError(
                f"{folder} is a registry already", "Choose another folder.", ErrorKind.EXISTS
            )
        keyring = Keyring(folder, Path(draft, "keys"), [publisher_key_path()])
        root = Root(unrecognized_fields={SETTINGS: settings.model_dump()})
        for role in ["root"] * root_keys + ["targets", "snapshot", "timestamp"]:
            root.add_key(keyring.generate(role), role)
        for key in holders:
            root.add_key(key, "root")
        root.roles["root"].threshold = threshold
        files = first_metadata(root, _delegations(keyring, publisher), keyring)
        anchor = Anchor.parse(files["metadata/1.root.json"], "the new root")
        keys_folder(anchor).parent.mkdir(mode=0o700, exist_ok=True)
        shutil.move(keyring.folder, keys_folder(anchor))
        _write_community_files(folder, anchor)
        # root.json comes last: until it exists, this is no registry and can be made again.
        for path, content in [*files.items(), ("root.json", files["metadata/1.root.json"])]:
            put(folder / path, content)
    return Repository(folder)
