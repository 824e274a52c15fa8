"""The judges that a manifest sets up, and the files that they may read."""

import os

import pytest

from harness import ROOT
from rimm_compiler import api
from rimm_compiler.api import RimmError
from rimm_compiler.plugins import load_plugin

GOLDEN = ROOT / "examples/plugins/golden"
MANIFEST = '[pack]\nname = "mine"\nversion = "1.0.0"\n'


def parameter(name, kind, more=""):
    return f'[parameters.{name}]\ntype = "{kind}"\ndoc = "It."\n{more}\n'


@pytest.mark.parametrize(
    ("judge", "more", "words"),
    [
        ('"allow"\nlabels = "count"', "", "judge.labels: must name a parameter of type `list`"),
        ('"allow"\nvalues = "absent"', "", "judge.values: must name a parameter"),
        ('"allow"\nkey = "f"', parameter("f", "path"), "judge.key: needs `allowlist`"),
        ('"baseline"\nfile = "f"', parameter("f", "path"), "does not apply to the judge"),
        ('"reference"\nfile = "f"', parameter("f", "path"), r"needs a \[span\]"),
        ('"same"\nagainst = "v"', parameter("v", "view"), "needs a result of kind `value`"),
        ('"same"\nagainst = "v"', parameter("v", "view", "optional = true"), "not optional"),
        ('"allow"\nlabels = "l"', parameter("l", "list", 'default = "a"'), "does not apply"),
    ],
)
def test_a_judge_that_could_not_work_is_refused_at_load(write_plugin, judge, more, words):
    with pytest.raises(RimmError, match=words):
        load_plugin(write_plugin(edit=('"baseline"', judge), more=more))


def test_a_judge_with_nothing_to_compare_with_still_serves_expect(write_plugin, target):
    plugin = write_plugin(edit=('"baseline"', '"allow"\nexpect = true'))
    for text, ok in [("expect 1", True), ("", False)]:
        pack = api.Pack.from_text(f"check c {{ measure probe(1) {text} }}")
        assert api.check(pack, target, plugins=[plugin]).ok == ok


def test_allowed_values_are_numbers_or_hex(write_plugin, target):
    plugin = write_plugin(edit=('"baseline"', '"allow"\nvalues = "v"'), more=parameter("v", "list"))

    def checked(values):
        pack = api.Pack.from_text(f"check c {{ measure probe(1, {values}) }}")
        return api.check(pack, target, plugins=[plugin])

    result = checked(f'[258, "Ab", "{"CD" * 32}"]')
    judge = result.checks[0].judge
    assert judge.values == ("0201000000000000", "ab")
    assert result.bundle.sections[judge.section].content == b"\xcd" * 32
    assert "a string of hex digits" in checked('["xyz"]').diagnostics[0].message


@pytest.fixture
def pack(tmp_path):
    """A pack with the reference `inner/own.bin`. `secret.bin` lies beside the pack."""
    (inner := tmp_path / "mine/inner").mkdir(parents=True)
    (inner / "own.bin").write_bytes(b"own\r\n\0")
    (tmp_path / "secret.bin").write_bytes(b"secret")
    (inner.parent / "pack.toml").write_text(MANIFEST)
    return inner.parent


def compared(pack, target, default, at="@table", **settings):
    text = f'param name = "{default}"\ncheck c {{ measure golden({at}, file: name) }}'
    (pack / "inner/checks.rimm").write_text(text)
    return api.check(pack, target, plugins=[GOLDEN], settings=settings)


def reference_in(result):
    assert result.ok, result.diagnostics
    return result.bundle.sections[result.checks[0].judge.section].content


def test_a_pack_names_its_own_files_from_the_file_with_the_call(pack, target):
    result = compared(pack, target, "own.bin")
    assert (reference_in(result), result.checks[0].steps[0].span.length) == (b"own\r\n\0", 6)
    (pack / "inner/own.bin").write_bytes(b"edited")
    edited = compared(pack, target, "../inner/own.bin")
    assert reference_in(edited) == b"edited"
    assert edited.checks[0].fingerprint != result.checks[0].fingerprint


def test_a_pack_in_memory_brings_its_files(target, tmp_path):
    check = 'check c { measure golden(@table, file: "own.bin") }'
    files = {"pack.toml": MANIFEST, "checks.rimm": check, "own.bin": b"own"}
    pack = api.Pack.from_files(tmp_path / "nowhere", files)
    assert reference_in(api.check(pack, target, plugins=[GOLDEN])) == b"own"


def test_only_the_operator_can_name_a_file_outside_the_pack(pack, target, monkeypatch):
    secret = pack.with_name("secret.bin")
    (pack / "inner/link.bin").symlink_to(secret)
    for name in (secret, "../../secret.bin", "link.bin"):
        result = compared(pack, target, name)
        assert "is outside" in result.diagnostics[0].message
        assert result.runnable is None
    monkeypatch.chdir(secret.parent)
    for name in (str(secret), "secret.bin"):
        assert reference_in(compared(pack, target, "own.bin", name=name)) == b"secret"


def test_a_default_names_a_file_of_the_plugin(target, tmp_path):
    manifest = (GOLDEN / "plugin.toml").read_text().partition("[compile]")[0]
    (tmp_path / "plugin.toml").write_text(manifest.replace('"path"', '"path"\ndefault = "a.bin"'))
    (tmp_path / "a.bin").write_bytes(b"shipped")
    pack = api.Pack.from_text("check c { measure golden(@table) }")
    assert reference_in(api.check(pack, target, plugins=[tmp_path])) == b"shipped"


@pytest.mark.parametrize(
    ("name", "at", "words"),
    [
        ("absent.bin", "@table", "there is no file"),
        ("", "@table", "names no file"),
        ("empty.bin", "@table", "is empty"),
        ("pipe", "@table", "there is no file"),
        ("huge.bin", "@table", "limit of 64 MiB"),
        ("own.bin", "@table .. @table + 7", "has 7 bytes, and the reference has 6"),
        ("own.bin", "@table .. deref(@table)", "a range of its own size"),
    ],
)
def test_a_reference_that_does_not_fit_is_a_diagnostic(pack, target, name, at, words):
    (pack / "inner/empty.bin").touch()
    os.mkfifo(pack / "inner/pipe")
    with (pack / "inner/huge.bin").open("wb") as huge:
        huge.truncate((64 << 20) + 1)
    assert words in compared(pack, target, name, at).diagnostics[0].message
