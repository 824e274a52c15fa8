"""A folder of several packs, and a mirror for a site with no network."""

import shutil

import pytest

BASE = "export let mask = bit(16)\n"
USES = "import base as base\n\ncheck wp {\n  measure register(cr0, mask: base.mask)\n}\n"


@pytest.fixture
def team(world):
    """`top` has `base` by path."""
    world.pack("base", source=BASE)
    top = world.pack("top", source=USES)
    with (top / "pack.toml").open("a") as manifest:
        manifest.write('base = { path = "../base-1.0.0", version = ">=1" }\n')
    return top.parent


def test_a_folder_of_packs_is_checked_and_formatted_at_its_root(world, team):
    (team / "lone.rimm").write_text("check idtr {\n  measure register(idtr)\n}\n")
    checks = world.run("check", ".", "--json", cwd=team).json["checks"]
    assert {(check["pack"], check["name"]) for check in checks} == {("top", "wp"), ("lone", "idtr")}
    world.run("fmt", "--check", ".", cwd=team)
    (team / "base-1.0.0/checks.rimm").write_text("export let other =  1\n")
    assert "has no `mask`" in world.run("check", team, status=1).output
    world.run("fmt", "--check", team, status=1)


def test_a_path_dependency_needs_no_install_and_is_published_as_its_range(world, team):
    top, place = team / "top-1.0.0", ["--registry", world.registry]
    world.run("install", cwd=top)
    world.run("check", top)
    assert "has no pack base" in world.run("publish", top, *place, status=2).stderr
    world.run("publish", team / "base-1.0.0", *place)
    world.run("publish", top, *place)
    world.add("top")
    assert world.installed() == {"base": "1.0.0", "top": "1.0.0"}
    world.run("check", "top")
    world.run("check", "rimm_packs/top@1.0.0")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("../base-1.0.0", "../absent", "does not hold the pack `base`"),
        ("../base-1.0.0", ".", "does not hold the pack `base`"),
        (">=1", ">=2", "needs `base` >=2, and this is 1.0.0"),
        ('version = ">', 'versoin = ">', "did you mean `version`"),
        ('path = "../base-1.0.0", ', "", "`dependencies.base.path` is missing"),
    ],
)
def test_a_faulty_path_dependency_is_named(world, team, old, new, message):
    manifest = team / "top-1.0.0/pack.toml"
    manifest.write_text(manifest.read_text().replace(old, new))
    assert message in world.run("check", manifest.parent, status=1).output


def test_a_mirror_serves_a_site_and_changes_no_lock_file(world, monkeypatch):
    world.enrol("acme")
    world.contribute("acme", "acme-core")
    world.publish("base")
    world.admin("rotate", "timestamp")
    world.admin("transfer", "acme-core", "maintainer")
    copy, lock = world.folder / "copy", world.project / "rimm.lock"
    with world.serving() as url:
        world.add("base", "acme-core", at=url)
        made = world.run("registry", "mirror", url, copy, "--root", world.registry / "root.json")
    assert "has 2 packs" in made.stdout
    world.run("registry", "verify", copy)

    locked = lock.read_text()
    world.new_machine()
    shutil.rmtree(world.project / "rimm_packs")
    monkeypatch.setenv("RIMM_MIRRORS", f"other=nowhere, community={copy}")
    for command in (["install", "--locked"], ["audit"], ["update"], ["check", "acme-core"]):
        world.run(*command)
    assert lock.read_text() == locked

    world.publish("base", "1.1.0")
    world.admin("withdraw", "acme-core", "1.0.0", "--reason", "blind")
    with monkeypatch.context() as patch:
        patch.delenv("RIMM_MIRRORS")
        world.run("registry", "mirror", world.registry, copy, cwd=world.folder)
    world.new_machine()
    assert "1.0.0 -> 1.1.0" in world.run("update").stdout
    assert url in lock.read_text() and str(copy) not in lock.read_text()
    world.run("check", "acme-core", status=2)


def test_a_mirror_takes_nothing_altered_and_spares_other_folders(world):
    world.publish("base")
    copy, mirror = world.folder / "copy", ["registry", "mirror", world.registry]
    assert "holds other files" in world.run(*mirror, world.folder / "sources", status=2).stderr
    world.run(*mirror, copy)
    world.publish("extra")
    (archive,) = world.registry.glob("targets/packs/extra/*.rimmpack")
    archive.write_bytes(archive.read_bytes()[:-1] + b"?")
    assert "has been altered" in world.run(*mirror, copy, status=2).stderr
    assert "1 names" in world.run("registry", "verify", copy).stdout
