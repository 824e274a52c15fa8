import shutil
import socket
from urllib.parse import urlsplit

import pytest

from harness import ROOT
from rimm_registry import checking

DETOUR = ROOT / "examples/plugins/detour"


def test_dependencies_come_along_at_the_newest_versions_that_fit(world):
    for version in ("1.0.0", "1.10.0", "1.9.0", "2.0.0", "2.1.0rc1"):
        world.publish("base", version)
    world.publish("middle", needs={"base": ">=1,<2"})
    world.publish("top", needs={"middle": ">=1", "linux-core": ">=1"})
    world.add("top")
    assert world.installed() == {"base": "1.10.0", "middle": "1.0.0", "top": "1.0.0"}
    assert "because of middle" in world.run("remove", "base", status=2).stderr
    world.run("remove", "top")
    assert not any((world.project / "rimm_packs").iterdir())
    for request, version in [("", "2.0.0"), ("@1.9", "1.9.0"), ("@2.1.0rc1", "2.1.0rc1")]:
        world.run("add", f"base{request}")
        assert world.installed() == {"base": version}


def test_a_conflict_is_explained_by_its_chains_and_avoided_where_it_can_be(world):
    world.publish("base", "1.0.0")
    world.publish("base", "2.0.0")
    world.publish("middle", needs={"base": "<2"})
    world.publish("old", needs={"middle": ">=1"})
    world.publish("new", "2.0.0", needs={"base": ">=2"})
    world.add("old")
    with world.nothing_changes():
        message = world.run("add", "new", status=2).stderr
    assert "no version of base meets every need" in message
    assert "this project -> old 1.0.0 -> middle 1.0.0 needs base <2" in message
    assert "this project -> new 2.0.0 needs base >=2" in message
    world.publish("new", "1.0.0", needs={"base": ">=1"})
    world.run("add", "new")
    assert world.installed()["new"] == "1.0.0"


def test_only_what_is_named_moves(world):
    for name in ("one", "two", "three"):
        world.publish(name)
    world.add("one", "two")
    world.publish("one", "1.1.0")
    world.publish("two", "1.1.0")
    world.run("add", "three")
    assert "Updated one 1.0.0 -> 1.1.0" in world.run("update", "one").stdout
    assert world.installed() == {"one": "1.1.0", "two": "1.0.0", "three": "1.0.0"}
    assert len(list((world.project / "rimm_packs").iterdir())) == 3


def test_a_yanked_release_serves_only_those_who_locked_it(world):
    world.publish("base", "1.0.0")
    world.publish("base", "1.1.0")
    world.add("base")
    world.run("yank", "base", "1.1.0", "--registry", world.registry, "--reason", "false alarms")
    assert "1.1.0 has been yanked: false alarms" in world.run("install", "--locked").stderr
    world.run("update")
    assert world.installed() == {"base": "1.0.0"}
    assert "(yanked: false alarms)" in world.run("add", "base@1.1.0", status=2).stderr
    world.run("yank", "base", "1.1.0", "--registry", world.registry, "--undo")
    world.run("update")
    assert world.installed() == {"base": "1.1.0"}


def test_search_and_info_show_maturity_and_deprecation(world):
    world.publish("hooks", about='description = "Finds IDT hooks"\nmaturity = "stable"')
    world.publish("idt", about='description = "\\u001b[2J\\nwiped"\nkeywords = ["Gates"]')
    world.run("deprecate", "idt", "--registry", world.registry, "--reason", "use hooks")

    def search(*words):
        found = world.run("search", *words, "--registry", world.registry, "--json").json
        return [pack["name"] for pack in found["packs"]]

    assert search("IDT") == ["idt", "hooks"]
    assert search("idt", "gates") == ["idt"]
    assert search("--stable") == ["hooks"]
    assert search("nothing") == []
    assert not any(world.project.iterdir())
    assert "idt is deprecated: use hooks" in world.add("idt").stderr
    for shown in (world.run("info", "idt").stdout, world.run("search", "gates").stdout):
        assert "deprecated" in shown
        assert "\\x1b[2J wiped" in shown
    assert world.run("info", "idt", "--json").json["checks"] == {"idtr": "The IDT stays put"}


def test_the_cache_serves_when_the_registry_is_gone(world, request):
    world.publish("base")
    with world.serving() as url:
        world.add("base", at=url)
        world.run("search")
    placeholder = socket.socket()  # Keeps the port ours, and refuses connections to it.
    request.addfinalizer(placeholder.close)
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    placeholder.bind(("127.0.0.1", urlsplit(url).port))
    shutil.rmtree(world.project / "rimm_packs")
    assert "comes from the cache" in world.run("install", "--locked").stderr
    world.run("remove", "base")
    assert "try --offline" in world.run("add", "base", status=2).stderr
    world.run("add", "base", "--offline")
    assert "base" in world.run("search", "--offline").stdout
    world.new_machine()
    shutil.rmtree(world.project / "rimm_packs")
    assert "not in the cache" in world.run("install", "--offline", status=2).stderr


