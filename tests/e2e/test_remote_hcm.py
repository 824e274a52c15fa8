"""`rimmd hcm`: mutual TLS, and the rules that every transport keeps."""

import json
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager

import pytest

from harness import RIMM, rimm

pytestmark = pytest.mark.lab


def certify(folder):
    """The folders of an operator and of an HCM under it."""
    operator, server = folder / "operator", folder / "server"
    rimm("hcm", "certify", server, "--host", "127.0.0.1", "--credentials", operator)
    return operator, server


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return certify(tmp_path_factory.mktemp("tls"))


@contextmanager
def serving(credentials, *place):
    command = ["hcm", "serve", "--credentials", credentials, "--listen", "127.0.0.1:0", "--json"]
    with subprocess.Popen([RIMM, *command, *place], stdout=subprocess.PIPE) as hcm:
        try:
            yield json.loads(hcm.stdout.readline())["address"]
        finally:
            hcm.terminate()
    assert hcm.returncode == 0


@pytest.fixture(scope="module")
def address(folders, snapshot):
    with serving(folders[1], "--snapshot", snapshot) as listening:
        yield listening


def failures(*arguments):
    rules = rimm("hcm", "conform", *arguments, "--json", status=None).json["rules"]
    assert len(rules) == 7 + ("--reset" in arguments)
    return [rule for rule in rules if rule["failure"]]


def test_a_hosted_node_conforms_over_tls(address, folders):
    assert failures(address, "--credentials", folders[0], "--reset") == []


def test_a_lab_node_conforms_on_its_socket_and_over_tls(node, folders, tmp_path):
    (pack := tmp_path / "idtr.rimm").write_text("check idtr { measure register(idtr) }")
    try:
        assert failures(node.folder) == []
        with serving(folders[1], "--node", node.folder) as address:
            assert failures(address, "--credentials", folders[0]) == []
            with connection(address, folders[0], "client") as stream:
                stream.readline()
                stream.write(b'{"op": "exec", "command": "id"}\nnot JSON\n')
                stream.flush()
                assert b"no operation" in stream.readline()
                assert b"not JSON" in stream.readline()
    finally:
        node.scan(pack, status=None)


@contextmanager
def connection(address, folder, name):
    context = ssl.create_default_context(cafile=folder / "ca.pem")
    if name:
        context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
    host, port = address.split(":")
    with (
        socket.create_connection((host, int(port)), 60) as plain,
        context.wrap_socket(plain, server_hostname=host) as secure,
        secure.makefile("rwb") as stream,
    ):
        yield stream


def test_only_a_client_of_the_same_authority_is_served(address, folders, tmp_path):
    operator, server = folders
    with connection(address, operator, "client") as stream:
        assert json.loads(stream.readline()) == {"rimm_hcm": 1}
    stranger, _ = certify(tmp_path)
    refused = rimm("hcm", "conform", address, "--credentials", stranger, status=2)
    assert "is not trusted" in refused.stderr
    shutil.copy(operator / "ca.pem", stranger)
    # No certificate, another authority's, and that of an HCM.
    for folder, name in [(operator, ""), (stranger, "client"), (server, "server")]:
        with pytest.raises(OSError), connection(address, folder, name) as stream:
            stream.readline()


def test_the_hcm_must_have_the_name_that_it_is_reached_by(address, folders):
    by_name = address.replace("127.0.0.1", "localhost")
    refused = rimm("hcm", "conform", by_name, "--credentials", folders[0], status=2)
    assert "hostname mismatch" in refused.stderr


def test_private_keys_are_the_owners_alone(folders, tmp_path):
    keys = [path for folder in folders for path in folder.glob("*.key")]
    assert sorted(path.name for path in keys) == ["ca.key", "client.key", "server.key"]
    assert {path.stat().st_mode & 0o777 for path in keys} == {0o600}
    lax = shutil.copytree(folders[1], tmp_path / "lax")
    (lax / "server.key").chmod(0o644)
    assert "chmod 600" in rimm("hcm", "serve", "--credentials", lax, "--node", lax, status=2).stderr


def is_served(address, folder):
    with connection(address, folder, "client") as stream:
        return json.loads(stream.readline()) == {"rimm_hcm": 1}


@pytest.mark.parametrize("told", ["over the network", "in its folder"])
def test_a_revoked_key_is_shut_out_at_once_and_for_good(snapshot, tmp_path, told):
    operator, server = certify(tmp_path)
    # A renewal makes another key, so the operator has no record of the stolen one.
    thief = shutil.copytree(operator, tmp_path / "thief")
    rimm("hcm", "certify", server, "--host", "127.0.0.1", "--credentials", operator, "--days", 3000)
    with serving(server, "--snapshot", snapshot) as address:
        assert is_served(address, operator) and is_served(address, thief)
        with connection(address, thief, "client") as stream:
            stream.readline()
            stream.write(b'{"op": "claim"}\n')
            stream.flush()
            assert "ok" in json.loads(stream.readline())
            hcm = address if told == "over the network" else server
            rimm("hcm", "revoke", hcm, "--credentials", operator)
            assert stream.readline() == b""
        assert "revoked" in rimm("hcm", "conform", address, "--credentials", thief, status=2).stderr
        assert failures(address, "--credentials", operator) == []
    with serving(server, "--snapshot", snapshot) as address:
        assert is_served(address, operator) and not is_served(address, thief)
        (server / "revoked.json").write_text("")
        assert not is_served(address, operator) and not is_served(address, thief)


def test_a_revocation_names_the_hcm_that_it_did_not_reach(tmp_path):
    operator, server = certify(tmp_path)
    done = rimm("hcm", "revoke", tmp_path, server, "--credentials", operator, "--json", status=2)
    assert [hcm["failure"] is None for hcm in done.json["hcms"]] == [False, True]
    rimm("hcm", "certify", tmp_path / "new", "--host", "bmc", "--credentials", operator)
    assert (tmp_path / "new/revoked.json").read_text() == (server / "revoked.json").read_text()


def test_an_hcms_authority_is_not_replaced(folders, tmp_path):
    trusted = (folders[1] / "ca.pem").read_bytes()
    for operator in (certify(tmp_path)[0], tmp_path / "mistyped"):
        flags = ["--host", "127.0.0.1", "--credentials", operator]
        assert "another authority" in rimm("hcm", "certify", folders[1], *flags, status=2).stderr
    assert (folders[1] / "ca.pem").read_bytes() == trusted
