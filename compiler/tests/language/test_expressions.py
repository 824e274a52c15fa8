import pytest


def expecting(expression, before=""):
    return f"{before}\ncheck c {{ measure msr(1) expect {expression} }}"


@pytest.fixture
def value(plan):
    def run(expression, *target, before=""):
        (allowed,) = plan(expecting(expression, before), *target)["checks"][0]["judge"]["any_of"]
        return bytes.fromhex(allowed["bytes"]).decode() if "bytes" in allowed else allowed["value"]

    return run


CONSTANTS = {
    "1 + 2 * 3 - 8 / 3": 5,
    "7 % 4 << 2 | 1": 13,
    "6 & 3 ^ 8": 10,
    "~0": 2**64 - 1,
    "-1": 2**64 - 1,
    "bits(4, 7) & ~bit(5)": 0xD0,
    "1MiB / 4KiB": 256,
    "2 * 30s == 1m": 1,
    "5 & 4 == 4": 1,
    "not 1 > 2 and 2 >= 2 and 2 <= 2 and 1 != 2": 1,
    "3 in [1, 2 .. 4] and not 4 in 2 .. 4": 1,
    '"b" in ["a", "b"] and cr0 != cr4': 1,
    "len([n for n in 0 .. 10 if n % 3 == 0] + [1])": 5,
    "[[1, 2], [3, 4]][1][0]": 3,
    '[a + b for a, b in [["x", "y"]]][0]': "xy",
    '["${s}" for s in [@absent, @_stext]][0]': "absent",
    "len([s for s in [@absent, @_stext] if has(s)])": 1,
    "align_up(4097) + align_down(31, to: 16)": 8208,
    "min(3, 4) * max(3, 4)": 12,
    "(16 .. 48).length + (16 .. 48).end": 80,
    "@idt_table + 16 - @idt_table": 16,
    "@_stext < @_etext and @sys_call_table in @__start_rodata .. @__end_rodata": 1,
    "sizeof(@idt_table)": 4096,
    "sizeof(list_head) + offsetof(list_head.prev)": 24,
    "offsetof(kernel_param.arg)": 32,
    "offsetof(gdt_page.gdt[3].base0)": 26,
    "len(gdt_page.gdt)": 16,
    'enum("PIDTYPE_TGID")': 1,
    "has(@_stext, module.name) and not has(module.absent) and not has(absent)": 1,
    "if has(@absent) then @absent else 2": 2,
    "has(@absent) and @absent == 0": 0,
    "first(offsetof(module.absent), 9)": 9,
}


def test_constants(plan):
    checks = [f"check c{n} {{ measure msr(1) expect {x} }}" for n, x in enumerate(CONSTANTS)]
    found = [check["judge"]["any_of"] for check in plan("\n".join(checks))["checks"]]
    assert dict(zip(CONSTANTS, found, strict=True)) == {
        text: [{"bytes": x.encode().hex()} if isinstance(x, str) else {"value": x}]
        for text, x in CONSTANTS.items()
    }


def test_addresses_follow_the_kernel_base(value, placed):
    assert value("@idt_table + 16 * 255") == placed("idt_table", 4080)
    assert value("align_down(@idt_table + 5)") == placed("idt_table")
    assert value("first(@absent, @idt_table, @_stext)") == placed("idt_table")
    assert value('@"${x}_table"', before='let x = "idt"') == placed("idt_table")


def test_one_expression_serves_kernels_with_other_layouts(value, target, target_612):
    text = "offsetof(if has(module.mem) then module.mem[0].size else module.core_layout.size)"
    assert value(text, target) == target.types.offsetof("module.core_layout.size")
    assert value(text, target_612) == target_612.types.offsetof("module.mem[0].size")


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("@_stext + @_etext", "type-mismatch"),
        ("@_stext * 2", "type-mismatch"),
        ("4KiB + 30s", "type-mismatch"),
        ("4KiB * 4KiB", "type-mismatch"),
        ('1 == "1"', "type-mismatch"),
        ("1 and true", "type-mismatch"),
        ("if 1 then 2 else 3", "type-mismatch"),
        ("1 / 0", "bad-value"),
        ("1 << 64", "bad-value"),
        ("bit(63) * 2", "bad-value"),
        ("bit(64)", "bad-value"),
        ("[1][1]", "bad-value"),
        ("[]", "bad-value"),
        ("5 .. 1", "empty-range"),
        ("bit(read(@jiffies))", "not-constant"),
        ("bit(1, 2)", "bad-argument"),
        ("nothing", "unknown-name"),
        ("if has(@_stext) then nothing else 1", "unknown-name"),
    ],
)
def test_faults_are_found_with_and_without_a_kernel(faults, expression, fault):
    assert faults(expecting(expression)) == faults(expecting(expression), None) == [fault]


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        ("@absent", "missing-symbol"),
        ("[1, @absent]", "missing-symbol"),
        ("first(@absent, @lacking)", "missing-symbol"),
        ("has(@name_show)", "ambiguous-symbol"),
        ("offsetof(gdt_page.gdt[16])", "missing-type"),
        ("offsetof(list_head.next.prev)", "bad-value"),
        ("@gdt_page + 8", "type-mismatch"),
        ("percpu(@idt_table)", "bad-value"),
        ("@_stext .. 4KiB", "type-mismatch"),
    ],
)
def test_faults_that_need_a_kernel(faults, expression, fault):
    assert faults(expecting(expression)) == [fault]
    assert faults(expecting(expression), None) == []


def test_without_a_kernel_both_branches_are_checked(faults):
    text = expecting("if has(@_stext) then 1 else 4KiB + 30s")
    assert (faults(text), faults(text, None)) == ([], ["type-mismatch"])


def test_a_let_that_a_kernel_cannot_give_matters_only_where_it_is_used(faults):
    assert faults(expecting("first(x, 1)", "let x = @absent + 8")) == []
    assert faults(expecting("x", "let x = @absent + 8")) == ["missing-symbol"]
