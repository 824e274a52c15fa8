"""The C and Python views of the wire format against the shared vectors, and the save-state maps."""

import json
import subprocess

import pytest

from rimm_compiler.fetch.sources import fetch_edk2
from rimm_compiler.paths import shipped
from rimm_firmware import sources
from rimm_firmware.wire import LAYOUTS
from rimm_firmware.wire.machine import REGISTERS
from rimm_firmware.wire.messages import decode_result

CORE = shipped("inspector-core")
VECTORS = json.loads((CORE / "vectors.json").read_text())["vectors"]


def values(part):
    return {k: bytes.fromhex(v) if isinstance(v, str) else v for k, v in part["fields"].items()}


def run_c(folder, text, *more):
    (folder / "rimm_wire.h").write_bytes(sources.wire_header())
    (folder / "main.c").write_text(f'#include <stdio.h>\n#include "rimm_inspector.h"\n{text}')
    compile_it = ["gcc", "-I.", f"-I{CORE}/include", "main.c", *more]
    subprocess.run(compile_it, cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], capture_output=True, check=True).stdout


def test_every_layout_has_a_vector():
    used = {part.get("layout") for vector in VECTORS.values() for part in vector["parts"]}
    assert used >= set(LAYOUTS)


@pytest.mark.parametrize("name", VECTORS)
def test_the_python_view_reads_and_writes_the_vectors(name):
    rest = bytes.fromhex(VECTORS[name]["hex"])
    for part in VECTORS[name]["parts"]:
        if "layout" in part:
            assert LAYOUTS[part["layout"]].unpack(rest) == values(part)
            written = LAYOUTS[part["layout"]].pack(**values(part))
        else:
            written = bytes.fromhex(part["bytes"])
        assert rest.startswith(written)
        rest = rest[len(written) :]
    assert not rest


def test_the_reference_client_decodes_the_result_vector():
    (entry,) = decode_result(bytes.fromhex(VECTORS["result"]["hex"])).entries
    assert (entry.status, entry.cursor, entry.records[0].label) == ("partial", b"\xc0\xc1", b"ext4")


def test_the_c_view_writes_the_vectors(tmp_path):
    def literal(value):
        return f"{value}ULL" if isinstance(value, int) else "{" + ",".join(map(str, value)) + "}"

    def statement(part):
        if "bytes" in part:
            return f"{{uint8_t v[] = {literal(bytes.fromhex(part['bytes']))}; OUT;}}"
        members = ",".join(f".{name} = {literal(value)}" for name, value in values(part).items())
        return f"{{wire_{part['layout']} v = {{{members}}}; OUT;}}"

    body = "\n".join(statement(part) for vector in VECTORS.values() for part in vector["parts"])
    written = run_c(tmp_path, f"#define OUT fwrite(&v, sizeof v, 1, stdout)\nint main() {{{body}}}")
    assert written.hex() == "".join(vector["hex"] for vector in VECTORS.values())


COMMON = {name: f"m._{name.upper()}" for name in (*REGISTERS[:3], *REGISTERS[10:15])}
COMMON |= {"efer": "m.IA32_EFER", "cs": "(UINT16)m._CS", "ldtr_selector": "(UINT16)m._LDTR"}
AMD = COMMON | {f"{t}_base": f"m._{t.upper()}Base" for t in ("idtr", "gdtr", "ldtr")}
AMD |= {f"{t}_limit": f"m._{t.upper()}Limit" for t in ("idtr", "gdtr")}
INTEL = COMMON | {
    f"{t.lower()}r_base": f"(UINT64)m.{t}BaseHiDword << 32 | m.{t}BaseLoDword"
    for t in ("Idt", "Gdt", "Ldt")
}


@pytest.mark.parametrize(
    ("layout", "header", "members"),
    [("AMD", "QemuSmramSaveStateMap.h", AMD), ("INTEL", "Intel/SmramSaveStateMap.h", INTEL)],
)
def test_save_states_are_read_as_edk2s_own_structures_lay_them_out(
    tmp_path, layout, header, members
):
    edk2 = fetch_edk2()
    (found,) = (
        path for package in ("MdePkg", "OvmfPkg") for path in (edk2 / package).rglob(header)
    )
    structure = "QEMU_SMRAM_SAVE_STATE_MAP64" if layout == "AMD" else "SMRAM_SAVE_STATE_MAP64"
    checks = "\n".join(
        f"saved = rimm_saved_register(RIMM_SAVE_STATE_{layout}, raw, RIMM_{name.upper()}, &v);"
        f'puts(!saved ? "absent" : v == ({members.get(name, 0)}) ? "equal" : "differs");'
        for name in REGISTERS
    )
    text = f"""#undef NULL
        #include <Base.h>
        #include "{found}"

        int main() {{
          {structure} m; uint8_t *raw = (void *)&m; uint64_t v; bool saved;
          for (size_t i = 0; i < sizeof m; i++) raw[i] = (i * i * 2654435761U >> 13) % 255 + 1;
          {checks}
        }}"""
    includes = [f"-I{edk2}/MdePkg/Include{part}" for part in ("", "/X64")]
    said = run_c(tmp_path, text, CORE / "core/save_state.c", "-fshort-wchar", *includes).split()
    assert said == [b"equal" if name in members else b"absent" for name in REGISTERS]


@pytest.mark.parametrize(
    ("layout", "header", "members", "in_guest"),
    [
        ("AMD", "QemuSmramSaveStateMap.h", [".IA32_EFER = 0x1D01, .SVM_Guest = 8",
         ".IA32_EFER = 0x1D01, .SVM_Guest = 2", ".IA32_EFER = 0x1D01, .SVM_Guest = 1",
         ".IA32_EFER = 0xD01, .SVM_Guest = 1"], b"0110"),
        ("INTEL", "Intel/SmramSaveStateMap.h", [".EptVmxControl = 1", ".EnEptVmxControl = 1"],
         b"01"),
    ],
)  # fmt: skip
def test_a_save_state_tells_of_a_guest(tmp_path, layout, header, members, in_guest):
    edk2 = fetch_edk2()
    (found,) = (path for name in ("MdePkg", "OvmfPkg") for path in (edk2 / name).rglob(header))
    structure = "QEMU_SMRAM_SAVE_STATE_MAP64" if layout == "AMD" else "SMRAM_SAVE_STATE_MAP64"
    asked = f"rimm_saved_in_guest(RIMM_SAVE_STATE_{layout}, (void *)&({structure})"
    body = "".join(f'printf("%d", {asked}{{{given}}}));' for given in members)
    text = f'#undef NULL\n#include <Base.h>\n#include "{found}"\nint main() {{{body}}}'
    includes = [f"-I{edk2}/MdePkg/Include{part}" for part in ("", "/X64")]
    assert run_c(tmp_path, text, CORE / "core/save_state.c", "-fshort-wchar", *includes) == in_guest
