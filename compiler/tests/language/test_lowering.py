import hashlib
import struct

import pytest

from harness import rimm
from rimm_compiler import api
from rimm_compiler.plugins import load_catalog

IDT = "measure memory(@idt_table, length: 4KiB)"


def primitives(plan, owner):
    return [
        plan["primitives"][x["primitive"]]["name"].removeprefix("rimm/") for x in owner["steps"]
    ]


def test_a_check_with_every_clause(plan, placed):
    (check,) = plan(
        f"""check idt {{
          title "T" description "D" severity high priority 5 every 30s tags ["a"]
          references "r" false_positives ["f"] sample 10% granule 16 baseline kernel settle 2s
          {IDT}
        }}"""
    )["checks"]
    assert len(check.pop("fingerprint")) == 32
    (step,) = check.pop("steps")
    assert step["span"] == {"start": placed("idt_table"), "length": 4096}
    assert (step["split"], step["granule"]) == (True, 16)
    assert check == {
        "pack": "checks",
        "name": "idt",
        "title": "T",
        "description": "D",
        "severity": "high",
        "priority": 5,
        "every_ms": 30_000,
        "tags": ["a"],
        "references": ["r"],
        "false_positives": ["f"],
        "sample": 10,
        "settle_ms": 2000,
        "live": True,
        "judge": {"kind": "baseline", "scope": "kernel"},
    }


def test_the_fingerprint_follows_what_is_measured_and_nothing_else(plan):
    def fingerprint(text):
        return plan(text)["checks"][-1]["fingerprint"]

    plain = fingerprint(f"check a {{ {IDT} }}")
    assert fingerprint(f'check x {{ measure msr(1) }} check a {{ title "T" {IDT} }}') == plain
    assert fingerprint(f"check a {{ {IDT.replace('4KiB', '2KiB')} }}") != plain


def test_expect_takes_values_ranges_and_strings(plan, placed):
    text = 'check c { measure value(@jiffies) expect [1, [@_stext + 1 .. @_etext], "a"] }'
    assert plan(text)["checks"][0]["judge"]["any_of"] == [
        {"value": 1},
        {"low": placed("_stext", 1), "high": placed("_etext")},
        {"bytes": "61"},
    ]


def test_a_false_when_skips_with_the_reason_and_resolves_nothing_else(plan):
    first, second = plan(
        """check a { when has(@_stext) and has(@absent) measure memory(@absent, length: 8) }
           check b { when false otherwise "no need" measure memory(@absent, length: 8) }"""
    )["checks"]
    assert first["skipped"] == "this kernel has no symbol `absent`"
    assert second["skipped"] == "no need"
    assert "steps" not in first and "judge" not in first


def test_a_when_that_only_a_scan_can_decide_becomes_a_step(plan):
    text = 'check a { when read(@jiffies) != 0 otherwise "idle" measure register(cr0) }'
    _, guard, _ = plan(text)["checks"][0]["steps"]
    assert guard["only"] == ["eq", ["eq", ["word", 0, 0], 0], 0]
    assert guard["if_empty"] == {"status": "skipped", "reason": "idle"}


def test_a_per_cpu_variable_is_found_through_each_cpus_offset(plan, placed, target):
    whole = plan("check gdt { measure memory(percpu(@gdt_page), length: 128) }")
    (check,) = whole["checks"]
    assert (primitives(whole, check), check["per_cpu"]) == (["value", "memory"], True)
    slot = ["add", ["add", ["base"], ["mul", ["cpu"], 8]], placed("__per_cpu_offset")[2]]
    assert check["steps"][0]["relocations"][0]["value"] == slot
    start = ["add", ["word", 0, 0], target.symbols.address("gdt_page")]
    assert check["steps"][1]["span"]["start"] == start


def test_a_pointer_that_is_used_twice_is_read_once(plan):
    whole = plan("let p = deref(deref(@modules)) check c { measure value(p) expect p + 1 }")
    (check,) = whole["checks"]
    assert primitives(whole, check) == ["value"] * 3
    assert check["judge"]["any_of"] == [{"value": ["add", ["word", 1, 0], 1]}]


def test_the_judged_step_is_last_even_if_the_expected_value_needs_it_too(plan):
    (check,) = plan("check c { measure value(@modules) expect deref(deref(@modules)) }")["checks"]
    assert len(check["steps"]) == 3 and check["steps"][2] == check["steps"][0]


