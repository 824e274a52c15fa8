"""Whatever befalls a baseline, a changed node does not come out clean until an operator says so."""

import json
import sqlite3
from contextlib import closing

import pytest

from fleet_harness import ALIGNMENT, Fleet
from harness import rimm, rimmd
from hosted_process import hosted_program
from rimm_compiler.paths import cache_dir
from rimmkit.compiling import bundle_for

pytestmark = pytest.mark.lab

BIT = "measure register(cr0, mask: bit(18))"
WIDER = "measure register(cr0, mask: bit(18) | bit(16))"
EXPECTED = f"{BIT}\n expect bit(18)"


class Site:
    """One node, and a pack of one Check that a test can edit."""

    def __init__(self, fleet):
        self.node, self.kernel = fleet.node("a"), fleet.kernel
        self.pack, self.oracle = fleet.folder / "p.rimm", self.node.folder / "oracle.sqlite"
        self.edit(BIT)

    def edit(self, clauses):
        self.pack.write_text(f"check c {{\n {clauses}\n}}\n")
        self.bundle = bundle_for([str(self.pack)], self.kernel)

    def drill(self):
        self.node.flip_cr0(ALIGNMENT)

    def scan(self, *flags, status=None):
        return rimmd("scan", self.bundle, "--node", self.node.folder, *flags, status=status)

    def statuses(self, count=2):
        return [self.scan().statuses["c"] for _ in range(count)]

    def baseline(self, *words, status=0):
        return rimmd("baseline", *words, "--node", self.node.folder, status=status)

    def sql(self, statement):
        with closing(sqlite3.connect(self.oracle)) as database, database:
            return database.execute(statement).fetchall()

    def enrol_and_drill(self):
        assert self.statuses()[1] == "unchanged"
        self.drill()
        assert self.statuses(1) == ["changed"]


@pytest.fixture
def site(tmp_path, kernel, snapshot):
    with Fleet(tmp_path, kernel, snapshot) as fleet:
        yield Site(fleet)


def flip_a_key(data, page):
    data[data.index(b"local", page.start, page.stop)] ^= 1


def zero_the_last_sector(data, page):
    data[page.stop - 512 : page.stop] = bytes(512)


def cut_to_nothing(data, _page):
    data.clear()


@pytest.mark.parametrize("damage", [flip_a_key, zero_the_last_sector, cut_to_nothing])
def test_a_damaged_file_is_refused_until_the_operator_starts_afresh(site, damage):
    site.enrol_and_drill()
    ((number,),) = site.sql(
        "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_baselines_1'"
    )
    data = bytearray(site.oracle.read_bytes())
    damage(data, range((number - 1) * 4096, number * 4096))
    site.oracle.write_bytes(data)
    for _ in range(2):
        said = site.scan(status=2).output
        assert "is damaged" in said and "rimm baseline init" in said and "room" not in said

    site.drill()
    rimm("baseline", "init", "--node", site.node.folder)
    (kept,) = site.node.folder.glob("oracle.sqlite.damaged-*[0-9]")
    assert kept.read_bytes() == data
    assert site.statuses() == ["baselined", "unchanged"]


@pytest.mark.parametrize(
    "statement", ["DELETE FROM baselines", "UPDATE baselines SET entries = observed"]
)
def test_a_lost_row_is_an_error_until_it_is_accepted_or_imported(site, tmp_path, statement):
    site.enrol_and_drill()
    site.baseline("export", "-o", tmp_path / "backup.json")
    site.sql(statement)
    assert site.statuses() == ["error", "error"]
    assert "lost" in site.baseline("show").stdout
    site.baseline("import", tmp_path / "backup.json")
    assert site.statuses(1) == ["changed"]

    site.sql(statement)
    site.node.reboot()
    site.edit(WIDER)
    assert site.statuses() == ["error", "error"]
    site.baseline("accept", "c")
    assert site.statuses(1) == ["unchanged"]


def test_a_record_of_guards_is_out_of_sight_until_it_is_lost(site):
    site.edit(f"when read(@dmesg_restrict, width: 4) != 7\n {EXPECTED}")
    assert site.statuses() == ["unchanged", "unchanged"]
    assert site.baseline("show", "--json").json == {"baselines": []}
    site.sql("DELETE FROM baselines")
    assert site.statuses() == ["error", "error"]
    assert "absent -> 0x1" in site.baseline("show").stdout
    site.baseline("accept", "c")
    assert site.statuses(1) == ["unchanged"]


