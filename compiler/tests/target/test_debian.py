"""Real kernels: types against pahole, and `rimm target`."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.loading import load_target
from rimm_dsl.errors import RimmError

MEMBER = re.compile(
    r"^\t[^\t}].*?(\w+)(?:\[\d*\])*(?::(\d+))?(?: __attribute__.*)?;"
    r" +/\* *(\d+)(?:: *(\d+))? +(\d+) \*/",
    re.M,
)


@pytest.fixture(scope="module")
def target():
    return load_target(fetch_kernel("6.12-cloud"))


def rimm(*arguments):
    command = [Path(sys.executable).with_name("rimm"), "target", "--kernel"]
    command += [fetch_kernel("6.12-cloud"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "kernel", [pytest.param("6.1-cloud", marks=pytest.mark.full), "6.12-cloud"]
)
def test_layouts_agree_with_pahole(kernel, tmp_path):
    target = load_target(fetch_kernel(kernel))
    section = target.section(".BTF")
    (tmp_path / "btf").write_bytes(target.read(section.address, section.size))
    listing = subprocess.check_output(["pahole", "-F", "btf", tmp_path / "btf"], text=True)
    structs = re.findall(r"^struct (\w+) \{\n(.*?)^\}", listing, re.M | re.S)
    uses, members = Counter(re.findall(r"^(?:struct|union) (\w+) \{", listing, re.M)), 0
    for name, body in (struct for struct in structs if uses[struct[0]] == 1):
        assert target.types.sizeof(name) == int(re.search(r"^\t/\* size: (\d+)", body, re.M)[1]), (
            name
        )
        for member, width, offset, bit, size in MEMBER.findall(re.sub(r".*\(\*.*", "", body)):
            field = target.types.find(name).member(member)
            assert 8 * field.offset + field.bit_offset == 8 * int(offset) + int(bit or 0), name
            assert (field.bit_size or field.size) == int(width or size), (name, member)
            members += 1
    assert len(structs) > 5000 and members > 30000


def test_paths_through_arrays_and_anonymous_members(target):
    types = target.types
    step = types.sizeof("module_memory")
    assert types.offsetof("module.mem[2].base") == types.offsetof("module.mem") + 2 * step
    assert types.offsetof("page.lru.prev") == 16
    assert types.field("module.list.next").type.target.name == "list_head"
    assert types.enum_value("MODULE_STATE_GOING") == 2
    for path, message in [
        ("module.nmae", "Did you mean name"),
        ("module.mem[99]", "elements"),
        ("module.list.next.prev", "is a pointer"),
        ("modul", "Did you mean module"),
        ("module.list[0]", "not an array"),
    ]:
        with pytest.raises(RimmError, match=message):
            types.field(path)


def test_a_name_that_occurs_twice_lists_the_candidates(target):
    with pytest.raises(RimmError, match=r'name_show#2  0xf(.|\n)*@"name_show#1"'):
        target.symbols.get("name_show")
    assert target.symbols.get("name_show#2") == target.symbols.lookup("name_show")[1]


def test_module_types_build_on_the_kernels(target):
    types = target.module("loop").types
    assert "loop_device" not in target.types
    assert types.field("loop_device.lo_backing_file").type.target.name == "file"


def test_rimm_target():
    done = rimm("gdt_page", "list_head.prev", "dummy::dummy_xmit", "idt_tab*", "--json")
    gdt, field, in_module, pattern = json.loads(done.stdout)["answers"]
    assert gdt["symbols"][0]["per_cpu"] and gdt["type"]["size"] == 4096
    assert field["type"]["offset"] == 8
    assert in_module["symbols"][0]["section"] == ".text"
    assert "idt_table" in [symbol["name"] for symbol in pattern["symbols"]]
    missed = rimm("sys_cal_table", "list_head")
    assert missed.returncode == 1 and "Did you mean sys_call_table" in missed.stderr
    assert "prev: struct list_head *" in missed.stdout
