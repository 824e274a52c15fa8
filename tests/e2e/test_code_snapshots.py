"""Changes to a snapshot's kernel code, through the real runtime and the hosted Inspector."""

import random
from collections import Counter

import numpy as np
import pytest

from fleet_harness import Fleet
from harness import rimm
from rimm_compiler.os.linux.code.build import Builder
from rimm_compiler.os.linux.code.forms import Rule, Space
from rimm_compiler.os.linux.image.bzimage import payload_of
from rimm_compiler.target.compression import decompress
from snapshot_edit import EditedSnapshot
from tag_spy import TagSpy
from waiting import until

pytestmark = pytest.mark.lab

PACK = """
check text { measure code(@_stext .. @_etext) }
check tracing { measure tracing() }
"""
CALL, JUMP = b"\xe8", b"\xe9"
IN_DATA = {"IDT gate", "option string"}
A_SCAN = 250  # changed pages: a report lists up to 256 one by one


@pytest.fixture(scope="module")
def _edited(snapshot_612, kernel_612, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    with EditedSnapshot(snapshot_612, kernel_612, PACK, folder) as edited:
        yield edited


@pytest.fixture
def edited(_edited):
    yield _edited
    _edited.undo()


@pytest.fixture(scope="module")
def reference(_edited):
    return Builder(_edited.target).kernel()[0]


def sites_of(reference, kind):
    numbers = [n for n, shape in enumerate(reference.shapes) if shape.kind == kind]
    return reference.sites[np.isin(reference.sites["shape"], numbers)]


def is_legal(edited, reference, site):
    """The rules that need nothing but the image, worked out apart from the runtime."""
    base = edited.target.link_base
    code = edited.read(base + int(site["at"]), int(site["end"] - site["at"]))

    def holds(hole):
        value = int.from_bytes(code[hole.at : hole.at + hole.width], "little", signed=True)
        value += int(site["at"]) + hole.at + hole.width - hole.delta
        if hole.rule == Rule.FUNCTION:
            return value in (reference.pads if hole.delta else reference.functions)
        wanted = {Rule.AT: hole.offset, Rule.OWN: int(site["operand"])}.get(hole.rule)
        return hole.relative and hole.space == Space.KERNEL and value == wanted

    for form in reference.shapes[site["shape"]].forms:
        blanked = bytearray(code)
        for hole in form.holes:
            blanked[hole.at : hole.at + hole.width] = bytes(hole.width)
        if blanked == form.code and all(map(holds, form.holes)):
            return True
    return False


def seeded_changes(edited, reference):
    """Batches of (offset, site): 500 inside sites, of each kind in turn, and 500 outside."""
    rng, size = random.Random(5), edited.address("_etext") - edited.target.link_base
    kinds = sorted({shape.kind for shape in reference.shapes} - IN_DATA)
    by_kind = [sites_of(reference, kind) for kind in kinds]
    batches, turn = [{} for _ in range(1000 // A_SCAN)], 0
    for batch in batches:
        while len(batch) < A_SCAN:
            if len(batch) % 2:
                turn += 1
                site = rng.choice(by_kind[turn % len(kinds)])
                offset = rng.randrange(site["at"], site["end"])
            else:
                site, offset = None, rng.randrange(size)
                before = reference.sites[
                    np.searchsorted(reference.sites["at"], offset, "right") - 1
                ]
                if before["at"] <= offset < before["end"]:
                    continue
            batch.setdefault(offset >> 12, (offset, site))
    return [list(batch.values()) for batch in batches]


class Watcher:
    """A daemon that knows the tags of another copy of the snapshot, where changes are repeated."""

    def __init__(self, fleet, spy, edited):
        self.node, self.spy, self.edited = fleet.node("a"), spy, edited
        groups = fleet.group("check text { every 1s measure code(@_stext .. @_etext) }")
        self.daemon = fleet.daemon(groups=groups, budget={"bins_per_second": 500}).start()
        assert self.daemon.measured("a", "text", 1)["status"] == "unchanged"
        self.clean = set(spy.given())

    def repeat(self, addresses):
        with self.node.lock:
            for address in addresses:
                byte = self.edited.read(address, 1)
                self.node.inspector.write(self.edited.physical(address), byte)

    def finds(self, addresses, findings):
        """An alert counts all of its findings, and lists a few."""
        self.repeat(addresses)

        def details():
            found = (alert["detail"] for alert in self.daemon.alerts(kind="changed"))
            return [detail for detail in found if detail["finding_count"] == len(findings)]

        (detail,) = until(details)
        assert {f["address"] for f in detail["findings"]} <= {f["address"] for f in findings}
        runs = {address + self.edited.slide & ~0x3FFF for address in addresses}
        assert runs <= {at for at, _ in set(self.spy.given()) - self.clean}

    def clears(self, addresses):
        self.repeat(addresses)
        until(lambda: not self.daemon.alerts())


@pytest.fixture
def watcher(edited, snapshot_612, kernel_612, tmp_path, monkeypatch):
    with Fleet(tmp_path, kernel_612, snapshot_612) as fleet:
        yield Watcher(fleet, TagSpy(monkeypatch, tmp_path / "tags"), edited)


def test_a_thousand_changed_bytes_are_each_found_unless_legal(edited, reference, watcher):
    rng, base, found, legal = random.Random(6), edited.target.link_base, Counter(), Counter()
    for batch in seeded_changes(edited, reference):
        expected = {}
        for offset, site in batch:
            edited.write(
                base + offset, bytes([edited.read(base + offset, 1)[0] ^ rng.randint(1, 255)])
            )
            if site is None:
                expected[offset & ~4095, None] = offset
            elif is_legal(edited, reference, site):
                legal[reference.shapes[site["shape"]].kind] += 1
            else:
                expected[int(site["at"]), reference.shapes[site["shape"]].kind] = offset
        findings = edited.scan(status=1).checks["text"]["findings"]
        reported = {(int(f["address"], 16) - edited.slide - base, f.get("site")) for f in findings}
        assert reported == set(expected)
        found.update(kind for _, kind in reported)
        addresses = [base + offset for offset, _ in batch]
        watcher.finds(addresses, findings)
        edited.undo()
        watcher.clears(addresses)
    print(f"found {dict(found)}, legal {dict(legal)}")
    assert found[None] == 500 and found.total() + legal.total() == 1000
    assert len(found) == 1 + 13 and legal.total() < 20


def test_an_option_string_may_be_split_at_its_commas_and_no_more(
    snapshot_612, kernel_612, reference, tmp_path
):
    pack = "check data { measure code(@__start_rodata .. @__start_ro_after_init) }"
    with EditedSnapshot(snapshot_612, kernel_612, pack, tmp_path) as edited:
        site = sites_of(reference, "option string")[0]
        at = edited.target.link_base + int(site["at"])
        whole = edited.read(at, int(site["end"] - site["at"]))
        edited.write(at, whole.replace(b",", b"\0"))
        assert edited.scan().statuses == {"data": "unchanged"}
        edited.write(at, b"?")
        (finding,) = edited.scan(status=1).checks["data"]["findings"]
        assert finding["site"] == "option string"


def test_redirections_that_nothing_registered_are_found(edited, reference):
    base, other = edited.target.link_base, edited.address("__x64_sys_getpid")
    entries = sites_of(reference, "ftrace site")["at"]
    hooks = {
        "__x64_sys_vhangup": (JUMP, other, "leads to __x64_sys_getpid"),
        "vfs_read": (CALL, other, "leads to __x64_sys_getpid"),
        "tcp_sendmsg": (CALL, edited.address("ftrace_caller"), "leads to ftrace_caller"),
        "do_exit": (b"\xcc", other, "stays half patched"),
    }
    for name, (opcode, to, _) in hooks.items():
        site = base + int(entries[np.searchsorted(entries, edited.address(name) - base)])
        edited.branch(site, opcode, to)
    # A jump over ordinary code, as a kprobe would leave it.
    edited.branch(edited.address("__x64_sys_reboot") + 9, JUMP, other)

    done = edited.scan(status=1)
    assert done.statuses == {"text": "changed", "tracing": "unchanged"}
    findings = done.checks["text"]["findings"]
    at_sites = {f["symbols"][0]: f["message"] for f in findings if f.get("site") == "ftrace site"}
    assert len(at_sites) == len(hooks)
    for name, (_, _, words) in hooks.items():
        (message,) = (m for at, m in at_sites.items() if edited.address(at) == edited.address(name))
        assert words in message
    assert any("__x64_sys_reboot" in f["symbols"][:4] for f in findings if "site" not in f)


@pytest.mark.full
def test_an_indirect_branch_may_lead_only_to_a_thunk_for_its_own_register(edited, reference):
    """Against indirect target selection, the kernel makes such thunks outside its image."""
    base, thunk = edited.target.link_base, edited.address("empty_zero_page")
    through_rax = edited.address("__x86_indirect_thunk_rax") - base
    site = next(
        base + int(site["at"])
        for site in sites_of(reference, "retpoline site")
        if (form := reference.shapes[site["shape"]].forms[0]).code.startswith(CALL)
        and form.holes[0].offset == through_rax
    )
    edited.branch(site, CALL, thunk)
    edited.write(thunk, b"\xff\xe0\xcc")
    assert edited.scan().statuses["text"] == "unchanged"
    edited.write(thunk, b"\xff\xe1\xcc")
    assert edited.scan(status=1).checks["text"]["findings"][0]["site"] == "retpoline site"


@pytest.mark.full
def test_a_live_patch_is_reported_by_function_and_owner(edited):
    at, head = edited.target.types.offsetof, edited.address("klp_ops")
    operations = edited.address("empty_zero_page")
    patch = operations + 2048
    rings = [(head, operations + at("klp_ops.node"))]
    rings += [(operations + at("klp_ops.func_stack"), patch + at("klp_func.stack_node"))]
    for one, other in rings:
        for link in (0, 8):
            edited.point(one + link, other)
            edited.point(other + link, one)
    edited.point(patch + at("klp_func.old_func"), edited.address("vfs_read"))
    edited.point(patch + at("klp_func.new_func"), edited.address("vfs_write"))
    (finding,) = edited.scan(status=1).checks["tracing"]["findings"]
    assert (finding["site"], finding["symbols"], finding["owner"]) == (
        "live patch",
        ["vfs_read"],
        "vfs_write",
    )


@pytest.mark.full
def test_a_kernel_that_differs_everywhere_gives_one_account_and_no_flood(edited, reference):
    for site in sites_of(reference, "return site")[::40]:
        edited.write(edited.target.link_base + int(site["at"]), b"\x0f\x0b")
    findings = edited.scan(status=1).checks["text"]["findings"]
    assert "in a way that the compiler does not know" in findings[0]["message"]
    assert len(findings) < 30


def test_an_unknown_site_table_is_an_error_that_names_it(snapshot_612, kernel_612, tmp_path):
    elf = decompress(payload_of(kernel_612.read_bytes(), "kernel"), "kernel")
    (tmp_path / "vmlinux").write_bytes(elf.replace(b"\0.return_sites\0", b"\0.novel_table0\0"))
    (tmp_path / "checks.rimm").write_text(PACK)
    place = ["--kernel", tmp_path / "vmlinux", "--snapshot", snapshot_612]
    done = rimm("scan", tmp_path / "checks.rimm", *place, "--json", status=2)
    text = done.checks["text"]
    assert (text["status"], text["findings"]) == ("error", [])
    assert "the site table .novel_table0 is of an unknown kind" in text["reason"]
    assert "W606" in done.stderr


def test_inspect_states_how_much_is_not_validated(edited):
    assert "0 of 16,777,216 bytes are not validated" in rimm("inspect", edited.bundle).stdout


def test_a_module_without_a_file_is_reported_unless_allowed(snapshot_612, kernel_612, tmp_path):
    files = tmp_path / "modules"
    files.mkdir()
    (files / "loop.ko.xz").symlink_to(next(kernel_612.parent.rglob("loop.ko.xz")))
    pack = tmp_path / "modules.rimm"
    pack.write_text("param known = []\ncheck modules { measure module_code(allow: known) }")
    scan = ["scan", pack, "--kernel", kernel_612, "--snapshot", snapshot_612, "--json"]
    scan += ["--modules", files]
    findings = rimm(*scan, status=1).checks["modules"]["findings"]
    assert "the module dummy is loaded, and there is no file for it" in [
        f["message"] for f in findings
    ]
    assert not rimm(*scan, "--set", 'known=["*"]', status=None).checks["modules"]["findings"]

    (files / "dummy.ko.xz").write_bytes(b"\xfd7zXZ\0 cut short")
    done = rimm(*scan, "--set", 'known=["a*"]', status=None)
    assert "the module dummy cannot be judged" in done.checks["modules"]["reason"]
