"""Samples of format 1 of everything that sharing stores. Later releases must open them."""

import shutil
from datetime import UTC, datetime

from tuf.api.metadata import Signed

from harness import ROOT
from rimm_compiler.paths import put, state_dir

FORMATS = ROOT / "tests/formats/registry"


def test_format_1_opens(world, monkeypatch):
    when_made = datetime(2026, 12, 26, tzinfo=UTC)
    is_expired = Signed.is_expired
    monkeypatch.setattr(Signed, "is_expired", lambda self, _=None: is_expired(self, when_made))
    samples = shutil.copytree(FORMATS, world.folder / "samples")
    world.registry, world.project = samples / "registry", samples / "project"

    world.run("install", "--locked")
    world.run("check", "sample")
    assert "sample  1.0.0" in world.run("search").stdout
    assert "sample 1.1.0 (after 1.0.0)" in world.admin("review", "--no-tests").stdout
    world.run("sign", samples / "empty.bundle", "--verify", samples / "bundle.pub")

    heard = state_dir() / "refusals" / f"{world.repository().anchor.id}.json"
    put(heard, (FORMATS / "refusals.json").read_bytes())
    assert "withdrawn by its registry: a sample" in world.run("check", "sample", status=2).stderr
