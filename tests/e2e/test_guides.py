"""Every command in the guides and the README is run as it is written, or is listed with a reason.

The page `NAME.md` is followed by `test_NAME`.
"""

import json
import re
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from guides import PAGES, Reader, assert_shown, blocks, commands
from harness import ROOT, rimm
from lab_nodes import booted
from qemu_monitor import dump_guest
from rimm_compiler.paths import cache_dir
from rimm_lab.initramfs import busybox
from rimm_lab.rimmd import root_public_key
from rimm_lab.xen import fetch_xen
from waiting import until

NOT_RUN = {
    "README": {
        "./dev demo": "it sets the machine up; test_demo.py runs the demo itself",
        "./dev test": "it is what runs this test",
        "rimm scan linux-core linux-hidden": "it needs a dump; test_wheel.py runs it on one",
    },
    "bmc": {
        "sudo apt-get install": "./dev test --full installs these",
        "runtime/relay/cross-build": "test_bmc_relay_lab.py runs it",
    },
    "files": {
        "printf 'measure": "it is for the monitored machine; ima_story.py runs it in a guest",
    },
    "blocking": {
        "sh ima/": "it is for the monitored machine; test_ima_enforcing.py runs it in a guest",
        "rimm scan": "it needs a node that enforces; test_ima_enforcing.py scans one",
    },
}


def name_of_test(page):
    return f"test_{page.lower().replace('-', '_')}"


@pytest.mark.parametrize("page", PAGES)
def test_each_command_is_run_or_listed(page):
    listed, lines = NOT_RUN.get(page, {}), commands(page)
    assert [start for start in listed if not any(x.startswith(start) for x in lines)] == []
    if name_of_test(page) not in globals():
        unlisted = [line for line in lines if not line.startswith(tuple(listed))]
        assert unlisted == [], f"write {name_of_test(page)}, or add these to NOT_RUN"


@pytest.fixture
def read(request, tmp_path, kernel):
    """Opens a page in a folder that holds `vmlinuz`. The test must follow its own to the end."""
    (home := tmp_path / "home").mkdir()
    (home / "vmlinuz").symlink_to(kernel)
    (home / "modules").symlink_to(kernel.with_name("modules"))
    # The lab's firmware knows these keys. Those that a page makes stay out of the user's folder.
    (keys := tmp_path / "keys").mkdir()
    usual = root_public_key().parent
    for name in ("root.pub", "bem.key", "bem.cert"):
        shutil.copy(usual / name, keys)
    readers = {}

    def opened(page, folder=home, env=None, instead=None):
        places = {"RIMM_KEYS": keys, "RIMM_CACHE": cache_dir(), **(env or {})}
        reader = Reader(page, folder, places, NOT_RUN.get(page, ()), instead)
        readers[name_of_test(page)] = stack.enter_context(reader)
        return reader

    failed_before = request.session.testsfailed
    with ExitStack() as stack:
        yield opened
    assert request.session.testsfailed > failed_before or readers[request.node.name].finished


@pytest.fixture(scope="module")
def node(kernel):
    """Not the shared one: a new Oracle alerts on the forgeries that other tests have sent it."""
    with booted(kernel, "--cpu", "max,la57=off") as running:
        yield running


def lend(node, folder):
    """Make `folder` lead to a running node, with an Oracle of its own."""
    folder.mkdir()
    for name in ("hcm.sock", "lab.json", "lab.lock"):
        (folder / name).symlink_to(node.folder / name)


def texts(page, language="text"):
    return "".join(block.text for block in blocks(page) if block.language == language)


@pytest.mark.lab
@pytest.mark.full
def test_rules(read):
    assert "failed" not in read("rules").finish()


@pytest.mark.lab
def test_readme(read):
    reader = read("README")
    (reader.folder / "example.rimm").write_text(texts("README", "rimm"))
    reader.up_to("rimm lab down")
    assert "1 passed" in reader.run("rimm test example.rimm --kernel vmlinuz --node node").stdout
    assert "unchanged" in reader.finish()


@pytest.mark.full
@pytest.mark.timeout(7200)
def test_install(read, tmp_path):
    # Only the cargo folder is shared, to spare a release build of every dependency.
    env = {"CARGO_TARGET_DIR": ROOT / "runtime/target"}
    reader = read("install", env=env, instead={"~/": f"{tmp_path}/"})
    reader.run(f"git -C {ROOT} archive HEAD | tar x")
    reader.finish()
    assert reader.run("~/rimmkit/bin/rimmd --version").stdout.startswith("rimmd ")
    reader.run("cd / && ~/rimmkit/bin/rimm check linux-core")


