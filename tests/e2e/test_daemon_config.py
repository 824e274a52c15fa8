"""`rimmd check` and `rimm node`. Nothing here contacts a node, a database or an output."""

import shutil

import pytest

from fleet_harness import PACK, Fleet, bundle
from harness import ROOT, rimm, rimmd
from rimmkit.compiling import bundle_for


@pytest.fixture
def fleet(tmp_path, kernel):
    with Fleet(tmp_path, kernel) as made:
        made.nodes["a"] = {"group": "all", "lab": "a"}
        yield made


def refusal(config):
    error = rimmd("check", config, "--json", status=2).json["error"]
    return error["cause"]


def test_the_example_of_50_nodes_is_valid_and_needs_its_signatures(tmp_path, kernel, kernel_612):
    config = shutil.copy(ROOT / "examples/fleet/rimmd.toml", tmp_path)
    keys, bundles = tmp_path / "keys", tmp_path / "bundles"
    rimmd("keys", "init", "--folder", keys)
    rimmd("hcm", "certify", tmp_path / "hcm", "--host", "localhost", "--credentials", keys / "tls")
    bundles.mkdir()
    for name, image in (("6.1", kernel), ("6.12", kernel_612)):
        compiled = bundle_for(["linux-core"], image)
        rimm("sign", shutil.copy(compiled, bundles / f"{name}.bundle"), env={"RIMM_KEYS": keys})
    checked = rimmd("check", config, "--json").json
    assert (checked["nodes"], checked["warnings"]) == (50, [])

    shutil.copy(bundle(kernel), bundles / "6.1.bundle")
    assert "6.1.bundle was altered" in refusal(config)
    (bundles / "6.1.bundle.sig").unlink()
    assert "no usable signature" in refusal(config)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "only format 1"),
        ({"budgit": {}}, "unknown field `budgit`"),
        ({"retention": 30}, "30 is not a time"),
        ({"alerts": {"repeat": "0s"}}, "is not a time"),
        ({"budget": {"bin_us": 2000}}, "from 1 to 1500 (ceiling_us)"),
        ({"budget": {"threat_bin_us": 100}}, "threat_bin_us is 100"),
        ({"budget": {"bins_per_second": 0.01}}, "would seem silent"),
        ({"oracle": "mysql://u:hunter2@localhost/x"}, "or a postgres:// URL"),
        ({"outputs": {"webhook": "localhost/hook"}}, "http:// or https://"),
        ({"outputs": {"webhook": "http://u:hunter2@siem.example/"}}, "in clear"),
        ({"alerts": {"stale_after_periods": 2}}, "from 3 to 1000"),
        ({"alerts": {"transients": {"within": 10}}}, "from 1 to `within`"),
        ({"outputs": {"jsonl": "nowhere/alerts.jsonl"}}, "nowhere"),
        ({"commands": [{"run": ["true"], "on": ["chagned"]}]}, "unknown variant `chagned`"),
        ({"overrides": {"watch.tabel": {"disable": True}}}, '"watch.tabel" names no Check'),
        ({"overrides": {"watch.*": {"disable": True}}}, "nothing is scheduled"),
        ({"groups": {"all": {"bundles": ["gone.bundle"]}}}, "gone.bundle"),
        ({"groups": {"all": {"parameters": {"pace": "1s"}}}}, "compiled into a Bundle"),
        ({"nodes": {"a": {"group": "al"}}}, 'no group "al"'),
        ({"nodes": {"a": {"hcm": "localhost:1"}}}, "exactly one of"),
        ({"nodes": {"b": {"group": "all", "lab": "./a"}}}, "same address"),
        ({"nodes": {'b"}': {"group": "all", "lab": "b"}}}, "must start with a letter"),
    ],
)
def test_a_mistake_is_named(fleet, changes, words):
    cause = refusal(fleet.daemon(**changes).config)
    assert words in cause
    assert "hunter2" not in cause


def test_a_token_crosses_the_network_in_clear_only_if_the_config_says_so(fleet, tmp_path):
    (tmp_path / "secret").write_text("sesame")
    site = fleet.daemon(outputs={"webhook": "http://siem.example/", "webhook_token_file": "secret"})
    assert "in clear" in refusal(site.config)
    site.configure(outputs={"webhook_secret_in_clear": True})
    rimmd("check", site.config)


def test_a_syntax_error_has_its_place_and_does_not_show_the_line(tmp_path):
    (config := tmp_path / "c.toml").write_text('\noracle = "postgres://u:hunter2@localhost" x\n')
    assert "c.toml:2:43: " in refusal(config)
    assert "hunter2" not in refusal(config)


def test_packs_are_compiled_with_the_sites_parameters(fleet):
    group = {"bundles": None, "packs": [PACK], "kernels": [{"image": fleet.kernel}]}
    site = fleet.daemon(groups={"all": group | {"parameters": {"watch": {"pase": "1s"}}}})
    assert "watch.pase" in refusal(site.config)


def test_editing_nodes_keeps_the_rest_of_the_file_as_it_was(tmp_path, kernel):
    text = (
        f"\ufeff# Ours.\r\n[groups.all]\r\nbundles = ['{bundle(kernel)}'] # one\r\n\r\n[nodes]\r\n"
    )
    (config := tmp_path / "c.toml").write_bytes(text.encode())
    config.chmod(0o640)
    rimm("node", "add", "web.1", "--lab", 'it\'s "here"', "-c", config, cwd=tmp_path)
    (node,) = rimm("node", "list", "--json", env={"RIMM_CONFIG": config}).json["nodes"]
    assert node == {"name": "web.1", "group": "all", "address": f'lab {tmp_path}/it\'s "here"'}
    assert rimmd("check", config, "--json").json["nodes"] == 1

    added = config.read_bytes()
    for wrong in (["web.1", "--lab=x"], ["b", "--hcm=no-port"], ["b", "--lab=x", "--group=other"]):
        rimmd("node", "add", *wrong, "-c", config, status=2)
    assert config.read_bytes() == added
    rimm("node", "remove", "web.1", "-c", config)
    assert (config.read_bytes(), config.stat().st_mode & 0o777) == (text.encode(), 0o640)
