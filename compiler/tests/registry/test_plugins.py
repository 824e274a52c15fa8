"""Plugins in a registry: their compile steps run only when they are named, and names find them."""

import shutil

import pytest

from harness import ROOT

GOLDEN = ROOT / "examples/plugins/golden"
USES = """check digits {
  title "The digits are right"
  measure example.golden(@hex_asc_upper, file: "digits.bin")
}

export let path = example.string_at("/sbin/init")
"""


@pytest.fixture
def ran(world):
    """Submits the plugin and a pack that uses it. The file appears once the step has run."""
    plugin, marker = world.folder / "sources/golden", world.folder / "sources/ran"
    shutil.copytree(GOLDEN, plugin)
    with (plugin / "compile.py").open("a") as step:
        step.write(f"open({str(marker)!r}, 'w').close()\n")
    pack = world.pack("digits", source=USES, about='[requires]\nplugins = { golden = ">=1" }')
    (pack / "digits.bin").write_bytes(b"0123456789ABCDEF")
    world.run("publish", plugin, "--registry", world.registry)
    world.run("publish", pack, "--registry", world.registry, "--submit", "--plugin", GOLDEN)
    return marker


def test_a_step_runs_only_when_its_plugin_is_named(world, ran, kernel):
    assert "needs the plugin" in world.admin("review", "--no-tests", status=1).output
    world.admin("accept", "--no-tests", "--plugin", GOLDEN)
    for_kernel = ("--allow-plugins", "--kernel", kernel)
    refused = world.add("example-golden", "digits", *for_kernel, status=2)
    assert "you did not name it" in refused.stderr
    note = world.add("example-golden", "digits", "--allow-plugins").stderr
    assert "compile step is code" in note
    assert "Apache-2.0" in world.run("info", "example-golden").stdout
    world.run("diff", "digits@1.0.0", "digits@1.0.0")
    world.run("check", "digits", "--kernel", kernel, status=1)
    assert not ran.exists()
    world.run("check", "digits", "--plugin", "example-golden")
    assert ran.exists()


def test_an_installed_plugin_is_found_by_name_and_held_to_the_lock(world, ran):
    world.add("example-golden", "--allow-plugins")
    for name in ("example-golden", "example.golden", "example/golden"):
        assert "example/golden" in world.run("plugin", "list", "--plugin", name).stdout
    assert "compile.py" in world.run("pack", "example-golden", "--json").json["files"]
    world.run("plugin", "new", "mine", "--namespace", "acme", "--copy", "example-golden")
    assert (world.project / "mine/mine.c.j2").is_file()
    assert "no folder or installed" in world.run("plugin", "test", "absent", status=2).stderr

    (installed,) = world.project.glob("rimm_packs/example-golden*")
    (installed / "compile.py").write_text(f"open({str(ran)!r}, 'w').close()")
    for given in ("example-golden", installed):
        assert "has been altered" in world.run("plugin", "test", given, status=2).stderr
    assert not ran.exists()


def test_a_plugin_that_could_not_load_is_not_published(world):
    plugin = shutil.copytree(GOLDEN, world.folder / "sources/golden")
    (plugin / "compile.py").unlink()
    with world.nothing_changes():
        refused = world.run("publish", plugin, "--registry", world.registry, status=2)
    assert "there is no" in refused.stderr
