"""`rimm firmware`, short of building an image."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import rimm
from rimm_compiler.fetch.sources import fetch_edk2
from rimm_compiler.plugins import Catalog, load_catalog
from rimm_dsl.errors import RimmError
from rimm_firmware import build_firmware, build_hosted
from rimm_firmware.package import stm_resources, write_package
from rimm_firmware.policy import load_policy, read_root_key
from wire_client import new_key, point

PEM = serialization.Encoding.PEM
ROOT = new_key()


def public_pem(key):
    return key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


@pytest.fixture
def key(tmp_path):
    (tmp_path / "root.pub").write_bytes(public_pem(ROOT))
    return tmp_path / "root.pub"


def test_a_key_saved_on_windows_is_the_same_key(key):
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    assert read_root_key(key) == point(ROOT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"hello", "not a public key"),
        (public_pem(ec.generate_private_key(ec.SECP384R1())), "not a P-256 key"),
        (
            ROOT.private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            ),
            "must never enter firmware",
        ),
    ],
    ids=["text", "curve", "private"],
)
def test_a_wrong_key_is_refused(key, content, message):
    key.write_bytes(content)
    with pytest.raises(RimmError, match=message):
        build_firmware(key)


def test_a_folder_that_is_not_edk2_is_refused(key, tmp_path):
    done = rimm("firmware", "build", "--key", key, "--edk2", tmp_path, status=2)
    assert "not an EDK2 source tree" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_bin_us = 0", "max_bin_us"),
        ("max_bin = 5", "max_bin: Extra"),
        ('reveals = ["all"]', "reveals.0.*use `registers`, `msrs`"),
        ('reveals = ["patch-sites"]', "write `sites`"),
        ('reveals = ["memory"]', "write `bulk`"),
        ('msrs = [{name = "A\\n#x", index = 1, cpuid = [[1, "edx", 0]]}]', "msrs.0.name"),
        ('msrs = [{name = "A", index = 1, cpuid = []}]', "msrs.0.cpuid"),
        ("max_bin_us =", "line 1"),
    ],
)
def test_a_bad_policy_is_named(tmp_path, text, message):
    (tmp_path / "policy.toml").write_text(f"{text}\n")
    with pytest.raises(RimmError, match=f"policy.toml[: ].*{message}"):
        load_policy("board", tmp_path / "policy.toml")


def test_a_package_holds_its_sources_key_and_policy(key, tmp_path):
    (tmp_path / "policy.toml").write_bytes(b"\xef\xbb\xbfmax_bin_us = 150\r\nmsrs = []\r\n")
    rimm("firmware", "package", "--key", key, "--policy", "policy.toml", cwd=tmp_path)
    package = tmp_path / "RimmPkg"
    listed = (package / "Inspector.inf").read_text().split("[Sources]")[1].split("[")[0].split()
    assert {"Core/mailbox.c", "Driver/Inspector.c", "Plugins/rimm__memory.c"} <= set(listed)
    assert all((package / name).is_file() for name in listed)
    assert "CHIPSEC" in (package / "README.md").read_text()

    (tmp_path / "show.c").write_text("""#include <stdio.h>
        #include "rimm_inspector.h"
        int main() {
          const rimm_policy *p = &rimm_built_policy;
          printf("%u %u %zu ", p->max_bin_us, p->max_bins_per_minute, p->msr_count);
          for (int i = 0; i < 65; i++) printf("%02x", p->root_key[i]);
        }""")
    build = ["gcc", "-IRimmPkg/Include", "show.c", "RimmPkg/Core/rimm_policy.c"]
    subprocess.run(build, cwd=tmp_path, check=True)
    shown = subprocess.run(tmp_path / "a.out", capture_output=True, text=True).stdout
    assert shown == f"150 6000 0 {point(ROOT).hex()}"

    with pytest.raises(RimmError, match="exists already"):
        write_package(tmp_path, key)


def test_a_build_revokes_the_bem_keys_before_the_current_one(key, tmp_path):
    def min_serial(*options, **env):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        rimm("firmware", "package", "-o", folder, *options, env=env)
        text = (folder / "RimmPkg/Core/rimm_policy.c").read_text()
        return int(re.search(r"min_serial = (\d+)", text)[1])

    keys = tmp_path / "keys"
    for verb in ("init", "rotate", "rotate"):
        rimm("keys", verb, env={"RIMM_KEYS": keys})
    copy = shutil.copy(keys / "root.pub", tmp_path / "copy.pub")
    (tmp_path / "policy.toml").write_text("min_serial = 2\n")
    assert min_serial(RIMM_KEYS=keys) == 3
    assert min_serial("--key", keys / "root.pub") == 3
    assert min_serial("--key", copy, RIMM_KEYS=keys) == 3
    assert min_serial("--key", key, RIMM_KEYS=keys) == 0  # another root's
    assert min_serial("--policy", tmp_path / "policy.toml", RIMM_KEYS=keys) == 2

    (keys / "bem.cert").write_text("{}")
    with pytest.raises(RimmError, match=r"bem\.cert is not a certificate"):
        write_package(tmp_path, keys / "root.pub")


def test_the_stm_list_asks_only_for_what_the_primitives_read(key, tmp_path):
    policy, catalog = load_policy("board"), load_catalog()
    for name, ram, msrs in [
        ("register", False, False),
        ("memory", True, False),
        ("msr", False, True),
    ]:
        text = stm_resources(Catalog((catalog.find(name),)), policy)
        assert (b"RIMM_STM_RAM" in text, b"0xc0000082" in text) == (ram, msrs)

    package, headers = write_package(tmp_path, key), fetch_edk2() / "MdePkg/Include"
    text = """#include <Base.h>
        #include "RimmStmResources.h"
        int main() {
          return RIMM_STM_RAM(0, 1).RWXAttributes != 1 || mRimmStmMsrs[0].WriteMask != 0 ||
                 RIMM_STM_MAILBOX(0).Length != 0x40000 || RIMM_STM_PORT(0xB2, 1).Base != 0xB2;
        }"""
    (tmp_path / "use.c").write_text(text)
    includes = [f"-I{headers}", f"-I{headers}/X64", f"-I{package}/Include"]
    subprocess.run(["gcc", "-fshort-wchar", *includes, "use.c"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 0


def test_an_output_replaces_an_earlier_one_and_never_a_key(key, tmp_path):
    for _ in range(2):
        rimm("firmware", "hosted", "-o", tmp_path / "hosted")
    assert "is not a program" in rimm("firmware", "hosted", "-o", key, status=2).stderr
    assert read_root_key(key) == point(ROOT)


def test_the_hosted_program_is_built_once():
    program = build_hosted()
    assert build_hosted().stat().st_ino == program.stat().st_ino
    assert b"rimm-hosted --snapshot" in subprocess.run(program, capture_output=True).stdout
