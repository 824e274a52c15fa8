"""Files mean the same however an editor or a shell saved them, or the refusal names the cause."""

import shutil

import pytest

from harness import ROOT, rimm
from rimm_compiler import api
from rimm_compiler.allowlist.collect import imported_entries
from rimm_compiler.pack.files import load_pack
from rimm_compiler.plugins import load_plugin
from rimm_compiler.target import symbol_file
from rimm_dsl.errors import RimmError
from rimm_registry.lock import read_lock
from rimm_registry.own_pack import OwnPack

PLUGIN = (ROOT / "examples/plugins/detour/plugin.toml").read_text()
LOCK = (ROOT / "tests/formats/registry/project/rimm.lock").read_text()
MANIFEST = '# Ours.\n[pack]\nname = "mine"\nversion = "1.0.0"\ndescription = "Café"\n'
CHECK = 'check idtr {\n  title "Café"\n  measure register(idtr)\n}\n'
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}

WAYS = {
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}
FILES = {
    "checks.rimm": (CHECK, lambda path: api.check(load_pack(path)).checks),
    "pack.toml": (MANIFEST, lambda path: load_pack(path).manifest),
    "plugin.toml": (PLUGIN, lambda path: load_plugin(path).manifest),
    "rimm.lock": (LOCK, lambda path: read_lock(path.parent)),
    "sums": (f"{'a' * 64}  café\n{'b' * 64} *b\n", lambda path: list(imported_entries(path))),
    "kallsyms": (
        "ffffffff81000000 T _text\nffffffffc0001000 t x\t[dummy]\nffffffff82000000 D jiffies\n",
        lambda path: symbol_file.parse(path.read_bytes(), ""),
    ),
}


@pytest.fixture
def pack(tmp_path):
    (tmp_path / "pack.toml").write_text(MANIFEST, "utf-8")
    (tmp_path / "checks.rimm").write_text(CHECK, "utf-8")
    return tmp_path


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FILES)
def test_a_file_means_the_same(pack, name, way):
    (text, read), path = FILES[name], pack / name
    path.write_text(text, "utf-8")
    expected = read(path)
    path.write_bytes(WAYS[way](text))
    assert expected and read(path) == expected


@pytest.mark.parametrize("way", WAYS)
def test_a_dependency_is_added_to_a_manifest_saved_in_any_way(pack, way):
    (pack / "pack.toml").write_bytes(WAYS[way](MANIFEST))
    OwnPack.find(pack).edit({"base": ">=1"})
    assert OwnPack.find(pack).dependencies == {"base": ">=1"}
    if way not in ("old Mac", "no last line end"):
        assert (pack / "pack.toml").read_bytes().startswith(WAYS[way](MANIFEST))


@pytest.mark.parametrize(
    ("typed", "named"), [('=\u00a0"', "NO-BREAK SPACE"), ("= \u201c", "LEFT DOUBLE QUOTATION MARK")]
)
def test_a_character_that_only_looks_right_is_named(pack, typed, named):
    for name in ("pack.toml", "plugin.toml", "rimm.lock"):
        (pack / name).write_text(FILES[name][0].replace('= "', typed), "utf-8")
    assert named in load_pack(pack).diagnostics[0].message
    for read in (load_plugin, read_lock):
        with pytest.raises(RimmError, match=named):
            read(pack)


def test_a_format_in_quotes_is_not_taken_for_a_newer_one(pack):
    (pack / "rimm.lock").write_text(LOCK.replace("format = 1", 'format = "1"'))
    with pytest.raises(RimmError, match="format: Input should be 1"):
        read_lock(pack)


def test_an_ending_in_capitals_loses_no_checks(pack):
    (pack / "MORE.RIMM").write_text("check gdtr { measure register(gdtr) }")
    assert {check.name for check in api.check(load_pack(pack)).checks} == {"idtr", "gdtr"}


def test_an_empty_list_of_digests_is_refused(pack):
    (pack / "sums").write_text("\n")
    with pytest.raises(RimmError, match="holds no digests"):
        list(imported_entries(pack / "sums"))


def test_an_ascii_locale_changes_no_file_and_stops_no_command(pack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ascii")
    shutil.copytree(pack, folder / "mine")
    (folder / "sums").write_text(FILES["sums"][0], "utf-8")

    def run(*arguments, locale=ASCII_LOCALE):
        places = {"RIMM_KEYS": folder / "keys", "RIMM_CACHE": folder / "cache"}
        return rimm(*arguments, cwd=folder, env=places | locale)

    run("registry", "init", "community")
    run("publish", "mine", "--registry", "community")
    run("registry", "site", "community")
    assert "Caf\\xe9" in run("search", "--registry", "community").stdout
    run("allowlist", "build", "--sha256sum", "sums", "-o", "list")
    assert (
        run("allowlist", "show", "list", "--json", locale={}).json["entries"][1]["path"] == "café"
    )
