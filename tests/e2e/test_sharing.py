"""From two publishers, through a registry on the web, to a stranger's detection."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from harness import RIMM, ROOT, rimm
from rimm_compiler.pack import shipped_pack_names
from rimm_registry.delegation import delegate
from rimm_registry.keys import ensure_key
from rimmkit.starter import new_pack

WATCH = """import acme-base as base

check late_calls {
  title "The last system calls are unchanged"
  measure memory(base.system_calls + 8 * 256, length: 8 * 64)
}

test "a changed entry is seen" {
  tamper memory(base.system_calls + 8 * 300, xor: 0x10)
  expect late_calls STATUS
}
"""


@contextmanager
def serving(registry):
    command = [RIMM, "registry", "serve", registry, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@pytest.mark.lab
def test_a_stranger_adds_a_pack_and_detects_a_drill(tmp_path, node):
    registry, base, watch, stranger = (
        tmp_path / x for x in ("registry", "acme-base", "zenith-watch", "stranger")
    )
    operator_key = tmp_path / "operator"

    def by(who, *arguments, **options):
        return rimm(*arguments, env={"RIMM_KEYS": tmp_path / who}, **options)

    by("operator", "registry", "init", registry)
    for who in ("acme", "zenith"):
        ensure_key(tmp_path / who / "publisher.key")
        delegate(
            registry, who, [f"{who}-*"], [tmp_path / who / "publisher.pub"], keys=[operator_key]
        )

    def accept(status):
        """With the usual RIMM_KEYS, as the cached firmware is built for those."""
        (keys,) = operator_key.glob("registries/*/online")
        return rimm("registry", "accept", registry, "--key", keys, status=status).stdout

    new_pack(base)
    by("acme", "publish", base, "--registry", registry, "--submit")
    assert "acme-base 0.1.0: tests pass on Linux 6.1" in accept(0)

    watch.mkdir()
    manifest = (base / "pack.toml").read_text().replace("acme-base", "zenith-watch")
    (watch / "pack.toml").write_text(
        manifest.replace("[dependencies]", '[dependencies]\nacme-base = "0.1"')
    )
    for outcome, status, said in (
        ("unchanged", 1, "tests of zenith-watch 0.1.0 fail"),
        ("changed", 0, "published"),
    ):
        (watch / "watch.rimm").write_text(WATCH.replace("STATUS", outcome))
        by("zenith", "publish", watch, "--registry", registry, "--submit")
        assert said in accept(status)

    stranger.mkdir()
    with serving(registry) as url:
        trust = ["--registry", url, "--root", registry / "root.json"]
        env = {"RIMM_CACHE": tmp_path / "cache", "no_proxy": "127.0.0.1"}
        added = rimm("add", "zenith-watch", *trust, "--json", cwd=stranger, env=env).json["packs"]
        (found,) = rimm("search", "zenith", "--json", cwd=stranger, env=env).json["packs"]
    assert {name: pack["publisher"] for name, pack in added.items()} == {
        "acme-base": "acme",
        "zenith-watch": "zenith",
    }
    assert found["tested"]["0.1.0"][0].startswith("Linux 6.1")

    bundle = stranger / "watch.bundle"
    rimm("compile", "zenith-watch", "--kernel", node.kernel, "-o", bundle, cwd=stranger)
    assert node.scan(bundle, status=2).statuses == {"late_calls": "baselined"}
    assert node.scan(bundle).statuses == {"late_calls": "unchanged"}
    rimm("drill", "memory", node.folder, "@sys_call_table + 8*300", "--xor", "0x10")
    try:
        assert node.scan(bundle, status=1).statuses == {"late_calls": "changed"}
    finally:
        rimm("drill", "undo", node.folder)
    assert node.scan(bundle).statuses == {"late_calls": "unchanged"}


@pytest.mark.full
def test_the_shipped_packs_make_the_example_registry(tmp_path, monkeypatch):
    monkeypatch.setenv("RIMM_KEYS", str(tmp_path / "keys"))
    subprocess.run(
        [sys.executable, ROOT / "examples/registry/build.py", tmp_path / "example"], check=True
    )
    assert rimm("registry", "verify", tmp_path / "example", "--json").json["names"] == len(
        shipped_pack_names()
    )
    pages = (tmp_path / "example/catalogue/packs").iterdir()
    assert sorted(page.name for page in pages) == shipped_pack_names()
