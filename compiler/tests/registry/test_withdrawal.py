"""Withdrawn releases, revoked publishers and packs that change hands, as consumers meet them."""

import shutil
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import FORMATS
from rimm_compiler.bundle import Bundle
from rimm_registry.delegation import all_but

USES = "import acme-core as core\ncheck cr4 { measure register(cr4) }\n"


@pytest.fixture
def world(world):
    world.enrol("acme")
    world.contribute("acme", "acme-core")
    world.publish("other")
    world.add("acme-core", "other")
    return world


def withdraw(world, name="acme-core", version="1.0.0", **options):
    return world.admin("withdraw", name, version, "--reason", "it is blind", **options)


BANS = {
    "withdrawn": withdraw,
    "revoked": lambda world: world.admin("revoke", "acme"),
}


def statuses(world, verb="audit", **options):
    return {x["name"]: x["status"] for x in world.run(verb, "--json", **options).json["packs"]}


@pytest.mark.parametrize("ban", BANS)
def test_once_heard_of_a_refusal_holds_everywhere(world, ban):
    stale = shutil.copytree(world.registry, world.folder / "stale")
    second = shutil.copytree(world.project, world.folder / "second")
    assert statuses(world) == {"acme-core": "ok", "other": "ok"}
    BANS[ban](world)
    world.run("check", "acme-core")
    assert f"been {ban}" in world.run("install", "--locked", status=2).stderr

    def assert_refused():
        for folder in (world.project, second):
            for command in (
                ["install", "--locked"],
                ["install", "--locked", "--offline"],
                ["check", "acme-core"],
                ["check", "rimm_packs/acme-core@1.0.0"],
            ):
                assert f"been {ban}" in world.run(*command, status=2, cwd=folder).stderr
        assert statuses(world, status=1)["acme-core"] == ban
        assert statuses(world, "list")["acme-core"] == ban
        world.run("check", "other")

    assert_refused()
    shutil.rmtree(world.registry)
    assert_refused()
    shutil.rmtree(world.folder / "cache")
    stale.rename(world.registry)  # A mirror that hides the news.
    assert_refused()


@pytest.mark.parametrize("ban", BANS)
def test_other_packs_install_throughout(world, ban):
    world.publish("top", needs={"acme-core": ">=1"}, source=USES)
    world.publish("newcomer", needs={"acme-core": ">=1"}, source=USES)
    world.run("add", "top")
    BANS[ban](world)
    world.publish("extra")
    world.publish("other", "1.1.0")
    assert "does not load" in world.run("add", "extra").stderr
    assert "other 1.0.0 -> 1.1.0" in world.run("update").stdout
    with world.nothing_changes():
        for command in (["update", "acme-core"], ["add", "acme-core"], ["add", "newcomer"]):
            assert ban in world.run(*command, status=2).stderr
    assert ban in world.run("check", "top", status=1).output

    world.new_machine()
    shutil.rmtree(world.project / "rimm_packs")
    world.run("install", "--locked", status=2)
    world.run("check", "other", "extra")
    assert not (world.project / "rimm_packs/acme-core@1.0.0").exists()


def test_an_update_leaves_a_withdrawn_release_and_its_bundles_are_refused(world, tmp_path):
    world.contribute("acme", "acme-core", "1.1.0")
    world.run("update")
    withdraw(world, version="1.1")
    assert "1.1.0 -> 1.0.0" in world.run("update").stdout
    assert "(withdrawn: it is blind)" in world.run("add", "acme-core@1.1.0", status=2).stderr
    assert "withdrawn: it is blind" in world.run("info", "acme-core@1.1.0").stdout
    undo = ["acme-core", "1.1.0", "--registry", world.registry, "--undo", "--submit"]
    world.run("yank", *undo, who="acme")
    world.admin("accept")
    world.new_machine()
    world.run("add", "acme-core@1.1.0", status=2)
    assert "no version 9" in withdraw(world, version="9", status=2).stderr
    world.admin("verify")

    plan = Bundle.read(FORMATS / "version-1.bundle").plan
    packs = [{"name": "acme-core", "version": "1.1.0"}]
    Bundle(plan | {"packs": packs}, {}).write(tmp_path / "a.bundle")
    assert "withdrawn" in world.run("scan", tmp_path / "a.bundle", "--node", ".", status=2).stderr


