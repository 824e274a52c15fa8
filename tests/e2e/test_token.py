"""Keys in a PKCS #11 token, with SoftHSM as the token."""

import json
import re
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from fleet_harness import WRITE_PROTECT, Fleet
from harness import FORMATS, rimm, rimmd
from rimm_firmware.policy import policy_and_key
from rimm_lab.rimmd import root_public_key
from waiting import until

MODULE = "/usr/lib/softhsm/libsofthsm2.so"
PIN = "pin-that-nobody-may-see"


class Token:
    def __init__(self, folder):
        self.folder, self.pin = folder, folder / "pin"
        self.pin.touch(0o600)
        self.pin.write_text(f"\ufeff{PIN}\r\n")

    def tool(self, *words):
        """Another program's view of the token. Its PIN is only a test's."""
        command = ["pkcs11-tool", "--module", MODULE, "--token-label", "rimm", "--pin", PIN, *words]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def uri(self, name, token="rimm"):
        return f"pkcs11:token={token};object={name}?module-path={MODULE}&pin-source=file:{self.pin}"

    def point(self, name):
        key = load_der_public_key(self.tool("--read-object", "--type", "pubkey", "--label", name))
        return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


@pytest.fixture
def token(tmp_path, monkeypatch):
    (tmp_path / "tokens").mkdir()
    (settings := tmp_path / "softhsm2.conf").write_text(
        f"directories.tokendir = {tmp_path}/tokens\n"
    )
    monkeypatch.setenv("SOFTHSM2_CONF", str(settings))
    start = ["softhsm2-util", "--init-token", "--free", "--label", "rimm", "--so-pin", "officer"]
    subprocess.run([*start, "--pin", PIN], capture_output=True, check=True)
    return Token(tmp_path)


def keys(folder, *words, status=0):
    done = rimmd("keys", *words, "--folder", folder, status=status)
    assert PIN not in done.output
    return done.output


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.lab
def test_a_scan_is_signed_with_a_key_that_never_leaves_the_token(token, kernel, snapshot, tmp_path):
    folder, evidence = tmp_path / "keys", tmp_path / "evidence.json"
    env = {"RIMM_KEYS": folder}
    rimm("keys", "init", "--bem-key", token.uri("bem"), "--root-key", token.uri("root"), env=env)
    access = re.findall(rb"Access: +(.*)", token.tool("--list-objects", "--type", "privkey"))
    assert access == [b"sensitive, always sensitive, never extractable, local"] * 2
    assert not any(b"PRIVATE" in x or PIN.encode() in x for x in contents(folder).values())
    policy, trusted = policy_and_key("board", None, folder / "root.pub")
    assert (trusted, policy.min_serial) == (token.point("root"), 1)

    (pack := tmp_path / "own.rimm").write_text(
        "check write_protect { measure register(cr0, mask: bit(16)) expect bit(16) }"
    )
    scan = "scan", pack, "--kernel", kernel, "--snapshot", snapshot, "--sign-bins", "--json"
    assert rimm(*scan, "--evidence", evidence, env=env).statuses == {"write_protect": "unchanged"}
    assert token.point("bem").hex() in json.loads(evidence.read_text())["hello"]

    # With no token there is no scan, and the evidence needs none.
    (tmp_path / "tokens").rename(tmp_path / "away")
    (tmp_path / "tokens").mkdir()
    assert "no such token" in rimm(*scan, env=env, status=2).output
    assert "Valid" in rimm("verify", evidence, env=env).stdout