def test_a_known_node_does_not_start_afresh_unasked(site, tmp_path):
    site.enrol_and_drill()
    typo = tmp_path / "orcale.sqlite"
    for _ in range(2):
        assert str(site.oracle) in site.scan("--oracle", typo, status=2).output
    assert not typo.exists()

    for file in site.node.folder.glob("oracle.sqlite*"):
        file.unlink()
    for _ in range(2):
        assert "are lost" in site.scan(status=2).output
    site.baseline("init", "--oracle", typo)
    assert [site.scan("--oracle", typo).statuses["c"] for _ in "12"] == ["baselined", "unchanged"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (BIT, WIDER),
        (BIT, f"{BIT}\n baseline boot"),
        (f"{BIT}\n baseline kernel", BIT),
        (EXPECTED, BIT),
        (BIT, f"{BIT}\n expect [0, bit(18)]"),
    ],
    ids=["measure", "to-boot", "from-kernel", "to-baseline", "to-expect"],
)
def test_an_edit_waits_for_an_operator_while_a_mismatch_stands(site, before, after):
    site.edit(before)
    site.enrol_and_drill()
    site.edit(after)
    assert site.statuses() == ["changed", "changed"]
    held = site.scan(status=1).checks["c"]
    assert "rimm baseline accept" in held["reason"]
    site.baseline("accept", "c")
    assert set(held["against"]) <= set(site.scan(status=0).checks["c"]["against"])


def test_an_edit_takes_a_new_baseline_if_the_old_one_last_matched(site):
    site.enrol_and_drill()
    site.edit(WIDER)
    assert site.statuses(1) == ["changed"]
    site.edit(BIT)
    site.drill()
    assert site.statuses(1) == ["unchanged"]
    site.baseline("accept", "--all", status=2)
    site.edit(WIDER)
    assert site.statuses() == ["baselined", "unchanged"]


@pytest.mark.parametrize(("clause", "lasts"), [("", True), ("baseline boot", False)])
def test_only_a_match_with_the_same_baseline_answers_a_mismatch(site, clause, lasts):
    site.edit(f"{BIT}\n {clause}")
    site.enrol_and_drill()
    raised = site.scan(status=1).checks["c"]["against"]
    site.node.reboot()
    assert site.statuses() == ["unchanged" if lasts else "baselined", "unchanged"]
    assert (set(raised) <= set(site.scan(status=0).checks["c"]["against"])) == lasts


@pytest.mark.parametrize("boot", ["", "0e"], ids=["node", "earlier-boot"])
@pytest.mark.parametrize("cpus", [1, 4])
def test_a_released_baseline_of_another_count_of_cpus_still_judges(site, tmp_path, cpus, boot):
    site.scan()
    site.baseline("export", "-o", file := tmp_path / "file.json")
    (one,) = json.loads(file.read_text())["baselines"]
    one["fingerprint"] = one["fingerprint"].partition("/")[0] + f"/{cpus}cpus"
    one["values"] = {f"cpu{n}/0x0": one["values"]["cpu0/0x0"] for n in range(cpus)}
    file.write_text(json.dumps({"format": 1, "baselines": [one | {"boot": boot}]}))
    for old in site.node.folder.glob("oracle.*"):
        old.unlink()
    site.baseline("import", file)

    site.node.flip_cr0(ALIGNMENT, cpu=0)
    assert [found["cpu"] for found in site.scan(status=1).checks["c"]["findings"]] == [0]
    site.node.flip_cr0(ALIGNMENT, cpu=0)
    assert site.statuses(1) == ["unchanged"]


def test_snapshots_baselines_move_out_of_the_cache(site, snapshot, tmp_path):
    flags = ["--snapshot", snapshot, "--hosted", hosted_program()]
    cached = tmp_path / "cache/snapshots.sqlite"
    cached.parent.mkdir()
    rimmd("scan", site.bundle, *flags, "--oracle", cached, status=2)
    for shared in cache_dir().iterdir():
        if shared.is_dir():
            (cached.parent / shared.name).symlink_to(shared)
    env = {"RIMM_CACHE": cached.parent, "XDG_STATE_HOME": tmp_path / "state"}
    for _ in range(2):
        done = rimm("scan", site.bundle, "--snapshot", snapshot, "--json", env=env)
        assert done.statuses == {"c": "unchanged"}
        assert not list(cached.parent.glob("snapshots.*"))
    assert (tmp_path / "state/rimmkit/snapshots.sqlite").stat().st_mode & 0o077 == 0
