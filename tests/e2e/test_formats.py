"""Samples of what an operator stores. Later releases must open them, so they never change.

docs/reference/formats.md lists every format. Their parts' tests open the other samples.
"""

import shutil
import sqlite3
import tomllib
from contextlib import closing

import pytest

from harness import FORMATS, ROOT, rimm, rimmd
from rimm_firmware.policy import load_policy, read_root_key


@pytest.fixture
def keys(tmp_path):
    """Git does not keep a file's mode, and a private key that others can read is refused."""
    folder = shutil.copytree(FORMATS / "throwaway-keys-1", tmp_path / "keys")
    for private in folder.rglob("*.key"):
        private.chmod(0o600)
    return folder


def test_a_key_folder_of_format_1_opens(keys):
    shown = rimm("keys", "show", "--folder", keys, "--json").json
    assert (shown["root"], shown["bem_serial"]) == ("ce0b233034a7bbbe7e233e04f489f42b", 1)
    assert len(read_root_key(keys / "root.pub")) == 65


def test_a_kept_authority_certifies_another_hcm(keys, tmp_path):
    rimm("hcm", "certify", tmp_path / "hcm", "--host", "hcm.example", "--credentials", keys / "tls")
    kept = FORMATS / "throwaway-keys-1/tls/ca.pem"
    assert (tmp_path / "hcm/ca.pem").read_bytes() == kept.read_bytes()


def test_a_config_of_format_1_opens_with_its_keys_and_a_signed_bundle(keys, tmp_path):
    shutil.copy(FORMATS / "web-1.bundle.sig", tmp_path / "web.bundle.sig")
    shutil.copy(ROOT / "tests/formats/version-1.bundle", tmp_path / "web.bundle")
    shutil.copy(FORMATS / "web-1.pub", tmp_path / "bundle.pub")
    config = shutil.copy(FORMATS / "rimmd-1.toml", tmp_path)
    assert rimmd("check", config, "--json").json["nodes"] == 2


def test_a_kept_signing_key_signs(keys, tmp_path):
    bundle = shutil.copy(ROOT / "tests/formats/version-1.bundle", tmp_path)
    rimm("sign", bundle, "--key", keys / "bundle.key")
    assert "is signed" in rimm("sign", bundle, "--verify", FORMATS / "web-1.pub").stdout


def test_an_oracle_of_schema_2_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "oracle.sqlite")) as database:
        database.executescript((FORMATS / "oracle-2.sql").read_text())
    (config := tmp_path / "site.toml").write_text('oracle = "oracle.sqlite"\n')

    def ask(*words, status=0):
        return rimm(*words, "--config", config, "--json", status=status).json

    alerts = {alert["kind"]: alert for alert in ask("alerts", status=1)["alerts"]}
    assert alerts["changed"]["acknowledged_by"] == "operator@site"
    assert alerts["changed"]["detail"]["findings"][0]["expected"] == "0x40000"
    assert alerts["detected"]["subject"] == "watch.unprotected"
    assert len(ask("alerts", "audit")["audit"]) == 19
    assert len(ask("baseline", "show")["baselines"]) == 2
    shown = rimm("baseline", "show", "alignment", "--config", config).stdout
    assert "0x40000 -> 0x0" in shown


@pytest.mark.parametrize("schema", [3, 4])
def test_an_oracle_with_seals_opens_with_them_intact(tmp_path, schema):
    with closing(sqlite3.connect(tmp_path / "oracle.sqlite")) as database:
        database.executescript((FORMATS / f"oracle-{schema}.sql").read_text())
    (config := tmp_path / "site.toml").write_text('oracle = "oracle.sqlite"\n')
    alerts = rimm("alerts", "--config", config, "--json", status=1).json["alerts"]
    assert {alert["kind"] for alert in alerts} == {"changed", "detected"}
    shown = rimmd("baseline", "show", "--config", config).stdout
    assert "0x40000 -> 0x0" in shown
    assert "lost" not in shown


def test_a_folders_note_of_format_1_says_where_its_baselines_are(tmp_path):
    shutil.copy(FORMATS / "oracle-note-1.json", tmp_path / "oracle.json")
    said = rimmd("baseline", "show", "--node", tmp_path, status=2).stderr
    assert "are in /var/lib/rimmkit/oracle.sqlite" in said


def test_there_is_a_sample_of_the_latest_schema(tmp_path):
    rimm("baseline", "import", FORMATS / "baselines-1.json", "--node", tmp_path)
    with closing(sqlite3.connect(tmp_path / "oracle.sqlite")) as database:
        (latest,) = database.execute("SELECT MAX(version) FROM schema_version").fetchone()
    assert (FORMATS / f"oracle-{latest}.sql").exists()


def test_a_firmware_policy_of_format_1_opens():
    sample = FORMATS / "policy-1.toml"
    written = tomllib.loads(sample.read_text())
    written.pop("format", None)
    read = load_policy("board", sample).model_dump(mode="json", exclude_unset=True)
    assert written.items() <= read.items()
