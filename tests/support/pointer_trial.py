"""Redirects function pointers in a copy of a snapshot, and sees which of them a scan finds."""

from collections import Counter
from contextlib import closing, contextmanager

from harness import rimm
from pointer_census import Census
from rimm_compiler import api
from rimm_compiler.pack import shipped_pack
from rimm_compiler.plugins import load_catalog
from rimm_compiler.query.definitions import Definitions
from rimm_firmware.wire.machine import PAGE
from rimmkit.basics import SILENT
from rimmkit.querying import connected
from rimmkit.source import source_options
from snapshot_memory import SnapshotMemory

# In the module area, far above any module.
UNOWNED = 0xFFFF_FFFF_F000_0000
DIGEST_DIGITS = 64


class Trial:
    def __init__(self, memory, pointers, scan):
        self._memory, self.pointers, self._scan = memory, pointers, scan
        self.scans = 0
        # What is found with nothing redirected, such as BPF programs that nobody has approved.
        self.noise = self.findings()

    def findings(self):
        self.scans += 1
        return [finding for check in self._scan().checks.values() for finding in check["findings"]]

    def _found_together(self, pointers):
        """A finding must be at the pointer, or be a digest of a page that holds no other."""
        before = {one.address: self._memory.pointer(one.address) for one in pointers}
        for address in before:
            self._memory.point(address, UNOWNED)
        known = {None, *(finding.get("address") for finding in self.noise)}
        findings = [finding for finding in self.findings() if finding.get("address") not in known]
        for address, word in before.items():
            self._memory.point(address, word)
        words = {int(finding["address"], 16) & ~7 for finding in findings}
        digests = (x for x in findings if len(x.get("found") or "") == DIGEST_DIGITS)
        sharers = Counter(address // PAGE for address in before)
        pages = {int(finding["address"], 16) // PAGE for finding in digests}
        pages = {page for page in pages if sharers[page] == 1}
        return {one for one in pointers if one.address in words or one.address // PAGE in pages}

    def missed(self, pointers):
        """Those that are found neither all together, nor again with one in each page.

        The second try is needed because a digest covers a page, and one change can hide another.
        """
        waiting, missed = set(pointers) - self._found_together(pointers), set()
        while waiting:
            chosen = set({one.address // PAGE: one for one in sorted(waiting)}.values())
            missed |= chosen - self._found_together(chosen)
            waiting -= chosen
        return sorted(missed)


@contextmanager
def trial_of(packs, kernel, snapshot, folder, debug=None):
    """A scan after the trial must find no more than one before it."""
    bundle, target = folder / "packs.bundle", api.load_target(kernel)
    rimm("compile", *packs, "--kernel", kernel, "-o", bundle)
    definitions = Definitions(target, load_catalog(), shipped_pack)
    with connected(definitions, source_options(None, snapshot, []), SILENT) as machine:
        root = int(machine.node.page_table_root, 16)
        memory = SnapshotMemory(snapshot, folder / "edited.snapshot", root)
        pointers = Census(memory, definitions, machine, debug).pointers(packs)

    def scan():
        place = "--snapshot", memory.path, "--oracle", folder / "oracle"
        return rimm("scan", bundle, *place, "--json", status=None)

    with closing(memory):
        trial = Trial(memory, pointers, scan)
        assert not memory.is_mapped(UNOWNED)
        yield trial
        assert len(trial.findings()) == len(trial.noise)