def test_loops_make_checks_and_their_tests(plan):
    whole = plan(
        """for r in [cr0, cr3] { for n in 0 .. 2 {
             let name = "${r}_${n}"
             check "${name}" { measure register(r, mask: bit(n)) }
             test "${name} is seen" { tamper register(r, xor: bit(n)) expect "${name}" changed }
           } }"""
    )
    assert [x["name"] for x in whole["checks"]] == ["cr0_0", "cr0_1", "cr3_0", "cr3_1"]
    assert [x["expect"][0]["check"] for x in whole["tests"]] == [0, 1, 2, 3]
    assert len({x["fingerprint"] for x in whole["checks"]}) == 4


def test_triggers_keep_their_written_order(plan):
    (trigger,) = plan(
        """for n in ["a", "b", "c"] { check "${n}" { measure msr(1) } }
           trigger t { every 5s detect c or b and (a or c) escalate [a, b] on fleet for 10m
                       escalate c for 1s }
           trigger elsewhere { when false detect a }"""
    )["triggers"]
    a, b, c = ({"check": n} for n in range(3))
    assert trigger["detect"] == {"or": [c, {"and": [b, {"or": [a, c]}]}]}
    assert trigger["escalate"] == [
        a | {"scope": "fleet", "for_ms": 600_000},
        b | {"scope": "fleet", "for_ms": 600_000},
        c | {"scope": "node", "for_ms": 1000},
    ]


@pytest.mark.parametrize(
    ("tamper", "changes"),
    [
        ("physical(8, xor: 0x100)", [{"address": 8, "width": 2, "xor": 256}]),
        (
            "memory(8, value: 1, width: 4)",
            [{"address": 8, "width": 4, "clear": 2**32 - 1, "set": 1}],
        ),
        ("pointer(8, to: 9)", [{"address": 8, "width": 8, "clear": 2**64 - 1, "set": 9}]),
        ("register(cr0, clear: bit(16))", [{"name": "cr0", "clear": 65536}]),
        ("msr(0x176, set: 4)", [{"index": 0x176, "set": 4}]),
        ("page(8, writable: true, executable: true)", [{"address": 8, "set": 2, "clear": 2**63}]),
        (
            'memory(8, text: "12345678")',
            [
                {"address": 8, "width": 8, "clear": 2**64 - 1, "set": 0x3837363534333231},
                {"address": 16, "width": 1, "clear": 255, "set": 0},
            ],
        ),
    ],
)
def test_tampers(plan, tamper, changes):
    text = f'check c {{ {IDT} }} test "t" {{ tamper {tamper[:-1]}, cpu: 1) expect c changed }}'
    kind = tamper.partition("(")[0].replace("pointer", "memory")
    wanted = {"cpu": 1, "steps": [], "changes": [{"kind": kind} | change for change in changes]}
    assert plan(text)["tests"][0]["tampers"] == [wanted]


def test_a_test_is_skipped_with_the_check_that_it_needs(plan):
    needs, mentions = plan(
        f"""check c {{ {IDT} }}
            check gone {{ when has(@absent) measure value(@absent) }}
            test "needs" {{ tamper memory(@absent, xor: 1) expect gone changed }}
            test "mentions" {{ given module "dummy" expect gone unchanged expect c unchanged }}"""
    )["tests"]
    assert needs["skipped"] == "`gone` is skipped: this kernel has no symbol `absent`"
    assert (mentions["skipped"], mentions["given"]) == (None, [{"module": "dummy"}])
    assert mentions["expect"] == [{"check": 0, "status": "unchanged"}]


def evaluate(expression, words):
    if isinstance(expression, int):
        return expression
    operator, *operands = expression
    if operator == "word":
        return words[operands[0]]
    a, b = (evaluate(operand, words) for operand in operands)
    forms = {"add": a + b, "and": a & b, "or": a | b, "shl": a << (b & 63), "shr": a >> (b & 63)}
    return forms[operator] % 2**64


