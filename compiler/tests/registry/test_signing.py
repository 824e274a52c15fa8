import json
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization

from harness import rimm
from rimm_compiler.bundle import Bundle
from rimm_registry.keys import new_key


def test_a_signature_is_plain_ecdsa_over_the_bundle(world):
    bundle, public = world.project / "checks.bundle", world.keys() / "bundle.pub"
    Bundle({}, {}).write(bundle)
    assert (
        "is missing"
        in world.run("sign", bundle, "--verify", world.keys() / "publisher.pub", status=2).stderr
    )
    world.run("sign", bundle)
    document = json.loads((world.project / "checks.bundle.sig").read_text())
    assert document["format"] == 1
    (der := world.folder / "der").write_bytes(bytes.fromhex(document["signature"]))
    subprocess.run(
        ["openssl", "dgst", "-sha256", "-verify", public, "-signature", der, bundle], check=True
    )

    world.run("sign", bundle, "--verify", public)
    world.run("sign", bundle, "--verify", world.keys() / "publisher.pub", status=1)
    Bundle({"checks": []}, {}).write(bundle)
    world.run("sign", bundle, "--verify", public, status=1)
    assert "is not a Bundle" in world.run("sign", der, status=2).stderr


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("bundle", ["sign", "any.bundle"]),
        ("publisher", ["registry", "keygen"]),
        ("publisher", ["registry", "init", "new"]),
        ("allowlist", ["allowlist", "build", "-o", "list"]),
    ],
)
def test_a_public_key_whose_private_half_is_elsewhere_is_kept(tmp_path, name, command):
    (keys := tmp_path / "keys").mkdir()
    (keys / f"{name}.pub").write_text("trusted")
    refused = rimm(*command, status=2, cwd=tmp_path, env={"RIMM_KEYS": keys})
    assert "without its private key" in refused.stderr
    assert {path.name: path.read_text() for path in keys.iterdir()} == {f"{name}.pub": "trusted"}


def test_an_output_replaces_only_its_own_kind(world):
    pack, key = world.pack("some"), world.keys() / "publisher.key"
    kept = key.read_bytes()
    for command in (["pack", pack], ["allowlist", "build", pack]):
        assert "exists and is not" in world.run(*command, "-o", key, status=2).stderr
        for _ in range(2):
            world.run(*command, "-o", world.project / command[0])
    assert key.read_bytes() == kept


def test_a_strangers_registry_is_not_valid_on_its_own_word(world, tmp_path):
    verify, nobody = ["registry", "verify", world.registry], {"RIMM_KEYS": tmp_path / "no-keys"}
    assert "Valid" not in rimm(*verify, env=nobody, status=2).output
    assert "Valid" in rimm(*verify, "--root", world.registry / "root.json", env=nobody).stdout


def test_a_private_key_is_kept_by_the_runtimes_rules(world):
    Bundle({}, {}).write(bundle := world.project / "checks.bundle")
    world.run("sign", bundle)
    rimm("keys", "init", "--folder", folder := world.folder / "runtime")
    key = folder / "root.key"
    uses = (
        ["sign", bundle, "--key", key],
        ["keys", "rotate", "--folder", folder, "--root-key", key],
    )
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    for use in uses:
        key.chmod(0o640)
        assert "other users can read the private key" in rimm(*use, status=2).stderr
        key.chmod(0o400)
        rimm(*use)


def test_an_encrypted_key_opens_with_its_passphrase(world, monkeypatch):
    Bundle({}, {}).write(bundle := world.project / "checks.bundle")
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    (key := world.folder / "own.key").touch(0o600)
    key.write_bytes(new_key().private_bytes(*form, serialization.BestAvailableEncryption(b"open")))
    assert "RIMM_KEY_PASSPHRASE" in world.run("sign", bundle, "--key", key, status=2).stderr
    monkeypatch.setenv("RIMM_KEY_PASSPHRASE", "open")
    world.run("sign", bundle, "--key", key)
