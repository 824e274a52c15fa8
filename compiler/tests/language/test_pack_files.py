"""A Check that lies in a pack's folder is compiled, or is named in an error or a note."""

import os

import pytest

from harness import rimm
from rimm_compiler import api
from rimm_compiler.api import RimmError
from rimm_compiler.lsp.workspace import Workspace
from rimm_compiler.pack import load_pack, shipped_pack
from rimm_compiler.pack.reformat import files_to_format
from rimm_compiler.plugins import load_catalog
from rimm_registry.contents import read_contents

MANIFEST = '[pack]\nname = "p"\nversion = "1"\n'


def write(path, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"check {path.stem} {{ measure msr(1) }}" if text is None else text)
    return path


@pytest.fixture
def pack(tmp_path):
    write(tmp_path / "p/pack.toml", MANIFEST)
    write(tmp_path / "shared/second.rimm")
    return write(tmp_path / "p/first.rimm").parent


def names(path):
    result = api.check(path)
    assert result.ok
    return sorted(check.name for check in result.checks)


def in_an_editor(path):
    file = path / "first.rimm" if path.is_dir() else path
    workspace = Workspace(lambda _: shipped_pack, load_catalog(), None, {file: file.read_text()})
    return workspace.view(file).diagnostics()


READERS = [load_pack, files_to_format, in_an_editor]


def test_links_to_folders_and_files_are_followed(pack):
    (pack / "more").symlink_to("../shared")
    (pack / "third.RIMM").symlink_to(write(pack.parent / "third.txt"))
    assert names(pack) == ["first", "second", "third"]
    assert pack / "more/second.rimm" in files_to_format(pack)
    write(pack / "more/second.rimm", "check second { measure nothing() }")
    assert len(in_an_editor(pack)) == 1
    with pytest.raises(RimmError, match="is a link"):
        read_contents(pack)


def test_a_folder_that_is_reached_twice_counts_once_by_its_own_name(pack):
    write(pack / "v2/deep/third.rimm")
    (pack / "current").symlink_to("v2/deep")
    (pack / "more").symlink_to("../shared")
    (pack / "again").symlink_to("../shared")
    assert names(pack) == ["first", "second", "third"]
    assert "v2/deep/third.rimm" in load_pack(pack).trees


@pytest.mark.parametrize("read", [*READERS, read_contents])
@pytest.mark.parametrize(
    ("name", "target"),
    [("b.rimm", "gone.rimm"), ("more", "../gone"), ("b.rimm", "b.rimm"), ("up", ".."), ("o", ".")],
)
def test_a_link_that_leads_nowhere_is_an_error(pack, read, name, target):
    (pack / name).symlink_to(target)
    with pytest.raises(RimmError, match=f"p/{name}"):
        read(pack)


@pytest.mark.parametrize("read", [*READERS, read_contents])
def test_a_pipe_is_no_source(pack, read):
    os.mkfifo(pack / "b.rimm")
    with pytest.raises(RimmError, match=r"b\.rimm"):
        read(pack)


@pytest.mark.parametrize("name", ["locked", "locked/b.rimm"])
def test_what_cannot_be_read_is_an_error(pack, name):
    write(pack / "locked/b.rimm")
    (pack / name).chmod(0)
    # Without these capabilities, root is held to permissions as others are.
    user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
    try:
        for verb in ("check", "fmt", "pack"):
            assert name in rimm(verb, pack, status=2, under=user, cwd=pack.parent).stderr
    finally:
        (pack / name).chmod(0o700)


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# later\n", "import linux-core\n"])
def test_a_pack_or_file_with_nothing_in_it_is_an_error(pack, text):
    write(pack / "first.rimm", text)
    lone = write(pack.parent / "lone.rimm", text)
    for read, path in [(read_contents, pack), *((r, p) for r in READERS for p in (pack, lone))]:
        with pytest.raises(RimmError, match="defines nothing"):
            read(path)
    write(pack / "second.rimm")
    with pytest.raises(RimmError, match="defines nothing"):
        load_pack(pack / "first.rimm")


def test_a_pack_that_only_exports_is_valid(pack):
    write(pack / "first.rimm", "export let n = 1")
    assert names(pack) == []
    assert read_contents(pack).name == "p"


def test_what_is_left_out_by_rule_is_named(pack):
    write(pack / "inner/pack.toml", MANIFEST)
    write(pack / "inner/other.rimm")
    write(pack / ".draft.rimm")
    write(pack / "cut.rimm", "")
    (pack / ".#first.rimm").symlink_to("editor@host")
    notes = rimm("check", "p", cwd=pack.parent).stderr.splitlines()
    assert [note.split()[1] for note in notes] == ["p/.draft.rimm", "p/inner", "p/cut.rimm"]


def test_a_link_to_another_pack_is_an_error(pack):
    write(pack.parent / "shared/pack.toml", MANIFEST)
    (pack / "more").symlink_to("../shared")
    with pytest.raises(RimmError, match="leads to another pack"):
        load_pack(pack)


@pytest.mark.parametrize("beside", ["old~/notes", "data/root.json"])
def test_an_archive_lacks_no_check_of_its_folder(pack, beside):
    write(write(pack / beside, "").with_name("second.rimm"))
    assert names(pack) == ["first", "second"]
    with pytest.raises(RimmError, match="never shared"):
        read_contents(pack)
