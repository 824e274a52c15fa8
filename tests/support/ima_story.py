"""A lab guest with IMA on: clean, an unlisted program, a disguised entry, clean again."""

from guest_programs import allow_busybox, install_idler, start
from guides import commands
from harness import rimm
from rimm_compiler.loading import load_target

(_WRITE_POLICY,) = [line for line in commands("files") if "ima/policy" in line]
START_IMA = f"{_WRITE_POLICY} && /bin/busybox true"
UNLINK = """
import linux-files as files

test "a dropped entry is seen" {
  tamper unlink(files.measurements, where: position(ima_queue_entry) == 1)
  expect files.ima_history changed
}

test "a list that is emptied is seen" {
  tamper pointer(@ima_measurements, to: @ima_measurements)
  expect files.ima_appraisal changed
}
"""


def ima_story(node, folder):
    """Turns IMA on, which only a reboot undoes."""
    allowed = allow_busybox(folder)
    node.exec(
        "mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security;"
        + START_IMA
    )
    first = node.scan("linux-files", *allowed).statuses
    assert (first["ima_appraisal"], first["ima_history"]) == ("unchanged", "baselined")

    (folder / "unlink.rimm").write_text(UNLINK)
    place = ("--kernel", node.kernel, "--node", node.folder, "--json")
    tests = rimm("test", "linux-files", folder / "unlink.rimm", *allowed, *place).json["tests"]
    assert [test["status"] for test in tests].count("passed") == 7

    install_idler(node)
    node.exec(f"kill {start(node, '/tmp/idler')}")
    checks = node.scan("linux-files", *allowed, status=1).checks
    (finding,) = checks["ima_appraisal"]["findings"]
    digest = node.exec("sha256sum /tmp/idler")
    assert (finding["label"], finding["found"]) == ("/tmp/idler", digest.split()[0])
    assert checks["running_code"]["status"] == checks["ima_history"]["status"] == "unchanged"

    # The new entry has joined the history, so disguising it is seen as well.
    link = int(finding["address"], 16) + load_target(node.kernel).types.offsetof(
        "ima_queue_entry.entry"
    )
    (read,) = rimm("drill", "memory", node.folder, hex(link), "--json").json["drills"]
    rimm("drill", "memory", node.folder, hex(read["changes"][0]["old"]), "--xor", 1)
    history = node.scan("linux-files", status=1).checks["ima_history"]
    assert [finding["label"] for finding in history["findings"]] == ["/tmp/idler"]
    rimm("drill", "undo", node.folder)
    assert node.scan("linux-files").statuses["ima_history"] == "unchanged"
    node.assert_alive()
