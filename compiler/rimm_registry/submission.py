"""What a publisher signs: their role's next metadata, and the new files that it names.

Making one needs the publisher's key and a copy of the registry, and none of the registry's keys.
Publishing directly makes the same thing and accepts it at once.
"""

import hashlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, TargetFile, Targets

from rimm_compiler.paths import put
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.archive import MAX_ARCHIVE_BYTES
from rimm_registry.change import add_signatures, successor
from rimm_registry.delegation import known_role
from rimm_registry.keyring import Keyring
from rimm_registry.models import History, Release, archive_path, check_name, history_path
from rimm_registry.repository import Repository, is_signed, read_stored, stored_path
from rimm_registry.roots import REVOKED_KEYS, parse_metadata, role_of

SUBMISSIONS = "submissions"
ADDRESSEE = "x-rimm-for"
RESUBMIT = "Delete the submission's folder, update your copy of the registry, and submit again."


def addressee(repository: Repository, publisher: str) -> str:
    """Signed with the rest, so that a submission cannot be replayed to another registry."""
    return f"{publisher}@{repository.anchor.id}"


@dataclass
class Submission:
    publisher: str
    metadata: Metadata[Targets]
    folder: Path
    """Where it lies, or would lie, as part of a pull request."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Files not yet saved, by their stored path."""

    @classmethod
    def load(cls, folder: Path) -> "Submission":
        path = folder / "role.json"
        if folder.is_symlink() or any(p.is_symlink() for p in folder.rglob("*")):
            raise RimmError(f"the submission {folder} holds a link", RESUBMIT)
        if not path.is_file() or path.stat().st_size > MAX_ARCHIVE_BYTES:
            raise RimmError(
                f"{folder} is no submission: role.json is missing or huge",
                RESUBMIT,
                ErrorKind.DAMAGED,
            )
        try:
            metadata = parse_metadata(Targets, path.read_bytes())
        except RepositoryError as error:
            raise RimmError(f"{path} is damaged: {error}", RESUBMIT, ErrorKind.DAMAGED) from None
        return cls(check_name(folder.resolve().name, "publisher"), metadata, folder)

    def save(self) -> None:
        for path, content in self.files.items():
            put(self.folder / path, content)
        put(self.folder / "role.json", self.metadata.to_bytes())
        for folder in self.folder.glob("packs/*"):
            info = self.metadata.signed.targets.get(history_path(folder.name))
            named = (
                info.hashes["sha256"].encode() + self.history_bytes(folder.name) if info else b""
            )
            for file in folder.iterdir():  # Drop what an earlier draft of the submission named.
                if file.name.partition(".")[0].encode() not in named:
                    file.unlink()

    def discard(self) -> None:
        shutil.rmtree(self.folder)

    def read(self, path: str, sha256: str, length: int) -> bytes:
        if (content := self.files.get(stored_path(path, sha256))) is not None:
            return content
        if length > MAX_ARCHIVE_BYTES or not sha256.isalnum():
            raise RimmError(
                f"the submission gives {path} an impossible size or digest",
                RESUBMIT,
                ErrorKind.DAMAGED,
            )
        return read_stored(self.folder, path, sha256, length, RESUBMIT)

    def history_bytes(self, name: str) -> bytes:
        info = self.metadata.signed.targets[history_path(name)]
        return self.read(history_path(name), info.hashes.get("sha256", ""), info.length)

    def archive(self, name: str, release: Release) -> bytes:
        return self.read(archive_path(name, release.version), release.sha256, release.length)

    def add(self, path: str, content: bytes) -> TargetFile:
        digest = hashlib.sha256(content).hexdigest()
        self.files[stored_path(path, digest)] = content
        return TargetFile(len(content), {"sha256": digest}, path)

    def set_history(self, history: History) -> None:
        path = history_path(history.name)
        self.metadata.signed.targets[path] = self.add(path, history.to_bytes())
        self.metadata.signatures.clear()

    def history(self, repository: Repository, name: str) -> History | None:
        """The releases of `name` as they will be once this is accepted."""
        path, current = history_path(name), repository.role(role_of(self.publisher))
        before = current.signed.targets.get(path) if current else None
        if self.metadata.signed.targets.get(path, before) == before:
            return repository.history(name)
        history = History.parse(self.history_bytes(name), f"the submitted releases of {name}")
        return history.marked(repository.rulings.withdrawn)

    def sign(self, repository: Repository, keyring: Keyring) -> None:
        add_signatures(self.metadata, role_of(self.publisher), keyring, repository.targets.signed)


def pending(folder: Path) -> list[Path]:
    """The submissions that wait in the registry `folder`."""
    return sorted(p for p in (folder / SUBMISSIONS).glob("*") if p.is_dir() or p.is_symlink())


def require_key(repository: Repository, keyring: Keyring, publisher: str, what: str) -> None:
    targets = repository.targets.signed
    keyids = targets.get_delegated_role(known_role(repository, publisher)).keyids
    mine = [k for k in keyids if keyring.signers([k]) and (k in keyring.named or not keyring.named)]
    others = {
        other: patterns
        for other, patterns in repository.publishers().items()
        if keyring.named & set(targets.get_delegated_role(role_of(other)).keyids)
    }
    revoked = targets.unrecognized_fields.get(REVOKED_KEYS, [])
    # A key given by name is the one that the user means to publish with, if it is a publisher's.
    if mine or (keyring.signers(keyids) and not others and not keyring.named & set(revoked)):
        return
    if keyring.signers(revoked):
        raise RimmError(
            "your key has been revoked by this registry",
            "Make a new one with `rimm registry keygen FILE`, and ask the operator to delegate it.",
            ErrorKind.DENIED,
        )
    raise RimmError(
        f"{what} belongs to the publisher {publisher}, and your key is not theirs",
        "Give their key with --key, choose a name of your own, or ask the operator to delegate "
        "one to you. `rimm registry roles` lists who owns what.",
        ErrorKind.DENIED,
    )


def begin(
    repository: Repository, publisher: str, resume: bool, endorse: bool = False
) -> Submission:
    """A submission that changes nothing yet, or with `resume` the one that is waiting.

    A publisher signs all their packs each time, so what is already there must carry their own
    signature, unless they `endorse` it after a change of keys.
    """
    role, targets = role_of(publisher), repository.targets.signed
    current = repository.role(role)
    folder = repository.folder / SUBMISSIONS / publisher
    if resume and (folder / "role.json").exists():
        waiting = Submission.load(folder)
        signatures = targets.get_verification_result(
            role, waiting.metadata.signed_bytes, waiting.metadata.signatures
        )
        expected = current.signed.version + 1 if current else 1
        if not signatures.signed or waiting.metadata.signed.version != expected:
            raise RimmError(
                f"{folder} is out of date, or is not signed by {publisher}",
                RESUBMIT,
                ErrorKind.UNTRUSTED,
            )
        return waiting
    if current and not endorse and not is_signed(targets, role, current):
        raise RimmError(
            f"the packs of {publisher} are not signed by their present keys",
            "First have the operator run `rimm registry withdraw` on each release that is not "
            f"yours. A yank is not enough. Then run `rimm registry endorse DIR {publisher}`.",
            ErrorKind.UNTRUSTED,
        )
    metadata = successor(current.signed if current else Targets(), role)
    metadata.signed.version = current.signed.version + 1 if current else 1
    metadata.signed.targets = dict(metadata.signed.targets)
    metadata.signed.unrecognized_fields = {ADDRESSEE: addressee(repository, publisher)}
    return Submission(publisher, metadata, folder)
