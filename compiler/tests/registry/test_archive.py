import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rimm_dsl.errors import RimmError
from rimm_registry import archive


def test_a_windows_checkout_gives_the_same_archive(world):
    folder = world.pack("steady")
    (folder / "docs").mkdir()
    (folder / "docs" / "logo.png").write_bytes(b"\x89PNG\r\n\0\r\n")
    first = world.run("pack", folder, "--json").json

    for name in ("pack.toml", "checks.rimm"):
        path = folder / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.chmod(0o755)
        os.utime(path, (1, 1))
    (folder / ".git").mkdir()
    for clutter in (".git/HEAD", "rimm.lock", "steady.bundle", "steady-0.9.rimmpack"):
        (folder / clutter).write_text("clutter")
    assert world.run("pack", folder, "--json").json == first

    files = archive.unpack((world.project / "steady-1.0.0.rimmpack").read_bytes())
    assert list(files) == ["checks.rimm", "docs/logo.png", "pack.toml"]
    assert files["docs/logo.png"] == b"\x89PNG\r\n\0\r\n"


def test_a_pack_or_registry_inside_a_pack_is_left_out(world):
    folder = world.pack("outer")
    world.pack("inner").rename(folder / "inner")
    world.run("registry", "init", folder / "local")
    assert world.run("pack", folder, "--json").json["files"] == ["checks.rimm", "pack.toml"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w, f: (f / "more.rimm").symlink_to(f / "checks.rimm"), "is a link"),
        (lambda w, f: (f / "Checks.rimm").write_text(""), "twice, letter case aside"),
        (lambda w, f: w.run("registry", "keygen", f / "mine.key"), "holds a private key"),
        (lambda w, f: os.truncate(f / "checks.rimm", 65 << 20), "limit of 64 MiB"),
        (lambda w, f: [(f / f"{n}.txt").touch() for n in range(2000)], "limit of 2,000 files"),
        (lambda w, f: (f / "pack.toml").write_text("[pack]"), "`pack.name` is missing"),
        (lambda w, f: (f / "checks.rimm").unlink(), "has no .rimm file"),
    ],
)
def test_a_folder_that_cannot_be_shared_is_refused(world, spoil, message):
    folder = world.pack("spoilt")
    spoil(world, folder)
    assert message in world.run("pack", folder, status=2).stderr
    assert not any(world.project.iterdir())


names = st.from_regex(r"([a-zé]{1,60}/)?[a-zé]{1,40}\.txt", fullmatch=True)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.dictionaries(names, st.binary(max_size=40) | st.text("\ufeff\r\na").map(str.encode)))
def test_an_archive_and_its_unpacked_folder_have_one_digest(tmp_path_factory, files):
    unpacked = archive.unpack(archive.build(files))
    folder = tmp_path_factory.mktemp("pack")
    archive.write_folder(folder, unpacked)
    assert set(unpacked) == set(files)
    assert archive.read_folder(folder) == unpacked


def test_no_damage_to_an_archive_passes_or_ends_in_a_traceback():
    files = {"pack.toml": b"[pack]\n"}
    data = archive.build(files)
    for at in range(10, len(data)):  # The first bytes are gzip's header, which carries no content.
        with pytest.raises(RimmError):
            archive.unpack(data[:at])
        with pytest.raises(RimmError):
            archive.unpack(data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :])
