from pathlib import Path

import pytest

from rimm_compiler import api
from rimm_compiler.api import Pack, RimmError


def pack(name, text, version="1.0.0", more="", **files):
    manifest = f'[pack]\nname = "{name}"\nversion = "{version}"\n{more}'
    others = {f"{key}.rimm": value for key, value in files.items()}
    return Pack.from_files(Path(name), {"pack.toml": manifest, "main.rimm": text, **others})


BASE = """export let index = 7
param mask = 1
check used { measure msr(index, mask: mask) }
check unused { measure msr(2) }"""
NEEDS_BASE = '[dependencies]\nbase = ">=1,<2"'


def with_base(version="1.0.0"):
    return {"base": pack("base", BASE, version)}.get


def messages(result):
    return [diagnostic.message for diagnostic in result.diagnostics]


def test_an_import_lends_names_and_runs_nothing(target):
    text = "import base as b\ncheck c { measure msr(b.index) }\ntrigger t { detect c or b.used }"
    plan = api.compile(pack("user", text, more=NEEDS_BASE), target, resolve=with_base()).plan
    found = [(x["pack"], x["name"], x.get("imported", False)) for x in plan["checks"]]
    assert found == [("user", "c", False), ("base", "used", True)]
    assert plan["checks"][0]["steps"][0]["parameters"].startswith("07")


def test_packs_compiled_together_share_their_checks(target):
    user = pack("user", "import base\ntrigger t { detect unused }", more=NEEDS_BASE)
    plan = api.compile([user, pack("base", BASE)], target).plan
    assert [(x["name"], "imported" in x) for x in plan["checks"]] == [
        ("used", False),
        ("unused", False),
    ]
    assert plan["triggers"][0]["detect"] == {"check": 1}


def test_the_files_of_a_pack_share_their_names():
    result = api.check(pack("p", "check c { measure msr(n) }", other="let n = 1"))
    assert (result.diagnostics, len(result.checks)) == ([], 1)


def test_one_file_of_a_pack_runs_alone_and_keeps_the_others_names(tmp_path):
    (tmp_path / "pack.toml").write_text('[pack]\nname = "p"\nversion = "1"')
    (tmp_path / "a.rimm").write_text("check a { measure msr(n) }")
    (tmp_path / "b.rimm").write_text("let n = 1 check b { measure msr(n) }")
    result = api.check(tmp_path / "a.rimm")
    assert (result.diagnostics, [check.name for check in result.checks]) == ([], ["a"])


def test_a_lone_file_imports_its_neighbours_and_nothing_outside(tmp_path):
    (tmp_path / "in").mkdir()
    for path in ("in/common.rimm", "outside.rimm"):
        (tmp_path / path).write_text("let n = 1 check lent { measure msr(n) }")

    def importing(name):
        text = f'import "{name}" as x\ncheck c {{ measure msr(x.n) }}'
        return api.check(Pack.from_text(text, tmp_path / "in/main.rimm"))

    assert [check.name for check in importing("common.rimm").checks] == ["c"]
    assert importing("common.rimm").ok
    for name in ("../outside.rimm", tmp_path / "outside.rimm"):
        assert messages(importing(name)) == [f"`{name}` is not a .rimm file inside this folder"]


def test_dependencies_are_declared_and_of_the_right_version():
    undeclared = api.check(pack("user", "import base"), resolve=with_base())
    assert messages(undeclared) == ["`base` is not a dependency of `user`"]
    newer = api.check(pack("user", "import base", more=NEEDS_BASE), resolve=with_base("2.0.0"))
    assert messages(newer) == ["`user` needs `base` >=1,<2, and this is 2.0.0"]


def test_a_circle_of_imports_is_named():
    packs = [pack(a, f"import {b}", more=f'[dependencies]\n{b} = "*"') for a, b in ("xy", "yx")]
    assert messages(api.check(packs)) == ["these import each other: x -> y -> x"]


def test_a_failed_import_causes_no_further_errors():
    text = "import absent as a\ncheck c { measure msr(a.n) }\ntrigger t { detect a.c }"
    assert messages(api.check(Pack.from_text(text))) == ["no pack is called `absent`"]


def test_two_packs_of_one_name_are_refused():
    with pytest.raises(RimmError, match="are both the pack `x`"):
        api.check([Pack.from_text("", "a/x.rimm"), Pack.from_text("", "b/x.rimm")])


@pytest.mark.parametrize(
    ("default", "given", "allowed"),
    [
        ("1", "0x10", [{"value": 16}]),
        ("4KiB", 8, [{"value": 8}]),
        ("false", True, [{"value": 1}]),
        ('"a"', "/x y", [{"bytes": b"/x y".hex()}]),
        ('["a"]', "8139too, b", [{"bytes": b"8139too".hex()}, {"bytes": "62"}]),
        ("[]", '["a", 2]', [{"bytes": "61"}, {"value": 2}]),
        ("[]", "8021q", [{"bytes": b"8021q".hex()}]),
        ("[1]", "2,3", [{"value": 2}, {"value": 3}]),
        ("[]", ["${x}"], [{"bytes": b"${x}".hex()}]),
    ],
)
def test_a_site_sets_parameters(plan, default, given, allowed):
    text = f"let x = p\nparam p = {default}\ncheck c {{ measure msr(1) expect x }}"
    assert plan(text, settings={"p": given})["checks"][0]["judge"]["any_of"] == allowed


def test_a_setting_for_one_pack_outranks_the_general_one(target):
    packs = [pack(name, "param p = 1 check c { measure msr(1) expect p }") for name in "ab"]
    plan = api.compile(packs, target, settings={"a.p": "3", "p": "2"}).plan
    assert [check["judge"]["any_of"][0]["value"] for check in plan["checks"]] == [3, 2]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"limt": "1"}, "did you mean `limit`"),
        ({"limit": "30s"}, "is an integer, and `30s` is a duration"),
        ({"limit": "1 check c {}"}, "it is not one value"),
    ],
)
def test_bad_settings_are_refused(compiled, settings, complaint):
    with pytest.raises(RimmError, match=complaint):
        compiled("param limit = 1", None, settings=settings)


def test_the_same_pack_gives_the_same_bytes_however_it_was_saved(tmp_path, target):
    bundles = set()
    for folder, mark, ending in (("a", "", "\n"), ("b", "\ufeff", "\r\n\r\n")):
        (tmp_path / folder).mkdir()
        for source in api.find_pack("linux-settings").path.iterdir():
            text = source.read_text().replace("\n", ending[:2]) + ending
            (tmp_path / folder / source.name).write_bytes((mark + text).encode())
        bundles.add(api.compile(tmp_path / folder, target).to_bytes())
    assert len(bundles) == 1
