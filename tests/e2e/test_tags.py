"""A daemon verifies memory again by keyed tags, and keeps them to itself."""

import base64
import json

import pytest

from harness import rimm
from rimm_compiler.loading import load_target
from tag_spy import TagSpy
from waiting import until

pytestmark = pytest.mark.lab

PACK = """
check by_image { every 1s measure code(@_stext, length: 256KiB) }
check by_baseline { every 1s measure memory(@_stext + 256KiB, length: 256KiB) }
"""
CHANGES = {"by_image": 0x21FFF, "by_baseline": 0x61FFF}


def spellings(tag):
    yield from (tag, tag.hex().encode(), tag.hex().upper().encode(), tag[::-1].hex().encode())
    for separator in ", ", ",":
        yield separator.join(map(str, tag)).encode()
    for skipped in range(3):
        yield base64.b64encode(tag[skipped:][:12])


def test_changes_are_found_through_tags_and_no_tag_leaves_the_daemon(
    fleet, kernel, tmp_path, tmp_path_factory, monkeypatch
):
    spy = TagSpy(monkeypatch, tmp_path_factory.mktemp("spy") / "tags")
    node, groups = fleet.node("a"), fleet.group(PACK)
    scan = ["scan", groups["all"]["bundles"][0], "--node", node.folder, "--json"]
    signed = rimm(*scan, "--sign-bins", "--evidence", tmp_path / "scan.evidence", status=0)
    assert spy.given() == []

    symbols, found = load_target(kernel).symbols, signed.json["node"]
    text = int(found["page_table_root"], 16) - symbols.address("init_top_pgt")
    text += symbols.address("_stext")

    def flip():
        with node.lock:
            for offset in CHANGES.values():
                (byte,) = node.inspector.read(text + offset, 1)
                node.inspector.write(text + offset, bytes([byte ^ 0x55]))

    daemon = fleet.daemon(groups=groups, outputs={"jsonl": tmp_path / "messages"}).start()
    for name in CHANGES:
        assert daemon.measured("a", name, 3)["status"] == "unchanged"
    before = set(spy.given())
    assert len(before) == len(dict(before)) == 32

    flip()
    alerts = until(lambda: len(both := daemon.alerts(kind="changed")) == 2 and both)
    base = int(found["kernel_base"], 16)
    for alert in alerts:
        (finding,) = alert["detail"]["findings"]
        offset = CHANGES[alert["subject"].partition(".")[2]]
        assert int(finding["address"], 16) >> 12 == base + offset >> 12
    changed = {at - base for at, _ in set(spy.given()) - before}
    assert changed == {offset & ~0x3FFF for offset in CHANGES.values()}

    paths = "status?checks=true", "alerts?all=true", "nodes/a/history", "audit"
    told = [json.dumps(daemon.ask(f"/api/{path}")) for path in paths]
    told += [daemon.request("/metrics")[1], json.dumps(daemon.rimmd("baseline", "show"))]
    flip()
    until(lambda: not daemon.alerts())
    assert daemon.stop() == 0
    flip()
    told.append(rimm(*scan, status=1).output)

    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {".sqlite", ".log", ".evidence"} <= {path.suffix for path in files}
    everything = b"".join([*(path.read_bytes() for path in files), *map(str.encode, told)])
    assert alerts[0]["detail"]["findings"][0]["address"].encode() in everything
    for tag in {tag for _, tag in spy.given()}:
        assert not any(spelling in everything for spelling in spellings(tag))
