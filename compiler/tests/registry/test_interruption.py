"""A command that dies at any step, or runs beside another, leaves everything valid."""

import itertools
import multiprocessing
import os
import shutil
from pathlib import Path

import pytest

DIED = 137


def dies_at(step, world, arguments):
    """Run `rimm` in a child that stops dead, with no clean-up, at its nth change to a file."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, DIED)
        return status == DIED
    steps = itertools.count(1)

    def mortal(function):
        return lambda *a, **k: os._exit(DIED) if next(steps) == step else function(*a, **k)

    try:
        os.replace, os.rename, os.rmdir = map(mortal, (os.replace, os.rename, os.rmdir))
        Path.write_bytes = mortal(Path.write_bytes)
        world.run(*arguments)
        os._exit(0)
    finally:
        os._exit(1)


def each_death(world, *arguments):
    """Yield after each possible death of the command, starting from the same state each time."""
    saved = shutil.copytree(world.folder, f"{world.folder}-saved", symlinks=True)
    for step in itertools.count(1):
        if not dies_at(step, world, arguments):
            assert step > 4
            return
        yield
        shutil.rmtree(world.folder)
        shutil.copytree(saved, world.folder, symlinks=True)


@pytest.fixture
def world(world):
    world.publish("base")
    world.add("base")
    return world


def test_an_interrupted_publish(world):
    publish = ["publish", world.pack("base", "1.1.0"), "--registry", world.registry]
    for _ in each_death(world, *publish):
        assert "1 releases" in world.admin("verify").stdout
        world.run("update")
        world.run(*publish)
        assert "1.0.0 -> 1.1.0" in world.run("update").stdout


@pytest.mark.parametrize("old_key_lost", [False, True])
def test_an_interrupted_rotation(world, old_key_lost):
    if old_key_lost:
        next(world.keys().rglob("timestamp-*.key")).unlink()
    for _ in each_death(world, "registry", "rotate", world.registry, "timestamp"):
        if not old_key_lost:
            world.run("install", "--locked")
        world.admin("rotate", "timestamp")
        world.admin("verify")
        world.run("install", "--locked")


def test_an_interrupted_update(world):
    world.publish("extra")
    world.publish("base", "1.1.0", needs={"extra": ">=1"})
    world.run("info", "base")
    old, new, seen = {"base": "1.0.0"}, {"base": "1.1.0", "extra": "1.0.0"}, []
    for _ in each_death(world, "update"):
        world.run("check", "base")
        seen.append(world.installed())
        world.run("update")
        names = sorted(path.name for path in (world.project / "rimm_packs").iterdir())
        assert names == ["base@1.1.0", "extra@1.0.0"]
    assert old in seen
    assert new in seen
    assert all(state in (old, new) for state in seen)


def at_once(world, commands):
    """Exit statuses of the commands, each in a process of its own, all let go together."""
    forks = multiprocessing.get_context("fork")
    start = forks.Barrier(len(commands))

    def run(arguments):
        start.wait()
        os._exit(world.run(*arguments, status=None).status)

    children = [forks.Process(target=run, args=(command,)) for command in commands]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


def test_publishes_and_installs_at_once(world):
    packs = [world.pack(name) for name in ("one", "two", "two")]
    statuses = at_once(world, [("publish", pack, "--registry", world.registry) for pack in packs])
    assert sorted(statuses) == [0, 0, 2]
    assert "3 names, 3 releases" in world.admin("verify").stdout
    assert at_once(world, [("add", "one"), ("add", "two")]) == [0, 0]
    assert set(world.installed()) == {"base", "one", "two"}
