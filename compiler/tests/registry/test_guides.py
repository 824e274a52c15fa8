"""The commands in the guides work as they are written."""

import re
import shlex

import pytest

from harness import ROOT


def follow(world, guide, folder):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides" / guide).read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        program, *arguments = shlex.split(line)
        assert program == "rimm"
        world.run(*arguments, cwd=folder)


@pytest.fixture
def world(world):
    world.registry = world.project / "community"
    return world


def test_publishing(world):
    follow(world, "publishing.md", world.project)
    assert world.repository().index().entries["my-checks"].status == "yanked"


def test_running_a_registry_and_consuming_from_it(world):
    follow(world, "running-a-registry.md", world.project)
    assert world.repository().root.signed.roles["root"].threshold == 2
    (consumer := world.project / "consumer").mkdir()
    follow(world, "consuming.md", consumer)
    assert "[registries.community]" in (consumer / "rimm.lock").read_text()
