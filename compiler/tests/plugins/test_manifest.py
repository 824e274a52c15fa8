import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness import FORMATS
from rimm_compiler.plugins import load_catalog, load_plugin
from rimm_dsl.errors import RimmError
from rimm_firmware.plugins.generate import catalog_files, plugin_files


def test_a_manifest_of_format_1_opens_and_keeps_its_abi():
    manifest = load_plugin(FORMATS / "plugin").manifest
    assert manifest.identity == "example/detour"
    assert manifest.bundle_entry().abi == "36d1151e55f6fd67"


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("format = 1", "format = 2", 1, "format: must be 1"),
        ('"acme"', '"Acme Inc"', 4, "lower-case letters"),
        ('"acme"', '"a__b"', 4, "single underscores"),
        ('"acme"', '"rimm"', 4, "kept for the built-in"),
        ('"probe"', '"probe\\n"', 5, "lower-case letters"),
        ('"1.0.0"', '"1.0"', 6, "major.minor.patch"),
        ('"A probe."', '"A probe.', 7, "Illegal character"),
        ('summary = "A probe."', "", 3, "plugin.summary: is missing"),
        ('"A probe."', '"""\n[cost]\nfixed_ns = 1"""\ncolour = 1', 10, "not a known key"),
        ("parameters.count", "parameters.int", 9, "a word of C"),
        ("parameters.count", 'parameters."x; int y"', 9, "lower-case letters"),
        ('"u32"', '"u33"', 10, "`u33` is not one of"),
        ('"u32"', '"u8"\ndefault = 256', 11, "from 0 to 255"),
        ('"u32"', '"u8"\nmax = 256', 11, "does not fit"),
        ('"u32"', '"u8"\nchoices = ["a"]', 11, "does not apply"),
        ('"u32"', '"enum"\nchoices = ["a", "a"]', 11, "only once"),
        ('"u32"', '"string"\nmax = 99999999999', 11, "below 1024"),
        ('"u32"', '"ranges"\nrelative = true', 11, "needs a [span]"),
        ("[cost]", '[span]\nrange = "count"\n[cost]', 14, "of type `range`"),
        ("100", '"fast"', 14, "must be a valid integer"),
        ('"baseline"', '"verdict"', 17, "[findings]"),
    ],
)
def test_a_bad_manifest_is_refused_at_its_line(write_plugin, old, new, line, words):
    folder = write_plugin(edit=(old, new))
    with pytest.raises(RimmError) as error:
        load_plugin(folder)
    assert error.value.cause.startswith(f"{folder}/plugin.toml:{line}: ")
    assert words in error.value.cause


def test_several_faults_are_reported_at_once(write_plugin):
    with pytest.raises(RimmError) as error:
        load_plugin(write_plugin(edit=('"1.0.0"', "1"), more="colour = 1\n"))
    assert [line.split(":")[1] for line in error.value.cause.splitlines()] == ["6", "18"]


def test_files_saved_on_windows_give_the_same_c(write_plugin):
    folder = write_plugin()
    clean = plugin_files(load_plugin(folder))
    for path in folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert plugin_files(load_plugin(folder)) == clean


def test_manifest_text_never_reaches_c(write_plugin):
    text = json.dumps('*/ "; MARKER(); /* {{ 7 * 7 }}\n#include "MARKER"')
    more = f'[findings]\nodd = {text}\n[results.x]\nkind = "value"\ndoc = {text}\n'
    more += f'[parameters.s]\ntype = "string"\ndoc = {text}\ndefault = {text}\n'
    folder = write_plugin(
        "// {{ name }} {{ findings }} {{ choices }}", edit=('"A probe."', text), more=more
    )
    files = catalog_files(load_catalog([folder])).values()
    assert any("FINDING_ODD" in text for text in files)
    assert not any("MARKER" in text for text in files)


def test_the_abi_follows_the_layout_and_not_the_docs(write_plugin):
    def abi(*edit):
        return load_plugin(write_plugin(edit=edit)).manifest.abi

    assert abi("", "") == abi("How many.", "The number.") == abi("100", "200")
    assert len({abi("", ""), abi("u32", "u64"), abi("count", "total"), abi("acme", "other")}) == 4


def test_two_authors_may_use_one_name(write_plugin):
    catalog = load_catalog([write_plugin(), write_plugin(edit=("acme", "zeta"), folder="other")])
    assert catalog["zeta.probe"].identity == "zeta/probe"
    with pytest.raises(RimmError, match=r"`acme\.probe` or `zeta\.probe`"):
        catalog.find("probe")


def test_a_plugin_does_not_take_over_a_built_in_name(write_plugin):
    catalog = load_catalog([write_plugin(edit=('"probe"', '"memory"'))])
    assert catalog["memory"].identity == "rimm/memory"
    assert catalog["acme.memory"].identity == "acme/memory"


def test_one_identity_in_two_folders_is_refused(write_plugin):
    first, second = write_plugin(), write_plugin(folder="copy")
    assert load_catalog([first, first]) == load_catalog([first])
    with pytest.raises(RimmError, match="are both `acme/probe`"):
        load_catalog([first, second])


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 200), st.integers(0, 12), st.binary(max_size=6))
def test_no_damage_ends_in_a_traceback(write_plugin, at, cut, new):
    path = write_plugin() / "plugin.toml"
    content = path.read_bytes()
    path.write_bytes(content[:at] + new + content[at + cut :])
    with contextlib.suppress(RimmError):
        assert load_plugin(path.parent).manifest.format == 1
