"""An update is seen before it is taken, and never leaves a project that does not load."""

import shutil

import pytest

BASE = """param paths = ["/a"]
let period = 2s
export let mask = bit(16)
check wp { every period measure register(cr0, mask: mask) }
check path { measure value(@modprobe_path, text: 256) expect paths }
"""
USES = "import base as base\ncheck own { measure register(cr4, mask: base.mask) }\n"
SLOWER = "weakens check wp: every goes from 2s to 1d"


@pytest.fixture
def world(world):
    world.publish("base", source=BASE)
    world.add("base")
    return world


def test_review_diff_and_a_dry_run_show_the_same_change(world):
    slower = BASE.replace("2s", "1d")
    assert SLOWER in world.run("diff", world.pack("base", "1.1.0", source=slower), status=1).stdout
    world.publish("base", "1.1.0", "--submit", source=slower)
    assert SLOWER in world.admin("accept", "--no-tests").stdout
    with world.nothing_changes():
        assert SLOWER in world.run("update", "--dry-run").stdout
        for packs in ([], ["base"], ["base@1.1.0"], ["base@1.0.0", "base@1.1.0"]):
            assert SLOWER in world.run("diff", *packs, status=1).stdout
        (found,) = world.run("update", "--dry-run", "--json").json["differences"]["base"]
        assert (found["name"], found["change"]) == ("wp", "weakened")
    assert SLOWER in world.run("update").stdout
    assert "no Check differs" in world.run("diff", "base").stdout


def test_a_version_that_understates_is_refused(world):
    renamed = BASE.replace("check wp", "check write_protect")
    for version in ("1.0.1", "1.1.0"):
        with world.nothing_changes():
            refusal = world.publish("base", version, source=renamed, status=2).stderr
        assert "need 2.0.0" in refusal and "renames check wp to write_protect" in refusal
    world.publish_unchecked("base", "1.0.1", "--submit", source=renamed)
    assert "understates" in world.admin("accept", "--no-tests", status=1).stdout
    world.publish_unchecked("base", "1.0.1", source=renamed)
    assert "understates" in world.run("update", "--dry-run").stderr


def test_a_release_cannot_break_a_dependent_in_silence(world):
    world.publish("top", needs={"base": ">=1"}, source=USES.replace("{", "{ every base.period"))
    world.run("add", "top")
    inner = BASE.replace("period", "pause")
    assert (
        "top 1.0.0 does not compile"
        in world.publish("base", "1.1.0", source=inner, status=2).stderr
    )
    world.admin("verify")
    assert "breaks a pack that depends on it" in world.publish("base", "2.0.0", source=inner).stderr
    assert "top 1.0.0 does not compile" in world.admin("verify", status=1).stdout
    with world.nothing_changes():
        assert "top 1.0.0 does not compile" in world.run("update", "--dry-run", status=1).stdout


def test_a_pack_that_stays_can_change_through_an_import(world):
    world.publish("top", needs={"base": ">=1"}, source=USES)
    world.run("add", "top")
    world.publish("base", "1.1.0", source=BASE.replace("bit(16)", "bit(18)"))
    shown = world.run("update", "--dry-run").stdout
    assert "top 1.0.0 changes through what it imports\n  weakens check own: mask" in shown


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('[[off]]\ncheck = "base.wp"', '[[off]] "base.wp" would name no'),
        ('[[override]]\ncheck = "base.wp"\nevery = "5s"', '[[override]] "base.wp" would name no'),
        ('[[parameter]]\nname = "base.paths"\nvalue = ["/b"]', "no pack has a parameter"),
    ],
)
def test_an_update_that_the_site_file_relies_on_is_refused(world, entry, message):
    text = f'format = 1\n{entry}\nreason = "because"\n'
    (path := world.project / "rimm-site.toml").write_text(text)
    new = BASE.replace("check wp", "check cr0_wp").replace("paths", "allowed")
    world.publish("base", "2.0.0", source=new)
    with world.nothing_changes():
        assert message in world.run("update", status=2).stderr
    # A daemon may keep its own elsewhere.
    path = path.rename(world.project / "waivers.conf")
    config = 'site = "waivers.conf"\n[groups.web]\npacks = ["base"]\n'
    (world.project / "rimmd.toml").write_text(config)
    assert message in world.run("update", status=2).stderr
    path.write_text(f"{text}expires = 2020-01-01\n")
    world.run("update")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('packs = ["base"]\n[overrides]\n"base.wp" = { every = "5s" }', '"base.wp" would name no'),
        ('bundles = ["b"]\noverrides."base.wp".disable = true', '"base.wp" would name no'),
        ('packs = ["base"]\nparameters.base.paths = ["/b"]', "no pack has a parameter"),
        ('packs = ["site.rimm"]', "has no `mask`"),
    ],
)
def test_an_update_that_the_daemon_could_not_load_is_refused(world, config, message):
    path = world.project / "rimmd.toml"
    path.write_text(f"[groups.web]\n{config}\n")
    (world.project / "site.rimm").write_text(USES)
    world.publish("base", "1.1.0", source=BASE.replace("2s", "1s"))
    world.run("update")
    new = BASE.replace("check wp", "check cr0_wp").replace("paths", "allowed")
    world.publish("base", "2.0.0", source=new.replace("let mask", "let m").replace(": mask", ": m"))
    with world.nothing_changes():
        assert message in world.run("update", "--dry-run", status=1).stdout
        assert message in world.run("update", status=2).stderr
        assert message in world.run("add", "base@2", status=2).stderr
    elsewhere = path.rename(world.project / "daemon.conf")
    assert message in world.run("update", "--config", elsewhere, status=2).stderr
    world.run("update")


def test_an_update_is_tried_on_the_kernels_in_a_daemons_folder(world, kernel):
    (kernels := world.project / "kernels").mkdir()
    (kernels / "vmlinuz").symlink_to(kernel)
    config = 'packs = ["base"]\nkernel_folder = "kernels"'
    (world.project / "rimmd.toml").write_text(f"[groups.web]\n{config}\n")
    world.publish("base", "2.0.0", source=BASE.replace("@modprobe_path", "@no_such_path"))
    with world.nothing_changes():
        assert "no_such_path" in world.run("update", status=2).stderr


@pytest.mark.parametrize("user", ["the project's own pack", "a daemon's pack"])
def test_an_update_cannot_break_a_pack_that_has_a_dependency_by_path(world, user):
    near = world.pack("near", source="export let period = 1s\n")
    source = "import near as near\n" + USES.replace("{", "{ every near.period")
    top = world.pack("top", needs={"base": ">=1"}, source=source)
    with (top / "pack.toml").open("a") as manifest:
        manifest.write(f'near = {{ path = "{near}" }}\n')
    if user == "a daemon's pack":
        (world.project / "rimmd.toml").write_text(f'[groups.web]\npacks = ["{top}"]\n')
    else:
        shutil.copytree(top, world.project, dirs_exist_ok=True)
    world.publish(
        "base", "2.0.0", source=BASE.replace("let mask", "let m").replace(": mask", ": m")
    )
    with world.nothing_changes():
        assert "has no `mask`" in world.run("update", status=2).stderr