def test_every_anchor_gives_the_base_of_a_slid_kernel(plan, target):
    locate = plan(f"check c {{ {IDT} }}")["locate"]
    slide = 0x1CA0_0000

    def live(name):
        return target.symbols.address(name) + slide

    def gate(name):
        at = live(name)
        entry = struct.pack("<HHHHQ", at & 0xFFFF, 0x10, 0x8E00, at >> 16 & 0xFFFF, at >> 32)
        return [0, *struct.unpack("<QQ", entry)]

    measured = {
        "LSTAR": [live("entry_SYSCALL_64")],
        "CSTAR": [live("entry_SYSCALL_compat")],
        "SYSENTER_EIP": [live("entry_SYSENTER_compat")],
        "IDT gate 0": gate("asm_exc_divide_error"),
        "IDT gate 6": gate("asm_exc_invalid_op"),
        "IDT gate 13": gate("asm_exc_general_protection"),
    }
    bases = {x["name"]: evaluate(x["value"], measured[x["name"]]) for x in locate["anchors"]}
    assert bases == dict.fromkeys(measured, target.link_base + slide)
    assert [x["name"] for x in locate["identity"]] == ["linux_banner", "build id"]
    for probe in locate["identity"]:
        span = probe["steps"][0]["span"]
        content = target.read(target.link_base + span["start"][2], span["length"])
        assert probe["digests"] == [hashlib.sha256(content).hexdigest()]


def test_a_new_primitive_needs_only_a_manifest(tmp_path, target):
    (tmp_path / "plugin.toml").write_text(
        """format = 1
        plugin = { namespace = "acme", name = "probe", version = "1.0.0", summary = "S" }
        parameters.mode = { type = "enum", choices = ["fast", "slow"], doc = "D" }
        parameters.depth = { type = "u16", default = 3, doc = "D" }
        cost = { fixed_ns = 1 }
        judge = { kind = "baseline" }"""
    )
    pack = api.Pack.from_text(
        "check a { measure probe(slow) } check b { measure acme.probe(fast, 9) }"
    )
    checks = api.compile(pack, target, plugins=[tmp_path]).plan["checks"]
    assert [check["steps"][0]["parameters"] for check in checks] == ["010300", "000900"]


def test_only_a_value_of_less_than_a_word_is_known_to_be_no_address(plan):
    source = "check a { measure value(@pid_max, width: 4) } check b { measure value(@phys_base) }"
    assert [check.get("narrow") for check in plan(source)["checks"]] == [True, None]


@pytest.mark.parametrize(("name", "owner"), [("cpuid", "acme"), ("memory", "rimm")])
def test_a_plugins_name_means_what_it_meant_before_a_built_in_took_it(tmp_path, name, owner):
    rimm("plugin", "new", tmp_path / name, "--namespace", "acme")
    assert load_catalog([tmp_path / name])[name].identity == f"{owner}/{name}"


def test_initially_is_a_program_of_its_own_and_keeps_the_checks_baselines(plan):
    text = "check c {{ measure value(@jiffies) baseline node {} }}"
    plain, vacuous, ruled = (
        plan(text.format(clause))["checks"][0]
        for clause in ("", "initially true", "initially read(@jiffies) != 0")
    )
    rule = ruled.pop("initially")
    assert plain == vacuous == ruled
    assert (rule["name"], len(rule["steps"])) == ("`initially read(@jiffies) != 0`", 1)


@pytest.mark.parametrize(
    "clauses",
    [
        "measure value(@jiffies) expect 1 initially read(@jiffies) == 0",
        "measure value(@jiffies) initially false",
        "measure value(@jiffies) initially cpu() == 0",
    ],
)
def test_an_initially_that_cannot_mean_what_it_says_is_refused(faults, clauses):
    assert faults(f"check c {{ {clauses} }}") == ["clause-conflict"]


def test_a_word_that_a_record_may_lack_has_a_stand_in(plan):
    limit = "result(register(idtr), 1, missing: 7)"
    (check,) = plan(f"check c {{ measure register(cr0, mask: 1) expect {limit} }}")["checks"]
    assert check["judge"]["any_of"] == [{"value": ["if", ["has", 0, 1], ["word", 0, 1], 7]}]


def test_unless_is_a_program_of_its_own_and_leaves_the_checks_steps_alone(plan):
    text = "check c {{ measure register(cr0, mask: 1) expect 1 {} }}"
    plain, never, excused = (
        plan(text.format(clause))["checks"][0]
        for clause in ("", "unless has(@absent)", "unless read(@jiffies) == 0")
    )
    unless = excused.pop("unless")
    assert plain == never == excused
    assert (unless["name"], len(unless["steps"])) == ("`unless read(@jiffies) == 0`", 1)


@pytest.mark.parametrize(
    "clauses",
    [
        "measure register(cr0, mask: 1) unless read(@jiffies) == 0",
        "measure register(cr0, mask: 1) expect 1 unless true",
        "measure value(@modules) expect 1 unless cpu() == 0",
    ],
)
def test_an_unless_that_cannot_mean_what_it_says_is_refused(faults, clauses):
    assert faults(f"check c {{ {clauses} }}") == ["clause-conflict"]