@pytest.mark.lab
def test_the_daemon_signs_with_it_and_outlasts_its_absence(token, kernel, snapshot, tmp_path):
    with Fleet(tmp_path, kernel, snapshot) as fleet:
        node, folder = fleet.node("a"), tmp_path / "keys"
        folder.mkdir()
        for name in ("root.pub", "root.key"):
            shutil.copy(root_public_key().with_name(name), folder)
        keys(folder, "init", "--bem-key", token.uri("bem"))
        daemon = fleet.daemon(keys=folder).start().verified("a")

        # A new boot needs a new signature.
        (store,) = (tmp_path / "tokens").iterdir()
        objects = {x: x.read_bytes() for x in store.glob("*.object") if x.name != "token.object"}
        for path in objects:
            path.unlink()
        node.reboot()
        until(lambda: 'the key \\"bem\\"' in json.dumps(daemon.node("a")))
        # SoftHSM notices only files with new names, and only once the token has been written to.
        for path, content in objects.items():
            path.with_suffix(".draft").write_bytes(content)
            path.with_suffix(".draft").rename(path.with_name(f"back-{path.name}"))
        token.tool("--keypairgen", "--key-type", "EC:prime256v1", "--label", "other")

        node.flip_cr0(WRITE_PROTECT)
        until(lambda: daemon.alerts(kind="changed"))
        node.flip_cr0(WRITE_PROTECT)
        until(lambda: not daemon.alerts(kind="changed"))
        assert daemon.alerts(resolved=True, kind="bad_result") == []
        assert daemon.stop() == 0
        assert PIN not in daemon.log.read_text()


def test_a_rotation_moves_the_key_into_the_token_and_never_out_unasked(token, tmp_path):
    keys(folder := tmp_path / "keys", "init")
    assert "keys rotate --bem-key" in keys(folder, "init", "--bem-key", token.uri("one"), status=2)
    assert "number 2" in keys(folder, "rotate", "--bem-key", token.uri("one"))
    assert token.uri("one") in keys(folder, "init", "--bem-key", token.uri("one"))
    before = contents(folder)
    assert "would be in a file" in keys(folder, "rotate", status=2)
    assert "present BEM key" in keys(folder, "rotate", "--bem-key", token.uri("one"), status=2)
    assert "cannot find" in keys(
        folder, "rotate", "--bem-key", token.uri("two"), "--root-key", token.uri("none"), status=2
    )
    assert contents(folder) == before

    token.tool("--keypairgen", "--key-type", "EC:prime256v1", "--label", "theirs", "--id", "01")
    assert "number 3" in keys(folder, "rotate", "--bem-key", token.uri("theirs"))
    assert json.loads((folder / "bem.cert").read_text())["key"] == token.point("theirs").hex()
    (folder / "bem.key").write_text(f"\ufeff{token.uri('one')}\r\n\r\n")
    assert "does not fit" in keys(folder, "show", status=2)
    (folder / "bem.key").unlink()
    assert "token" not in keys(folder, "rotate").replace(str(folder), "")


def test_what_is_wrong_with_a_token_is_named_and_nothing_changes(token, tmp_path):
    keys(folder := tmp_path / "keys", "init")
    before, uri = contents(folder), token.uri("bem")

    def refusal(uri):
        return keys(folder, "rotate", "--bem-key", uri, status=2)

    make = "--keypairgen", "--key-type"
    token.tool(*make, "EC:prime256v1", "--label", "loose", "--id", "01", "--extractable")
    token.tool(*make, "EC:secp384r1", "--label", "large", "--id", "02")
    assert "it is extractable" in refusal(token.uri("loose"))
    assert "not a P-256 key" in refusal(token.uri("large"))
    assert "no such token" in refusal(token.uri("bem", token="other"))
    assert "cannot load" in refusal(uri.replace(MODULE, f"{tmp_path}/none.so"))
    assert "needs a PIN" in refusal(uri.partition("&")[0])
    assert "holds a PIN" in refusal(f"{uri}&pin-value={PIN}")
    assert "not a PKCS #11 URI" in refusal("bem.key")
    token.pin.write_text("mistaken")
    assert "refuses the PIN" in (said := refusal(uri)) and "mistaken" not in said
    token.pin.chmod(0o644)
    assert "chmod 600" in refusal(uri)
    assert contents(folder) == before


def test_a_key_file_that_holds_a_uri_opens(tmp_path):
    folder = shutil.copytree(FORMATS / "throwaway-keys-1", tmp_path / "keys")
    shutil.copy(FORMATS / "bem-key-in-token", folder / "bem.key").chmod(0o600)
    assert "module /nonexistent/module.so" in keys(folder, "show", status=2)