def test_a_lock_file_alone_restores_the_project(world):
    world.publish("base")
    world.add("base", at="../community")
    world.publish("base", "1.1.0")
    lock = world.project / "rimm.lock"
    saved = b"\xef\xbb\xbf" + lock.read_bytes().replace(b"\n", b"\r\n")
    lock.write_bytes(saved)
    shutil.rmtree(world.project / "rimm_packs")
    world.new_machine()
    world.run("install", "--locked")
    assert world.installed() == {"base": "1.0.0"}
    assert lock.read_bytes() == saved


@pytest.mark.parametrize("file", ["checks.rimm", "added.rimm"])
def test_the_bytes_that_are_loaded_are_verified(world, file):
    world.publish("base")
    world.add("base")
    world.run("check", "base")
    (world.project / "rimm_packs/base@1.0.0" / file).write_text("# Nothing to see.\n")
    assert "has been altered" in world.run("check", "base", status=2).stderr
    world.run("install", "--locked")
    world.run("check", "base")


def test_registries_do_not_capture_each_others_names(world):
    other = world.folder / "other"
    world.run("registry", "init", other)
    world.publish("base")
    world.publish("top", needs={"base": ">=1"})
    world.publish("base", "9.0.0", to=other)
    world.publish("unique", to=other)
    world.publish("rival", to=other, needs={"base": ">=1"})
    world.add("unique", at=other, root=other / "root.json")
    world.add("top")
    world.run("update")
    assert world.installed()["base"] == "1.0.0"
    with world.nothing_changes():
        assert "two different registries" in world.run("add", "rival", status=2).stderr
        assert (
            "first `rimm remove" in world.run("add", "base", "--registry", "other", status=2).stderr
        )
    world.run("remove", "top")
    assert "each have a pack called base" in world.run("add", "base", status=2).stderr
    world.run("add", "base", "--registry", "other")
    assert world.installed()["base"] == "9.0.0"


def test_an_update_that_does_not_compile_leaves_the_last_good_state(world, monkeypatch):
    world.publish("base", source="export let mask = bit(16)\n")
    uses = "import base as base\ncheck wp { measure register(cr0, mask: base.mask) }\n"
    world.publish("top", needs={"base": ">=1"}, source=uses)
    world.add("top")
    world.publish_unchecked("base", "1.1.0", source="export let renamed = bit(16)\n")
    with world.nothing_changes():
        assert "top 1.0.0 does not compile" in world.run("update", status=2).stderr
    with monkeypatch.context() as patch:
        patch.setattr(checking.Workbench, "require_compiles", lambda *_: [])
        world.publish_unchecked("top", "1.1.0", source="check {")
    with world.nothing_changes():
        assert "top 1.1.0 does not compile" in world.run("update", "top", status=2).stderr
    world.run("check", "top")


def test_in_a_pack_its_manifest_says_what_is_wanted(world):
    world.publish("base", "1.2.0", source="export let mask = bit(16)\n")
    world.publish("extra")
    uses = "import base as base\ncheck wp { measure register(cr0, mask: base.mask) }\n"
    world.project = world.pack("mine", source=uses, about="# Keep this.")
    manifest = world.project / "pack.toml"
    world.add("base")
    assert '# Keep this.\n[dependencies]\nbase = ">=1.2.0,<2"' in manifest.read_text()
    world.run("check", ".")

    manifest.write_text(manifest.read_text() + 'extra = ">=1"\nlinux-core = ">=1"\n')
    assert "out of date for extra" in world.run("install", "--locked", status=2).stderr
    world.run("install")
    assert world.installed() == {"base": "1.2.0", "extra": "1.0.0"}
    world.run("remove", "extra")
    assert "extra" not in manifest.read_text()

    world.publish_unchecked("base", "1.3.0", source="export let renamed = 1\n")
    with world.nothing_changes():
        assert "mine 1.0.0 does not compile" in world.run("update", status=2).stderr


def test_a_plugin_needs_a_flag_and_joins_nothing_by_itself(world):
    pack = ["publish", DETOUR / "pack", "--registry", world.registry, "--plugin", DETOUR]
    with world.nothing_changes():
        assert "which the registry lacks" in world.run(*pack, status=2).stderr
    world.run("publish", DETOUR, "--registry", world.registry)
    world.run(*pack)
    with world.nothing_changes():
        assert "needs the plugin" in world.add("detours", status=2).stderr
        refusal = world.add("example-detour", status=2).stderr
    assert "reads: virtual; reveals: pointers" in refusal
    assert "--allow-plugins" in refusal
    world.add("example-detour", "detours", "--allow-plugins")
    world.run("check", "detours", status=1)
    world.run("check", "detours", "--plugin", "example-detour")
    shutil.rmtree(world.project / "rimm_packs")
    assert "--allow-plugins" in world.run("install", "--locked", status=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "Upgrade rimmkit"),
        ("format = 1", "<<<<<<< HEAD", "not valid TOML"),
        ('version = "1.0.0"', 'version = "1/../../.."', "packs.base.version"),
        ("[registries.community]", "[registries.other]", "no [registries.community]"),
    ],
)
def test_a_damaged_lock_file_is_named(world, old, new, message):
    world.publish("base")
    world.add("base")
    lock = world.project / "rimm.lock"
    lock.write_text(lock.read_text().replace(old, new))
    with world.nothing_changes():
        assert message in world.run("install", status=2).stderr
