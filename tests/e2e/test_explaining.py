"""Findings that explain themselves, and the formats in which they go to other tools."""

import copy
import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import capstone
import jsonschema
import pytest

import rimmkit
from browser import SCREENS, chromium, fits, keep_screenshots, set_screen
from guest_hooks import attach_bpf, booted_with_bpf
from harness import FORMATS, rimm, rimmd
from mock_node import MockNode
from published_schemas import assert_ocsf, assert_sarif
from rimm_compiler.loading import load_target
from rimm_firmware.wire import ENUMS
from snapshot_edit import EditedSnapshot

pytestmark = pytest.mark.lab

PACK = """
check entry {
  title "The entry is the image's"
  description "Why it matters."
  severity critical
  tags ["attack.t1014", "attack.t1205.002", "attack.persistence"]
  references ["https://attack.mitre.org/techniques/T1014/"]
  measure code(extent(@__x64_sys_acct))
}
check body { measure code(extent(@acct_process)) }
check inside { measure code(extent(@acct_collect)) }
check table { measure code(extent(@sys_call_table)) }
check handlers {
  message "{label} of {symbol} leads into {owner} {{sic}}"
  measure pointers(@tcp_prot, field: proto, within: @_stext .. @_etext)
}
trigger hooked { detect entry or table }
"""
HANDLERS = PACK[PACK.index("check handlers") : PACK.index("trigger")]
JUMP = b"\xe9"
HOSTILE = [
    '<script>document.title="owned"</script>',
    '"><img src=x onerror="document.title=1"><b id="owned">',
    "</td></table></style></title><!-- {{ 7*7 }} {0} [a](https://example.invalid) &amp;",
    "a\u202eb\x1b[2J\n\0\u00e9" + "W" * 300,
]


def instructions(target, name):
    """The offset and the bytes of each instruction of a function."""
    symbol = target.symbols.get(name)
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    return [
        (x.address, bytes(x.bytes)) for x in decoder.disasm(target.read(symbol.address, 200), 0)
    ]


class Scene:
    """A snapshot with five inert changes, and its report."""

    def __init__(self, edited, kernel):
        self.edited, self.kernel, at = edited, kernel, edited.address
        where = rimmkit.eval("@dummy::dummy_change_carrier", kernel, snapshot=edited.path)
        self.in_module = where.value - edited.slide
        edited.branch(at("__x64_sys_acct"), JUMP, self.in_module)
        # A push of one register becomes that of another.
        body = instructions(edited.target, "acct_process")
        self.push = next(offset for offset, code in body if code == b"\x53")
        edited.write(at("acct_process") + self.push, b"\x51")
        # A jump that starts inside an instruction, to the unmapped end of the modules' area.
        body = instructions(edited.target, "acct_collect")
        self.inside = next(at + 3 for at, code in body if code.startswith(b"\x65\x48\x8b"))
        edited.branch(at("acct_collect") + self.inside, JUMP, 0xFFFFFFFFFE000000 - edited.slide)
        # No function starts at an odd address, so the pointer's first byte changes in any build.
        edited.point(at("sys_call_table") + 8 * 163, at("__x64_sys_getpid") + 1)
        self.handler = edited.target.types.offsetof("proto.diag_destroy")
        edited.point(at("tcp_prot") + self.handler, self.in_module)
        self.done = edited.scan(status=1)
        self.file = edited.path.with_name("report.json")
        self.file.write_text(self.done.stdout)

    def finding(self, check, done=None):
        (only,) = (done or self.done).checks[check]["findings"]
        return only

    def scan(self, *flags, status=1):
        place = ["--snapshot", self.edited.path]
        return rimm("scan", self.edited.bundle, *place, *flags, status=status)


@pytest.fixture(scope="module")
def scene(kernel, snapshot, tmp_path_factory):
    with EditedSnapshot(snapshot, kernel, PACK, tmp_path_factory.mktemp("scene")) as edited:
        yield Scene(edited, kernel)


def changed_lines(explained, check):
    (case,) = (one for one in explained.cases if one.subject.name == check)
    lines = [
        line for listing in case.findings[0].listings for line in listing.lines if line.changed
    ]
    return [(x.place, x.expected and x.expected.text, x.found and x.found.text) for x in lines]


def test_a_finding_names_its_place_its_target_and_the_owner(scene):
    checks = ("entry", "body", "inside", "table", "handlers")
    owners = [scene.finding(check).get("owner") for check in checks]
    assert owners == ["module dummy", None, "none", "kernel", "module dummy"]
    assert [scene.finding(check)["explanation"]["place"]["name"] for check in checks] == [
        "__x64_sys_acct",
        f"acct_process+{scene.push:#x}",
        f"acct_collect+{scene.inside:#x}",
        "sys_call_table+0x518",
        f"tcp_prot+{scene.handler:#x}",
    ]
    handler = scene.finding("handlers")
    said = f"diag_destroy of tcp_prot+{scene.handler:#x} leads into module dummy {{sic}}"
    assert handler["message"] == scene.done.checks["handlers"]["reason"] == said
    assert handler["cause"] == "the pointer leads outside the allowed ranges"


