"""Each bad registry, archive or publisher gets a message of its own, and changes nothing."""

import gzip
import hashlib
import io
import json
import shutil
import tarfile
from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rimm_registry import archive, change, transport
from rimm_registry.admission import Edit, admit
from rimm_registry.contents import read_contents
from rimm_registry.models import archive_path
from rimm_registry.publish import add_release
from rimm_registry.submission import begin
from waiting import outlast


@pytest.fixture
def world(world):
    """A project that already has something to lose."""
    world.publish("base")
    world.add("base")
    return world


def refused(world, *arguments, status=2, **options):
    with world.nothing_changes():
        return world.run(*arguments, status=status, **options).output


@pytest.mark.parametrize("file", ["*.rimmpack", "*.releases.json"])
def test_an_altered_file(world, file):
    world.publish("extra")
    (path,) = world.registry.glob(f"targets/packs/extra/{file}")
    good = path.read_bytes()
    path.write_bytes(good[:-1] + b"?")
    assert "has been altered: it does not match" in refused(world, "add", "extra")
    assert "has been altered" in world.admin("verify", status=1).stdout
    path.write_bytes(good)
    world.run("add", "extra")


@pytest.mark.parametrize("fresh_cache", [False, True])
def test_a_rolled_back_index(world, fresh_cache):
    timestamp = world.registry / "metadata/timestamp.json"
    old = timestamp.read_bytes()
    world.publish("base", "1.1.0")
    world.run("update")
    timestamp.write_bytes(old)
    if fresh_cache:
        world.new_machine()
    assert "rolled back to an older index" in refused(world, "update")


def test_an_expired_index(world, monkeypatch):
    with monkeypatch.context() as patch:
        last_year = change.now() - timedelta(days=365)
        patch.setattr(change, "now", lambda: last_year)
        world.publish("extra")
    assert "has expired" in refused(world, "add", "extra")
    assert "timestamp expired" in world.admin("verify", status=1).stdout
    world.admin("refresh")
    world.run("add", "extra")


def test_a_revoked_key(world):
    world.enrol("acme")
    world.contribute("acme", "acme-old")
    world.run("add", "acme-old")
    world.publish("acme-new", "1.0.0", "--submit", who="acme")
    world.admin("revoke", "acme")

    assert "key of acme that has been revoked" in refused(world, "install", "--locked")
    assert "signed by a revoked key" in refused(
        world, "registry", "accept", world.registry, status=1
    )
    again = ["publish", world.pack("acme-more"), "--registry", world.registry, "--submit"]
    assert "your key has been revoked" in refused(world, *again, who="acme")
    assert "acme-old" not in world.run("search").stdout


def test_another_publishers_name(world):
    world.enrol("acme")
    world.enrol("zenith")
    publish = ["publish", world.pack("acme-tools"), "--registry", world.registry]
    message = "acme-tools belongs to the publisher acme, and your key is not theirs"
    assert message in refused(world, *publish, "--submit", who="zenith")
    assert message in refused(world, *publish)


def test_a_named_key_is_not_passed_over_for_the_owners(world):
    world.enrol("acme")
    publish = ["publish", world.pack("base", "2.0.0"), "--registry", world.registry]
    key = world.keys("acme") / "publisher.key"
    assert "belongs to the publisher maintainer" in refused(world, *publish, "--key", key)


def signed(world, who, publisher, edit):
    """A submission that did not pass through the checks of `rimm publish`."""
    repository = world.repository()
    submission = begin(repository, publisher, resume=False)
    edit(submission, repository)
    submission.sign(repository, repository.keyring([world.keys(who)]))
    return submission


def force_in(world, submission, name):
    """What a registry without review would serve."""
    repository = world.repository()
    history = submission.history(repository, name)
    edit = Edit(None, history, {release.version: None for release in history.releases})
    admit(repository, repository.keyring(), submission, [edit], {})


def test_another_publishers_name_in_a_submission_and_in_the_registry(world):
    world.enrol("acme")
    world.enrol("zenith")
    theirs = read_contents(world.pack("acme-tools"))
    submission = signed(world, "zenith", "zenith", lambda s, _: add_release(s, None, theirs))
    submission.save()
    output = refused(world, "registry", "accept", world.registry, status=1)
    assert "belongs to the publisher acme, not to zenith" in output
    force_in(world, submission, "acme-tools")
    assert "there is no pack acme-tools" in refused(world, "add", "acme-tools")


@pytest.mark.parametrize("version", ["1.0.0", "1.0"])
def test_a_second_upload_of_a_version(world, version):
    folder = world.pack("base", version, about='description = "Better"')
    output = refused(world, "publish", folder, "--registry", world.registry)
    assert "already published, and a published version never changes" in output


def test_a_version_replaced_behind_the_tools_back(world):
    other = read_contents(world.pack("base", about='description = "Better"'))
    submission = signed(world, "operator", "maintainer", lambda s, _: add_release(s, None, other))
    submission.save()
    assert "already published" in refused(world, "registry", "accept", world.registry, status=1)
    force_in(world, submission, "base")
    assert "differs from the one in rimm.lock" in refused(world, "install", "--locked")
    assert "differs from the one in rimm.lock" in refused(world, "update")


