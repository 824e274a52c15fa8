"""A pack as its readers are shown it, and the search over that."""

import pytest

from rimm_compiler import api
from rimm_compiler.pack import Pack, shipped_pack, shipped_pack_names
from rimm_registry.change import Change
from rimm_registry.models import Index
from rimm_registry.overview import overview

LOOPS = """
# The switches to watch.
# None by default.
param extra = []
param pace = 5s  # Not about the next one.
param strict = true

for name, width in [["first", 4], ["second", 8]] {
  let what = "The ${name} switch"
  check "${name}_switch" {
    title "${what} stays"
    tags ["attack.t1014"]
    every pace
    measure value(@"${name}_flag", width: width)
  }
}
for name in if has(@new_table) then ["new"] else ["old"] {
  check "${name}_table" { measure memory(@"${name}_table", length: 8) }
}
for name in extra {
  check "extra_${name}" { measure value(@"${name}", width: 4) }
}
test "only a test" {
  tamper memory(@bystander, xor: 1)
  expect first_switch unchanged
}
"""


def test_loops_are_unrolled_and_what_a_kernel_decides_is_marked():
    found = overview(Pack.from_text(LOOPS), shipped_pack)
    assert [(check.name, check.is_certain) for check in found.checks] == [
        ("first_switch", True),
        ("second_switch", True),
        ("new_table", False),
        ("old_table", False),
        ("extra_…", False),
    ]
    second = found.checks[1]
    assert (second.about["title"], second.about["every_ms"]) == ("The second switch stays", 5000)
    assert second.clauses == {"measure": "value(@second_flag, width: 8)"}
    assert found.symbols == {"first_flag", "second_flag", "new_table", "old_table"}
    assert [(one.name, one.default, one.comment) for one in found.parameters] == [
        ("extra", "[]", "The switches to watch. None by default."),
        ("pace", "5s", ""),
        ("strict", "true", ""),
    ]


@pytest.mark.parametrize("name", [name for name in shipped_pack_names() if "linux" in name])
def test_every_check_that_a_kernel_gets_is_listed(name, kernel):
    compiled = api.check(name, api.load_target(kernel)).checks
    wanted = {(check.name, check.title) for check in compiled if not check.imported}
    listed = overview(shipped_pack(name), shipped_pack).checks
    titled = {(check.name, check.about["title"]): check.is_certain for check in listed}
    assert {check for check, is_certain in titled.items() if is_certain} <= wanted <= set(titled)


@pytest.mark.parametrize(
    "source",
    [
        'import absent\nfor n in names { check "c_${n}" { title "${n}" measure nothing(n) } }',
        'for n in 7 { check "c_${n}" { measure register(idtr) } }',
    ],
)
def test_a_loop_that_cannot_be_worked_out_still_shows_its_check(source):
    assert [x.name for x in overview(Pack.from_text(source), shipped_pack).checks] == ["c_…"]


def search(world, *words):
    trust = ["--registry", world.registry, "--root", world.registry / "root.json"]
    return [pack["name"] for pack in world.run("search", *words, *trust, "--json").json["packs"]]


def test_search_and_info_see_through_loops_and_imports(world):
    world.publish("names", source='export let all = ["alpha", "beta"]\n')
    looped = """import names as names
        for n in names.all { check "${n}_gate" { tags ["attack.T1014"] measure value(@"${n}_op") } }
    """
    world.publish("gates", source=looped, needs={"names": ">=1"})
    for word in ("t1014", "BETA_gate", "alpha_op", "@beta_op"):
        assert search(world, word) == ["gates"]
    trust = ["--registry", world.registry, "--root", world.registry / "root.json"]
    checks = world.run("info", "gates", *trust, "--json").json["checks"]
    assert list(checks) == ["alpha_gate", "beta_gate"]

    world.publish("gates", "2.0.0")
    assert search(world, "t1014") == []
    world.run("yank", "gates", "2.0.0", "--registry", world.registry, "--reason", "a mistake")
    assert search(world, "t1014") == ["gates"]
    world.publish("gates", "3.0.0")
    world.admin("withdraw", "gates", "3.0.0", "--reason", "a stolen key")
    assert search(world, "t1014") == ["gates"]
    world.admin("verify")


def test_an_index_without_terms_gains_them_at_the_next_release_of_any_pack(world):
    world.publish("old")
    repository = world.repository()
    change = Change(repository, repository.keyring())
    entry = repository.index().entries["old"].model_copy(update={"terms": None})
    change.index = Index(entries={"old": entry})
    change.commit()
    world.admin("verify")
    assert search(world, "idtr") == []
    world.publish("new")
    assert search(world, "idtr") == ["new", "old"]


def test_a_fingerprint_stands_for_the_root_and_only_for_that_root(world):
    world.publish("base")
    fingerprint, other = world.repository().anchor.id, "0" * 32
    (world.project / other).write_bytes((world.registry / "root.json").read_bytes())
    with world.serving() as url:
        with world.nothing_changes():
            assert f"and not {other}" in world.add("base", at=url, root=other, status=2).stderr
            assert "fingerprint" in world.add("base", at=url, root="root.json", status=2).stderr
            refusal = world.add("base", at=f"{url}/x", root=fingerprint, status=2)
            assert "cannot get" in refusal.stderr
        world.add("base", at=url, root=fingerprint.upper())
    world.add("base", "--offline", at=url, root=fingerprint)
    assert world.installed() == {"base": "1.0.0"}