def test_the_expected_and_the_found_instruction_stand_side_by_side(scene):
    explained = rimmkit.explain(scene.file, kernel=scene.kernel)
    jump = "jmp dummy::dummy_change_carrier (module dummy)"
    assert changed_lines(explained, "entry") == [
        ("__x64_sys_acct", "nop dword ptr [rax + rax]", jump)
    ]
    assert changed_lines(explained, "body") == [
        (f"acct_process+{scene.push:#x}", "push rbx", "push rcx")
    ]
    assert changed_lines(explained, "inside")[-1][2] == "jmp 0xfffffffffe000000 (no owner)"
    assert changed_lines(explained, "table") == [
        ("sys_call_table+0x518", "__x64_sys_acct", "__x64_sys_getpid+0x1")
    ]
    side_by_side = r"> __x64_sys_acct +nop dword .* +jmp dummy\+0x[0-9a-f]+ \(module dummy\)"
    assert re.search(side_by_side, scene.scan().stdout)
    shown = rimm("explain", scene.file, "entry").stdout
    assert re.search(side_by_side, shown) and "Why it matters." in shown and "push rcx" not in shown


def test_a_module_that_has_left_the_list_owns_nothing_and_its_code_is_shown(scene):
    edited = scene.edited
    head = edited.address("modules")
    before = edited.read(head, 16)
    try:
        edited.point(head, head)
        edited.point(head + 8, head)
        hidden = edited.scan(status=1)
        # A list that cannot be read says nothing about what has no owner.
        edited.write(head, (0x1000).to_bytes(8, "little"))
        broken = edited.scan(status=1)
    finally:
        edited.write(head, before)
    assert scene.finding("handlers", hidden)["owner"] == "none"
    (case,) = rimmkit.explain(hidden.json, "handlers").cases
    (listing,) = case.findings[0].listings
    assert not listing.compares and listing.lines[0].found.text.startswith("nop")
    assert "owner" not in scene.finding("handlers", broken)
    assert broken.statuses == scene.done.statuses


def test_a_firmware_that_reveals_no_sites_gives_the_finding_without_bytes(scene, tmp_path):
    mask = sum(ENUMS["reveal"][kind] for kind in ("registers", "msrs", "translations", "pointers"))
    with closing(MockNode(tmp_path / "node", scene.edited.path, "--reveals", str(mask))) as node:
        done = rimm("scan", scene.edited.bundle, "--node", node.folder, "--json", status=1)
    assert "excerpts" not in scene.finding("table", done)["explanation"]
    assert scene.finding("handlers", done)["owner"] == "module (name withheld)"
    assert "dummy" not in done.stdout


def test_a_modules_data_and_functions_are_named_on_a_newer_kernel(
    kernel_612, snapshot_612, tmp_path
):
    pack = HANDLERS + "check modules { measure module_code() }"
    with EditedSnapshot(snapshot_612, kernel_612, pack, tmp_path) as edited:
        wanted = {"diag_destroy": "dummy_xmit", "rehash": "dummy_netdev_ops"}
        symbols = ", ".join(f"@dummy::{name}" for name in wanted.values())
        places = rimmkit.eval(f"[{symbols}]", kernel_612, snapshot=edited.path).value
        for field, place in zip(wanted, places, strict=True):
            offset = edited.target.types.offsetof(f"proto.{field}")
            edited.point(edited.address("tcp_prot") + offset, place - edited.slide)
        done = edited.scan(status=1)
    found = {x["label"]: x["explanation"]["leads_to"] for x in done.checks["handlers"]["findings"]}
    assert found["diag_destroy"]["name"] == "dummy::dummy_xmit"
    assert found["rehash"]["name"].startswith("dummy[rodata]+0x")
    (case,) = rimmkit.explain(done.json, kernel=kernel_612).cases
    assert {x.leads_to.name for x in case.findings} == {f"dummy::{x}" for x in wanted.values()}