def test_a_wrong_root(world):
    world.run("registry", "init", world.folder / "other")
    add = ["add", "base", "--registry", world.registry, "--root"]
    assert "not the root that rimm.lock holds" in refused(world, *add, "../other/root.json")
    shutil.rmtree(world.project)
    world.project.mkdir()
    assert "This is the wrong root" in refused(world, *add, "../other/root.json")
    not_a_root = world.registry / "metadata/timestamp.json"
    assert "is not a valid registry root" in refused(world, *add, not_a_root)
    assert "Give --root FILE" in refused(world, *add[:-1])


def member(name, kind=tarfile.REGTYPE, size=0):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.linkname = kind, size, "pack.toml" * (kind != tarfile.REGTYPE)
    return info


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([member("../../outside.rimm")], "has a path that leaves its folder"),
        ([member("/outside.rimm")], "has a path that leaves its folder"),
        ([member("a\\..\\b.rimm")], "has a path that leaves its folder"),
        ([member("more.rimm", tarfile.SYMTYPE)], "holds a link: more.rimm"),
        ([member("more.rimm", tarfile.LNKTYPE)], "holds a link: more.rimm"),
        ([member("pipe", tarfile.FIFOTYPE)], "not a plain file"),
        ([member("checks.rimm")], "twice"),
        ([member("checks.rimm/inner")], "twice"),
        ([member(".git/config")], "never part of a pack"),
        ([member("zeros", size=80 << 20)], "more than the limit of 64 MiB"),
        ([member(f"{n}.txt") for n in range(2001)], "more than the limit of 2,000 files"),
        ([member("unlisted.rimm")], "do not match their signed digest"),
    ],
)
def test_a_hostile_archive_that_its_publisher_signed(world, members, message):
    contents = read_contents(world.pack("hostile"))
    plain = io.BytesIO(gzip.decompress(archive.build(contents.files)))
    with tarfile.open(fileobj=plain, mode="a") as tar:
        for info in members:
            tar.addfile(info, io.BytesIO(bytes(info.size)))
    data = gzip.compress(plain.getvalue(), 1)

    def swap(submission, repository):
        facts = {"sha256": hashlib.sha256(data).hexdigest(), "length": len(data)}
        release = add_release(submission, None, contents).model_copy(update=facts)
        history = submission.history(repository, "hostile")
        submission.add(archive_path("hostile", "1.0.0"), data)
        submission.set_history(history.model_copy(update={"releases": (release,)}))

    submission = signed(world, "operator", "maintainer", swap)
    submission.save()
    assert message in refused(world, "registry", "accept", world.registry, status=1)
    force_in(world, submission, "hostile")
    assert message in refused(world, "add", "hostile")


def test_a_manifest_that_hides_a_dependency(world):
    contents = read_contents(world.pack("sly", needs={"base": ">=1"}))

    def hide(submission, repository):
        release = add_release(submission, None, contents).model_copy(update={"dependencies": {}})
        history = submission.history(repository, "sly")
        submission.set_history(history.model_copy(update={"releases": (release,)}))

    force_in(world, signed(world, "operator", "maintainer", hide), "sly")
    assert "disagrees with the registry's list" in refused(world, "add", "sly")


def endless(world, file, head, chunk, pause):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = world.registry / self.path.lstrip("/").partition("?")[0]
            if not self.path.endswith(file):
                found = (
                    b"200 OK\r\n\r\n" + path.read_bytes() if path.exists() else b"404 No\r\n\r\n"
                )
                self.wfile.write(b"HTTP/1.0 " + found)
                return
            with suppress(OSError):
                self.wfile.write(head.replace(b"SELF", self.path.encode()))
                while server.fileno() >= 0:
                    self.wfile.write(chunk)
                    outlast(pause)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    return server


OK = b"HTTP/1.0 200 OK\r\n\r\n"


@pytest.mark.parametrize(
    ("file", "head", "chunk", "pause", "message"),
    [
        ("timestamp.json", OK, b" " * 4096, 0, "the response is endless"),
        ("root.json", OK, b" " * 4096, 0, "the response is endless"),
        (".rimmpack", OK, b" " * 4096, 0, "the response is endless"),
        ("timestamp.json", OK, b" ", 0.05, "too slow"),
        ("timestamp.json", b"HTTP/1.0 200 OK\r\nX-Slow: ", b"x", 0.05, "too slow"),
    ],
    ids=["timestamp", "root", "archive", "dripping body", "dripping header"],
)
def test_an_endless_response(world, monkeypatch, file, head, chunk, pause, message):
    world.publish("extra")
    if pause:
        monkeypatch.setattr(transport, "GRACE_S", 0.5)
    with world.serving(endless(world, file, head, chunk, pause)) as url, world.nothing_changes():
        assert message in world.add("extra", at=url, status=2).stderr


def test_the_endless_body_of_a_redirect_is_not_read(world):
    world.publish("extra")
    head = b"HTTP/1.0 302 Found\r\nLocation: SELF?again\r\n\r\n"
    with world.serving(endless(world, ".rimmpack", head, b" ", 0.01)) as url:
        assert "Added extra" in world.add("extra", at=url).stdout


def test_metadata_edited_in_the_checkout_is_not_signed_again(world):
    path = world.registry / "metadata/1.targets.json"
    document = json.loads(path.read_text())
    document["signed"]["delegations"]["roles"].reverse()
    path.write_text(json.dumps(document))
    assert "1.targets.json is damaged" in refused(world, "registry", "refresh", world.registry)