@pytest.mark.lab
@pytest.mark.full
def test_dumps(read, node):
    reader = read("dumps")
    (reader.folder / "guest.sock").symlink_to(node.folder / "qmp.sock")
    dump = dump_guest(node.folder / "qmp.sock", reader.folder / "memory.dump")
    assert "unchanged" in reader.finish()
    dump.unlink()


@pytest.mark.lab
@pytest.mark.full
def test_tutorial(read):
    reader = read("tutorial")
    output = reader.finish()
    for shown in ("1 passed", "2 passed", "/nonexistent", "exit status 1", "One sweep"):
        assert shown in output
    reader.run("sed -i s/@modprobe_path/@modprobe_pth/ loader.rimm")
    assert_shown(texts("tutorial"), reader.run("rimm check loader.rimm --kernel $KERNEL", 1).stdout)


@pytest.mark.lab
@pytest.mark.full
def test_lab(read):
    reader, xen = read("lab"), fetch_xen()
    for name in (xen, Path(f"{xen}.map")):
        (reader.folder / name.name).symlink_to(name)
    reader.up_to("rimm drill register")
    reader.up_to("rimm scan")
    reader.step(status=1)
    assert "smep" in reader.output
    # The later sections each start from a node that is up, or from none.
    reader.up_to("rimm lab exec")
    reader.run("rimm lab up node --kernel vmlinuz")
    reader.up_to("rimm lab up node --kernel xen.efi")
    reader.run("rimm lab down node")
    assert "Xen" in reader.finish()


@pytest.mark.lab
@pytest.mark.full
@pytest.mark.timeout(3600)
def test_quiet(read):
    reader = read("quiet")
    reader.up_to("rimm scan")
    reader.step(status=1)
    assert "sd_devices" in reader.output
    assert "1 passed" in reader.finish()
    approved = re.findall(r'^check = "(.+)"', (reader.folder / "rimm-site.toml").read_text(), re.M)
    assert set(approved) == {"linux-hooks.bpf_programs", "linux-core.tracing"}


@pytest.mark.lab
def test_testing(read):
    assert "1 passed" in read("testing").finish()


def test_kernel_updates(read, kernel):
    reader = read("kernel-updates")
    (reader.folder / "kernels").mkdir()
    (reader.folder / "kernels/vmlinuz").symlink_to(kernel)
    assert re.search(r"^6\.1\.\S+ +[1-9][\d,]* +/\S+/kernels/vmlinuz$", reader.finish(), re.M)


def test_kernels(read):
    reader = read("kernels", instead={"/boot/vmlinuz-$(uname -r)": "vmlinuz"})
    assert "Linux 6.1" in reader.finish()


def test_publishing(read):
    reader = read("publishing")
    reader.finish()
    assert "yanked" in reader.run("rimm info my-checks --registry community").stdout


def test_running_a_registry(read):
    reader = read("running-a-registry")
    reader.finish()
    roles = reader.run("rimm registry roles community --json").json["roles"]
    assert [role["threshold"] for role in roles if role["role"] == "root"] == [2]


@pytest.mark.full
def test_recovery(read, tmp_path):
    reader = read("recovery", env={"RIMM_CACHE": tmp_path / "cache", "XDG_STATE_HOME": tmp_path})

    def at_site(command, status=0):
        return reader.run(f"(cd site && rimm {command})", status).stdout

    reader.up_to("rimm registry revoke")
    at_site("check acme-core")
    reader.run("cp -r site idle && rm -r idle/rimm_packs")
    reader.up_to("rimm registry rotate")
    reader.run("rm -r $RIMM_KEYS/registries/*/online")
    reader.run("rimm registry refresh community", 2)
    reader.up_to("(cd site && rimm update &&")
    assert "withdrawn" in at_site("install --locked --offline", 2)
    reader.finish()
    assert "withdrawn" in at_site("add acme-core@0.1.1", 2)
    # Another machine, whose lock file still names the thief's release.
    fresh = f"cd idle && RIMM_CACHE={tmp_path}/new XDG_STATE_HOME={tmp_path}/new"
    assert "withdrawn" in reader.run(f"({fresh} rimm install --locked)", 2).stdout
    assert reader.run("ls idle/rimm_packs").stdout.startswith("linux-settings@")
    reader.run("rimm registry verify community")


def test_consuming(read, tmp_path):
    operator = read("running-a-registry")
    operator.up_to("rimm registry site")
    (project := operator.folder / "project").mkdir()
    output = read("consuming", project, {"RIMM_CACHE": tmp_path / "cache"}).finish()
    assert "Added linux-settings" in output
    assert "[registries.community]" in (project / "rimm.lock").read_text()