@pytest.mark.full
def test_a_bpf_program_owns_its_code_as_measured_from_smm(kernel_612, tmp_path):
    (pack := tmp_path / "own.rimm").write_text(HANDLERS)
    offset = load_target(kernel_612).types.offsetof("proto.diag_destroy")
    with booted_with_bpf(kernel_612, tmp_path) as node:
        attach_bpf(node)
        address, _, name, *_ = node.exec("grep -m1 ' bpf_prog_.*bpf]' /proc/kallsyms").split()
        node.scan(pack)
        rimm("drill", "memory", node.folder, f"@tcp_prot + {offset}", "--value", f"0x{address}")
        (finding,) = node.scan(pack, status=1).checks["handlers"]["findings"]
        assert finding["owner"] == f"BPF program {name}"
        named = rimm("target", address, "--kernel", kernel_612, "--node", node.folder).stdout
        assert f"in the BPF program {name}" in named
        rimm("drill", "undo", node.folder)
        node.scan(pack)
        node.assert_alive()


def test_the_json_has_its_time_and_what_the_author_wrote(scene):
    report, entry = scene.done.json, scene.done.checks["entry"]
    assert abs(datetime.fromisoformat(report["time"]) - datetime.now(UTC)) < timedelta(hours=2)
    assert (report["node"]["name"], report["packs"][0]["name"]) == (
        str(scene.edited.path),
        "checks",
    )
    assert entry["attack"] == ["T1014", "T1205.002"] and len(entry["tags"]) == 3
    assert entry["references"] == ["https://attack.mitre.org/techniques/T1014/"]


def test_ocsf_is_valid_and_has_each_change(scene):
    events = scene.scan("--format", "ocsf").json
    for event in events:
        assert_ocsf(event)
    with pytest.raises(jsonschema.ValidationError):
        assert_ocsf(events[0] | {"severity_id": 7})
    names = [event["finding_info"]["analytic"]["name"] for event in events]
    assert names == [f"checks.{name}" for name in [*scene.done.checks, "hooked"]]
    assert len({event["finding_info"]["uid"] for event in events}) == len(events)
    first = events[0]
    assert (first["severity"], first["evidences"]) == (
        "Critical",
        [{"data": scene.finding("entry")}],
    )
    assert first["finding_info"]["attacks"][1]["sub_technique"] == {"uid": "T1205.002"}
    assert first["time"] >= datetime.fromisoformat(scene.done.json["time"]).timestamp() * 1000


def test_sarif_is_valid_and_has_each_finding(scene):
    log = scene.scan("--format", "sarif").json
    assert_sarif(log)
    (run,) = log["runs"]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    assert [rules[x["ruleIndex"]]["id"] for x in results] == [x["ruleId"] for x in results]
    assert len(results) == 6 and run["invocations"][0]["executionSuccessful"]
    assert (results[0]["ruleId"], results[0]["level"]) == ("checks.entry", "error")
    assert results[0]["locations"][0]["logicalLocations"][0]["name"] == "__x64_sys_acct"
    assert rules[0]["properties"]["attack"] == ["T1014", "T1205.002"]


def test_only_a_scan_that_verified_something_looks_clean_in_any_format(scene):
    clean = scene.edited.first_scan.json
    unverified = clean | {"outcome": {"exit_status": 2, "reason": "Nothing was verified."}}
    failed = copy.deepcopy(scene.done.json)
    failed["checks"][1] |= {"status": "error", "reason": "it is unmapped", "findings": []}
    for report, says in ((clean, ""), (unverified, "Nothing was verified"), (failed, "unmapped")):
        explained = rimmkit.explain(report)
        events, log = (json.loads(explained.export(format)) for format in ("ocsf", "sarif"))
        for event in events:
            assert_ocsf(event)
        assert_sarif(log)
        (invocation,) = log["runs"][0]["invocations"]
        assert bool(events) == bool(says) != invocation["executionSuccessful"]
        assert all(
            says in text for text in (str(events), str(invocation), explained.export("html"))
        )


def test_what_the_site_file_approves_is_suppressed_and_still_shown(scene, tmp_path):
    (pack := tmp_path / "own.rimm").write_text(
        "check hiding { measure value(@kptr_restrict, width: 4) expect 2 }"
    )
    site, place = (
        tmp_path / "site.toml",
        ["--kernel", scene.kernel, "--snapshot", scene.edited.path],
    )
    found = rimm("scan", pack, *place, "--json", status=1)
    assert "rimm approve" in rimmkit.explain(found.json).export("html")
    (report := tmp_path / "report.json").write_text(found.stdout)
    rimm("approve", "--report", report, "--site", site, "--reason", "a debugging host")

    explained = rimmkit.explain(rimm("scan", pack, *place, "--site", site, "--json").json)
    (event,), log = (json.loads(explained.export(format)) for format in ("ocsf", "sarif"))
    assert_ocsf(event)
    assert_sarif(log)
    (result,) = log["runs"][0]["results"]
    assert (event["status"], event["is_alert"]) == ("Suppressed", False)
    assert "a debugging host" in result["suppressions"][0]["justification"]
    assert "a debugging host" in explained.export("html")