def test_a_revocation_ends_when_the_packs_are_signed_again(world):
    assert "acme-core 1.0.0" in world.admin("revoke", "acme").stdout
    world.run("install", "--locked", status=2)
    world.run("registry", "keygen", who="renewed")
    world.admin("delegate", "acme", "--public-key", world.keys("renewed") / "publisher.pub")
    world.run("install", "--locked", status=2)
    world.admin("endorse", "acme", "--submit", who="renewed")
    world.admin("accept")
    world.run("check", "acme-core", status=2)
    world.run("install", "--locked")
    world.run("check", "acme-core")


def test_audit_tells_each_state_and_fails_without_an_answer(world):
    world.run("deprecate", "other", "--registry", world.registry)
    assert statuses(world)["other"] == "deprecated"
    world.run("yank", "other", "1.0.0", "--registry", world.registry)
    assert statuses(world, status=1) == {"acme-core": "ok", "other": "yanked"}
    shutil.rmtree(world.registry)
    assert statuses(world, status=2) == {"acme-core": "unknown", "other": "unknown"}
    (world.project / "rimm_packs/other@1.0.0/checks.rimm").write_text("")
    assert statuses(world, status=1)["other"] == "altered"


def test_outdated_tells_what_fits_from_what_is_newest(world):
    assert "newest release" in world.run("outdated").stdout
    world.run("add", "other<2")
    for version in ("1.1.0", "2.0.0", "3.0.0rc1"):
        world.publish("other", version)
    (found,) = world.run("outdated", "--json").json["packs"]
    assert (found["version"], found["allowed"], found["newest"]) == ("1.0.0", "1.1.0", "2.0.0")


@pytest.mark.parametrize(("heir", "who"), [("zenith", "zenith"), ("maintainer", "operator")])
def test_one_pack_changes_hands_and_installs_throughout(world, heir, who):
    world.enrol("zenith")
    world.contribute("acme", "acme-core-more")
    world.admin("transfer", "acme-core", heir)
    assert f"from acme to {heir}" in world.run("install", "--locked").stderr
    refusal = world.publish("acme-core", "1.1.0", "--submit", who="acme", status=2)
    assert f"belongs to the publisher {heir}" in refusal.stderr
    world.contribute(who, "acme-core", "1.1.0")
    world.contribute("acme", "acme-cor")
    assert f"1.1.0 ({heir} at" in world.run("update").stdout
    world.run("add", "acme-cor", "acme-core-more")
    assert "acme-*" in world.admin("roles").stdout
    world.admin("verify")

    world.admin("transfer", "acme-core", "acme")
    world.run("install", "--locked")
    world.contribute("acme", "acme-core", "1.2.0")
    assert "1.1.0 -> 1.2.0 (acme at" in world.run("update").stdout
    assert "6 releases" in world.admin("verify").stdout


def test_a_revoked_publishers_pack_can_be_rescued(world):
    world.admin("revoke", "acme")
    world.run("install", "--locked", status=2)
    world.admin("transfer", "acme-core", "maintainer")
    world.run("install", "--locked")
    world.run("check", "acme-core")
    assert "acme-core" in world.run("search").stdout


NAMES = st.text("ab-1", max_size=4)


@settings(derandomize=True, database=None, deadline=None)
@given(prefix=NAMES, lost=st.sets(NAMES, max_size=5), tail=NAMES)
def test_patterns_leave_out_just_the_names_that_were_handed_over(prefix, lost, tail):
    lost = {f"x{prefix}{name}" for name in lost}
    patterns = list(all_but(f"x{prefix}", lost))
    for name in (*lost, f"x{prefix}{tail}", f"x{tail}"):
        owned = name.startswith(f"x{prefix}") and name not in lost
        assert any(fnmatchcase(name, pattern) for pattern in patterns) == owned