@pytest.mark.lab
@pytest.mark.full
def test_primitives(read):
    reader = read("primitives")
    assert "vhangup_entry" in reader.finish()
    reader.run("rimm plugin test detour")


@pytest.mark.lab
@pytest.mark.full
def test_references(read):
    output = read("references").finish()
    for passed in ("a changed digit is seen", "a changed entry is seen", "a changed path is seen"):
        assert re.search(f"passed +pack +{passed}", output)


def test_porting(read):
    reader = read("porting")
    shutil.copy(root_public_key(), reader.folder)
    (reader.folder / "board.toml").write_text("max_bin_us = 150\n")
    reader.finish()
    for included in ("Rimm.dsc.inc", "Rimm.fdf.inc", "Library/SwDispatch.inf"):
        assert (reader.folder / "path/to/edk2/RimmPkg" / included).is_file()


@pytest.mark.lab
@pytest.mark.full
def test_bmc(read):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    reader = read("bmc", instead={"7466": port})
    reader.up_to("rimm lab up")
    config = reader.folder / "rimm-hcm.toml"
    config.write_text(config.read_text().replace("7466", port))
    # A reader types more slowly than the programs start.
    reader.up_to("rimm lab reset")
    until(lambda: reader.run("rimmd hcm probe 127.0.0.1:7466", None).status == 0)
    reader.up_to("rimm scan")
    until((reader.folder / "server/hcm.sock").exists)
    assert "unchanged" in reader.finish()


@pytest.mark.lab
@pytest.mark.full
def test_in_band(read):
    reader = read("in-band")
    reader.finish()
    assert (reader.folder / "node/attestation-key.json").is_file()
    assert (reader.folder / "path/to/edk2/RimmPkg/Rimm.dsc.inc").is_file()
    assert (reader.folder / "rimm-agent").read_bytes().startswith(b"\x7fELF")


@pytest.mark.lab
def test_operations(read, node):
    reader = read("operations")
    lend(node, reader.folder / "node")
    reader.up_to("rimmd check")
    with (reader.folder / "rimmd.toml").open("a") as config:
        config.write('[api]\nlisten = "127.0.0.1:0"\n')
    try:
        # A reader types more slowly than the daemon works.
        status = reader.up_to("rimm status")
        until(lambda: reader.run(status, None).status == 0)
        alerts = reader.up_to("rimm alerts")
        until(lambda: "changed" in reader.run(alerts, None).stdout)
        reader.step(status=1)
        reader.finish()
    finally:
        reader.run("kill %1; wait", None)
        rimm("drill", "undo", node.folder)
    assert '"changed"' in (reader.folder / "alerts.jsonl").read_text()


@pytest.mark.lab
def test_baselines(read, node):
    reader = read("baselines")
    scan = "rimm scan linux-settings --kernel vmlinuz --node node"
    lend(node, reader.folder / "node")
    (reader.folder / "trusted").symlink_to("node")
    (reader.folder / "rimmd.toml").write_text(
        '[groups.web]\npacks = ["linux-settings"]\nkernels = [{ image = "vmlinuz" }]\n'
        '[nodes]\nweb-07 = { group = "web", lab = "node" }\n'
    )
    reader.run(scan, None)
    try:
        reader.run("rimm drill memory node @kernel_locked_down --value 1")
        reader.run(scan, 1)
        reader.finish()
        reader.run(scan)
    finally:
        rimm("drill", "undo", node.folder)
    assert "lockdown" in reader.run("rimm baseline show -c rimmd.toml --node web-07").stdout


@pytest.mark.lab
def test_files(read, node):
    reader = read("files", instead={"/srv/image": "image"})
    reader.run(f"mkdir -p image/usr image/opt && cp {busybox()} image/usr")
    lend(node, reader.folder / "node")
    assert "running_code" in reader.finish()


def test_blocking(read):
    reader = read("blocking", instead={"/srv/image": "image"})
    reader.run(f"mkdir -p image/usr && cp {busybox()} image/usr")
    assert "--set ima_keys=" in reader.finish()


@pytest.mark.lab
@pytest.mark.full
def test_case_study(read):
    output = read("case-study").finish()
    assert output.count("exit status 1") == 4
    assert_shown(texts("case-study"), output)


@pytest.mark.lab
@pytest.mark.full
def test_dump_study(read):
    reader = read("dump-study")
    reader.finish()
    (reader.folder / "guest.elf").unlink()
    report = json.loads((reader.folder / "report.json").read_text())
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert (report["node"]["transport"], statuses["module_code"]) == ("dump", "unchanged")
    assert "jmp dummy::dummy_change_carrier" in (reader.folder / "report.html").read_text()