def hostile(report, text):
    """The report, with `text` wherever a node or a pack chooses the words."""
    report = copy.deepcopy(report)
    report["node"] |= {"name": text, "caveats": [text]}
    report["alerts"] = [{"kind": "hcm", "message": text}]
    for check in report["checks"]:
        check |= dict.fromkeys(("title", "description", "reason"), text)
        check |= {"tags": [text], "false_positives": [text]}
        check["references"] += [text, "javascript:alert(1)", f"https://example.invalid/{text}"]
        for finding in check["findings"]:
            finding |= dict.fromkeys(("message", "label", "owner", "found", "site"), text)
            known = finding["explanation"]
            for named in filter(
                None, [known["place"], known.get("leads_to"), *known.get("names", ())]
            ):
                named |= {"name": text, "owner": text}
    return report


def test_the_page_is_one_file_in_which_hostile_labels_stay_text(scene, tmp_path):
    page = tmp_path / "report.html"
    tags = "return [...document.querySelectorAll('*')].map(one => one.tagName)"
    links = "return [...document.links].map(one => one.getAttribute('href'))"
    with chromium(tmp_path) as browser:

        def show(content):
            page.write_text(content, "ascii")
            browser.get(page.as_uri())
            assert browser.execute_script("return performance.getEntriesByType('resource')") == []
            for screen in SCREENS:
                set_screen(browser, screen)
                assert fits(browser, screen)
            return browser.execute_script("return document.body.innerText")

        text = show(scene.scan("--format", "html").stdout)
        keep_screenshots(browser, "report")
        assert all(x in text for x in ("push rbx", "push rcx", "module dummy", "T1014", "hosted"))

        show(rimmkit.explain(hostile(scene.done.json, "a b")).export("html"))
        harmless = browser.execute_script(tags), browser.execute_script(links)
        assert not {"SCRIPT", "IMG", "LINK"} & set(harmless[0])
        assert {x for x in harmless[1] if x[0] != "#"} == set(
            scene.done.checks["entry"]["references"]
        )
        for label in HOSTILE:
            explained = rimmkit.explain(hostile(scene.done.json, label))
            text = show(explained.export("html"))
            assert (browser.execute_script(tags), browser.execute_script(links)) == harmless
            assert browser.title.startswith("rimmkit: ") and "\u202e" not in text
            assert text.count(label if label.isprintable() else r"a\u202eb\x1b[2J\n\x00é") > 20


def test_hostile_labels_stay_text_in_the_other_formats(scene, tmp_path):
    (file := tmp_path / "hostile.json").write_text(
        json.dumps(hostile(scene.done.json, "".join(HOSTILE)))
    )
    explained = rimmkit.explain(file)
    for event in json.loads(explained.export("ocsf")):
        assert_ocsf(event)
    assert_sarif(log := json.loads(explained.export("sarif")))
    assert r"{{0}} \[a\](" in log["runs"][0]["results"][0]["message"]["text"]
    assert rimm("explain", file).stdout.replace("\n", "").isprintable()


def test_verify_and_explain_show_the_findings_in_evidence(scene, tmp_path):
    scene.scan("--sign-bins", "--evidence", evidence := tmp_path / "scan.evidence")
    shown = rimmd("verify", evidence, status=1).stdout
    for check in scene.done.checks:
        assert scene.finding(check)["message"] in shown
    assert "owner module dummy" in shown and "detected  checks/hooked" in shown
    explained = rimmkit.explain(evidence)
    assert changed_lines(explained, "body") and "rimm verify" in explained.notes[0]


def test_a_report_opens_as_any_release_or_shell_saved_it(scene, tmp_path):
    for sample in FORMATS.glob("evidence-*.json"):
        assert "</html>" in rimmkit.explain(sample).export("html")
    wanted, saved = rimmkit.explain(scene.file).to_json(), tmp_path / "saved.json"
    for encoding in ("utf-16", "utf-8-sig"):
        saved.write_text(scene.done.stdout, encoding, newline="\r\n")
        assert rimmkit.explain(saved).to_json() == wanted

    for content, says in [
        ("", "not JSON"),
        (scene.done.stdout[:2000], "not JSON"),
        ("[]", "neither"),
        ('{"error": {"cause": "no kernel"}}', "no kernel"),
        (scene.done.stdout.replace('"found": "e9', '"found": "z'), "excerpts.0.found"),
    ]:
        saved.write_text(content)
        with pytest.raises(rimmkit.RimmError, match=says):
            rimmkit.explain(saved)
    for arguments, says in [((scene.edited.path,), "not JSON"), ((scene.file, "entri"), "`entri`")]:
        with pytest.raises(rimmkit.RimmError, match=says):
            rimmkit.explain(*arguments)
