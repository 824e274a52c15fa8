import hashlib
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import rimmkit
from rimm_compiler.allowlist import ima
from rimm_dsl.errors import RimmError
from rimm_registry.keys import new_key, save_key

CONTENTS = {"a": b"one", "copy of a": b"one", "b": b"two"}


@pytest.fixture(scope="module")
def rsa_keys():
    return [rsa.generate_private_key(65537, 2048) for _ in range(2)]


@pytest.fixture
def export(tmp_path, monkeypatch, rsa_keys):
    monkeypatch.setenv("RIMM_KEYS", str(tmp_path / "keys"))
    save_key(tmp_path / "keys/ima.key", rsa_keys[0])
    (tmp_path / "image").mkdir()
    for name, content in CONTENTS.items():
        (tmp_path / "image" / name).write_bytes(content)
    rimmkit.allowlist.build(tmp_path / "list", tmp_path / "image")
    return lambda to="ima", **more: rimmkit.allowlist.export(
        tmp_path / "list", tmp_path / to, **more
    )


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_each_content_has_a_signature_in_the_kernels_form(export, tmp_path):
    made, files = export(), files_in(tmp_path / "ima")
    certificate = x509.load_der_x509_certificate(files["certificate.der"])
    key = certificate.public_key()
    identifier = certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    header, *lines = files["signatures"].decode().splitlines()
    assert (header, len(lines), made.signatures) == ("rimm-ima-signatures 1", 2, 2)
    for content in CONTENTS.values():
        value = bytes.fromhex(dict(map(str.split, lines))[hashlib.sha256(content).hexdigest()][2:])
        assert value[:9] == b"\3\2\4" + identifier.digest[-4:] + b"\1\0"
        key.verify(value[9:], content, padding.PKCS1v15(), hashes.SHA256())
    held = key.public_bytes(Encoding.DER, PublicFormat.PKCS1)
    assert made.key_digest == hashlib.sha256(held).hexdigest()
    assert not any(b"PRIVATE" in content for content in files.values())


def test_an_export_is_the_same_each_time_and_replaces_only_an_export(export, tmp_path):
    export()
    first = files_in(tmp_path / "ima")
    export()
    assert files_in(tmp_path / "ima") == first
    for taken in ("image", "list"):
        with pytest.raises(RimmError, match="is not an earlier export"):
            export(taken)
    assert files_in(tmp_path / "image") == CONTENTS


def test_an_altered_list_is_not_signed(export, tmp_path):
    (tmp_path / "list").write_text((tmp_path / "list").read_text().replace("/b", "/c"))
    with pytest.raises(RimmError, match="was altered"):
        export()
    assert not (tmp_path / "ima").exists()


def test_a_certificate_must_be_that_of_the_key(export, tmp_path, rsa_keys):
    own, other = map(ima.self_signed, rsa_keys)
    given = tmp_path / "given"
    saved = b"\xef\xbb\xbf" + own.public_bytes(Encoding.PEM).replace(b"\n", b"\r\n")
    for content in (saved, own.public_bytes(Encoding.DER)):
        given.write_bytes(content)
        export(certificate=given)
        assert (tmp_path / "ima/certificate.der").read_bytes() == own.public_bytes(Encoding.DER)
    dates = own.not_valid_before_utc, own.not_valid_after_utc
    bare = x509.CertificateBuilder(own.issuer, own.subject, own.public_key(), 1, *dates)
    for content, cause in [
        (other.public_bytes(Encoding.PEM), "of another key"),
        (bare.sign(rsa_keys[0], hashes.SHA256()).public_bytes(Encoding.DER), "no subject key"),
        (b"text", "is not a certificate"),
    ]:
        given.write_bytes(content)
        with pytest.raises(RimmError, match=cause):
            export(certificate=given)


def test_a_key_that_is_not_rsa_is_refused(export, tmp_path):
    save_key(tmp_path / "curve.key", new_key())
    with pytest.raises(RimmError, match="wrong kind of key"):
        export(ima_key=tmp_path / "curve.key")


def test_the_script_signs_by_content_and_no_name_misleads_it(export, tmp_path):
    """`setfattr` is a stand-in that shows what it was given."""
    export()
    (tools := tmp_path / "tools").mkdir()
    (tools / "setfattr").write_text('#!/bin/sh\ncat "${2#--restore=}"\n')
    (tools / "setfattr").chmod(0o755)
    image = tmp_path.resolve() / "image"
    (image / "b").write_bytes(b"altered")
    (image / "two\nlines").write_bytes(b"one")

    def sign(folder):
        command, path = ["sh", tmp_path / "ima/sign.sh", folder], f"{tools}:/usr/bin:/bin"
        return subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)

    lines = sign(image).stdout.splitlines()
    signed = sorted(line for line in lines if line.startswith("# file"))
    assert signed == [f"# file: {image}/a", f"# file: {image}/copy of a"]
    assert lines[-1].startswith("2 files signed, and 1 that")
    assert sign(tools).returncode == sign(tmp_path / "absent").returncode == 1
