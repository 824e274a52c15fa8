"""What the compiler makes of real site tables, and of those that it does not know."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard

from harness import FORMATS
from rimm_compiler import api
from rimm_compiler.loading import load_target
from rimm_compiler.os.linux.code import x86
from rimm_compiler.os.linux.code.build import Builder, kernel_reference
from rimm_compiler.os.linux.code.forms import (
    Form,
    NotUnderstood,
    Registry,
    Rule,
    Space,
    branch,
    shape,
)
from rimm_compiler.os.linux.code.reference import Reference
from rimm_compiler.os.linux.code.shapes import Shapes
from rimm_compiler.os.linux.code.sites import SITE
from rimm_compiler.os.linux.code.unit import KernelUnit, fixups
from rimm_compiler.pack import Pack
from rimm_compiler.target.symbols import SymbolTable

SAMPLE = FORMATS / "version-1.reference"


def diagnostics(kernel, measure):
    pack = Pack.from_text(f"check c {{ measure {measure} }}", Path("c.rimm"))
    return api.check([pack], load_target(kernel)).diagnostics


def test_every_kind_of_site_is_read(kernel, kernel_612):
    both = {"ftrace site", "tracer call", "jump label", "static call", "retpoline site"}
    both |= {"return site", "lock prefix", "paravirt call", "alternative"}
    newer = {"call", "call-depth thunk", "ENDBR seal", "runtime constant"}
    for image, kinds in ((kernel, both), (kernel_612, both | newer)):
        facts = kernel_reference(load_target(image)).facts
        assert set(facts["parts"][0]["sites"]) == kinds
        assert facts["parts"][-1]["sites"] == {"IDT gate": 256}
        assert facts["unvalidated"] == 0


@pytest.mark.parametrize(
    ("old", "change", "message"),
    [
        (".return_sites", {"name": ".novel"}, ".novel is of an unknown kind"),
        (".altinstructions", {"name": ".alt2"}, ".alt2 is of an unknown kind"),
        (".pci_fixup", {"name": ".cfi_sites"}, ".cfi_sites is of an unknown kind"),
        (".altinstructions", {"size": 13 * 101}, ".altinstructions has entries of an unknown"),
        (".return_sites", {"name": ".retpoline_sites"}, "lists an unknown thunk"),
        (".smp_locks", {"name": ".ibt_endbr_seal"}, "lists an unknown instruction"),
    ],
)
def test_a_table_that_is_not_understood_is_named(kernel, old, change, message):
    target = load_target(kernel)
    changed = [replace(s, **change) for s in target.sections if s.name == old]
    target.sections = (*changed, *(s for s in target.sections if s.name != old))
    with pytest.raises(NotUnderstood, match=message):
        Builder(target).kernel()


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ("code(@__start_rodata .. @__end_rodata)", "does not vouch for the bytes"),
        ("code(@modules, length: 16)", "from modules on"),
        ("code(deref(@modules), length: 16)", "known from the image"),
    ],
)
def test_a_range_that_the_image_cannot_vouch_for_is_refused(kernel, measure, message):
    (diagnostic,) = diagnostics(kernel, measure)
    assert message in diagnostic.message and diagnostic.help


def test_only_whole_nop_instructions_are_merged():
    move_90909090 = bytes.fromhex("b890909090")
    assert x86.nop_styles(move_90909090 + b"\x90" * 12) == (
        move_90909090 + b"\x90" * 12,
        move_90909090 + x86.NOPS[8] + x86.NOPS[4],
        move_90909090 + b"\xeb\x0a" + b"\xcc" * 10,
    )


def test_a_jump_is_merged_only_with_nops_that_it_passes_over_exactly():
    assert b"\xeb\x14" + b"\xcc" * 20 in x86.nop_styles(b"\xeb\x14" + b"\x90" * 20)
    assert x86.NOPS[7] in x86.nop_styles(b"\xe9\x02\0\0\0\x90\x90")
    for jump in (b"\xeb\x04", b"\xeb\x06", b"\x74\x05"):
        assert x86.nop_styles(jump + b"\x90" * 5) == (jump + b"\x90" * 5, jump + x86.NOPS[5])


def test_the_call_depth_return_thunk_is_known_by_its_earlier_name(kernel_612):
    target = load_target(kernel_612)
    symbols, earlier = target.symbols, {"call_depth_return_thunk": "__x86_return_skl"}
    names = [earlier.get(name, name) for name in symbols.row_names]
    target.symbols = SymbolTable(symbols.rows, names, [s.name for s in target.sections])
    thunk = target.symbols.address("__x86_return_skl") - target.link_base
    forms = Shapes(target, KernelUnit(target)).returning(x86.JUMP).forms
    assert branch(x86.JUMP, Rule.AT, thunk) in forms


def sample():
    """The runtime's tests open the same file."""
    label = shape("jump label", [Form(x86.NOPS[5]), branch(x86.JUMP, Rule.OWN)])
    traced = branch(x86.CALL, Rule.AT, 0x30).given(Rule.LISTED, Registry.TRACED)
    call = shape("static call", [branch(x86.CALL, Rule.FUNCTION)])
    shapes = [label, shape("ftrace site", [Form(x86.NOPS[5]), traced]), call]
    sites = [(8, 13, 0, Space.KERNEL, 0x20), (16, 21, 1, 0, 0), (24, 29, 2, 0, 0)]
    moved = fixups(np.array([2]), 4, False, Space.KERNEL, np.array([0x10]))
    functions = {0: "first", 0x30: "second"}
    content = bytes(range(64))
    return Reference(
        Space.KERNEL, content, moved, shapes, np.array(sites, SITE), functions, np.array([0x30])
    )


def test_the_format_is_that_of_the_kept_sample():
    kept, made = SAMPLE.read_bytes(), sample().encode()
    assert kept[:12] == made[:12] == b"RIMMCODE\1\0\0\0"
    assert zstandard.decompress(kept[12:]) == zstandard.decompress(made[12:])
