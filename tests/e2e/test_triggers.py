"""The triggers of the dissertation's section 7.4.3, from SMM: a cheap Check spares a dear one."""

from contextlib import contextmanager

import pytest

from harness import rimm

pytestmark = pytest.mark.lab

CLEAR_WP = ("register", "cr0", "--clear", "bit(16)", "--cpu", 1)
PATCH_CODE = ("memory", "@__x64_sys_vhangup + 12", "--xor", 1)


@pytest.fixture(scope="module")
def bundle(kernel, tmp_path_factory):
    """linux-core, and the `and` reading alone, to show what that never measures."""
    folder = tmp_path_factory.mktemp("triggers")
    (folder / "alone.rimm").write_text(
        "import linux-core\ntrigger patched { detect write_protect and kernel_code }"
    )
    for name, pack in (("core", "linux-core"), ("alone", folder / "alone.rimm")):
        rimm("compile", pack, "--kernel", kernel, "-o", folder / name)
    return folder.joinpath


@contextmanager
def drilled(node, *drills):
    try:
        for kind, *arguments in drills:
            rimm("drill", kind, node.folder, *arguments)
        yield
    finally:
        rimm("drill", "undo", node.folder)


def evaluate(node, bundle, status):
    """Each trigger's status and the Checks it ran, and all the Checks that were measured."""
    done = rimm("scan", bundle, "--node", node.folder, "--triggers", "--json", status=status)
    triggers = {x["name"]: (x["status"], x["ran"]) for x in done.json["triggers"]}
    return triggers, set(done.checks)


def test_the_write_protect_trigger_in_both_readings(node, bundle):
    both, cheap = ["write_protect", "kernel_code"], ["write_protect"]
    assert evaluate(node, bundle("alone"), 0) == ({"patched": ("clear", cheap)}, set(cheap))

    with drilled(node, CLEAR_WP):
        triggers, _ = evaluate(node, bundle("core"), 1)
        assert triggers["code_tampering"] == ("detected", cheap)
        assert triggers["code_patched"] == ("clear", both)
    with drilled(node, PATCH_CODE):
        triggers, _ = evaluate(node, bundle("core"), 1)
        assert triggers["code_tampering"] == ("detected", both)
        assert triggers["code_patched"] == ("clear", cheap)
    with drilled(node, CLEAR_WP, PATCH_CODE):
        assert evaluate(node, bundle("alone"), 1)[0] == {"patched": ("detected", both)}

    assert evaluate(node, bundle("alone"), 0)[0] == {"patched": ("clear", cheap)}


def test_the_idt_trigger_measures_the_table_only_if_the_register_is_unchanged(node, tmp_path):
    pack, bundle = tmp_path / "idt.rimm", tmp_path / "bundle"
    pack.write_text("import linux-core\ntrigger hooked { detect idtr or idt }")
    rimm("compile", pack, "--kernel", node.kernel, "-o", bundle)
    # A Check that has just been baselined proves nothing, so the first scans are not yet clear.
    for _ in range(2):
        evaluate(node, bundle, None)
    clear = ({"hooked": ("clear", ["idtr", "idt"])}, {"idtr", "idt"})
    assert evaluate(node, bundle, 0) == clear

    with drilled(node, ("register", "idtr_limit", "--xor", "0x1000", "--cpu", 1)):
        assert evaluate(node, bundle, 1) == ({"hooked": ("detected", ["idtr"])}, {"idtr"})
    with drilled(node, ("memory", "@idt_table + 16 * 255", "--xor", "0x10")):
        assert evaluate(node, bundle, 1)[0] == {"hooked": ("detected", ["idtr", "idt"])}
    assert evaluate(node, bundle, 0) == clear
