import hashlib
import os
import struct

import pytest

from harness import ROOT
from rimm_compiler.allowlist.collect import imported_entries, tree_entries
from rimm_compiler.allowlist.model import Entry
from rimm_compiler.allowlist.signed import read_allowlist, write_allowlist
from rimm_dsl.errors import RimmError
from rimm_registry.keys import ensure_key
from rimmkit.allowlist import signing_key

FORMATS = ROOT / "tests/formats/allowlist"
DIGEST = hashlib.sha256(b"").digest()
HEX = DIGEST.hex()


def sha256(content):
    return hashlib.sha256(content).digest()


def program():
    """An ELF file of two and a half pages, whose code runs from within page 1 to its end."""
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 2, 62, 1, 0, 64, 0, 0, 64, 56, 2, 64, 0, 0)
    header += struct.pack("<IIQQQQQQ", 1, 4, 0, 0, 0, 4096, 4096, 4096)
    header += struct.pack("<IIQQQQQQ", 1, 5, 4200, 4200, 0, 6040, 6040, 4096)
    return header.ljust(4096, b"\0") + b"\1" * 4096 + b"\2" * 2048


@pytest.fixture
def signed(tmp_path, monkeypatch):
    monkeypatch.setenv("RIMM_KEYS", str(tmp_path / "keys"))
    entries = [Entry("/bin/a\n\udcff", DIGEST, ((3, DIGEST),)), Entry("/etc/b", sha256(b"b"))]
    write_allowlist(tmp_path / "list", entries, signing_key())
    return tmp_path / "list", entries


def test_a_tree_gives_its_plain_files_and_their_code_pages(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").write_bytes(program())
    (tmp_path / "notes").write_bytes(b"text")
    (tmp_path / "link").symlink_to("notes")
    (tmp_path / "loop").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    pages = ((1, sha256(b"\1" * 4096)), (2, sha256(b"\2" * 2048 + bytes(2048))))
    assert sorted(tree_entries(tmp_path)) == [
        Entry("/bin/tool", sha256(program()), pages),
        Entry("/notes", sha256(b"text")),
    ]
    assert [len(entry.pages) for entry in sorted(tree_entries(tmp_path, all_pages=True))] == [3, 1]


def test_a_cut_elf_file_is_still_listed(tmp_path):
    (tmp_path / "cut").write_bytes(program()[:70])
    assert [entry.sha256 for entry in tree_entries(tmp_path)] == [sha256(program()[:70])]


@pytest.mark.parametrize(
    "content",
    [
        f"{HEX}  /a b\n".encode(),
        f"{HEX.upper()} */a b\r\n\r\n".encode("utf-8-sig"),
        f"# made on Monday\n{HEX}  /a b".encode("utf-16"),
        f"SHA256 (/a b) = {HEX}\n".encode(),
        f"{HEX}  /a b\0".encode(),
    ],
)
def test_sha256sum_output_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "sums").write_bytes(content)
    assert list(imported_entries(tmp_path / "sums")) == [Entry("/a b", DIGEST)]


def test_another_digest_is_refused_at_its_line(tmp_path):
    (tmp_path / "sums").write_text(f"\\{HEX}  a\\nb\n{HEX[:40]}  sha1\n")
    entries = imported_entries(tmp_path / "sums")
    assert next(entries).path == "a\nb"
    with pytest.raises(RimmError, match="sums:2: "):
        next(entries)


def test_a_list_reads_back_even_with_windows_line_ends(signed):
    path, entries = signed
    assert read_allowlist(path) == entries
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_allowlist(path) == entries


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: [lines[0], *lines[2:]], "was altered"),
        (lambda lines: [*lines[:2], *lines[1:]], "was altered"),
        (lambda lines: [line.replace(HEX, "0" * 64) for line in lines], "was altered"),
        (lambda lines: [*lines[:-1], "signature zz"], "was altered"),
        (lambda lines: lines[:-1], "does not end in a signature"),
        (lambda lines: [*lines, lines[1]], "does not end in a signature"),
        (lambda lines: ["rimm-allowlist 2", *lines[1:]], "does not know"),
        (lambda lines: [], "not an allow-list"),
    ],
)
def test_an_altered_list_is_refused(signed, change, words):
    path, _ = signed
    path.write_text("\n".join(change(path.read_text().splitlines())))
    with pytest.raises(RimmError, match=words):
        read_allowlist(path)


def test_another_signer_is_refused(signed, tmp_path):
    ensure_key(tmp_path / "other.key")
    with pytest.raises(RimmError, match="not signed by") as refusal:
        read_allowlist(signed[0], tmp_path / "other.pub")
    assert refusal.value.kind == "untrusted"


def test_a_trusted_public_key_is_never_replaced(signed, tmp_path):
    (tmp_path / "keys/allowlist.key").unlink()
    with pytest.raises(RimmError, match="without its private key"):
        signing_key()
    assert read_allowlist(signed[0]) == signed[1]


def test_a_list_of_format_1_opens():
    entries = read_allowlist(FORMATS / "1.allowlist", FORMATS / "1.pub")
    assert entries == [Entry("/bin/tool", DIGEST, ((1, DIGEST),))]
