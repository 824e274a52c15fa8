"""Types from another file than the image: BTF, or a vmlinux with BTF or DWARF.

Wrong offsets would make a walk read the wrong words, so the types are held against all that the
image can tell.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rimm_compiler.os.linux.image.packages import unpacked
from rimm_compiler.os.linux.modules import read_module
from rimm_compiler.paths import cache_dir
from rimm_compiler.target import Target, Types, btf, elf
from rimm_compiler.target.archives import is_archive
from rimm_compiler.target.compression import decompress
from rimm_compiler.target.elf import Bytes, Elf
from rimm_compiler.target.files import map_file
from rimm_dsl.errors import ErrorKind, RimmError

CURE = "Give --types this very build's BTF, or its vmlinux with debug information."
_NOTE = 7
_BUILD_ID = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0"
# (variable, its field, what the image holds there)
_TEXTS = (
    ("init_task", "task_struct.comm", "swapper"),
    ("tcp_prot", "proto.name", "TCP"),
    ("udp_prot", "proto.name", "UDP"),
)
# (variable, its field, the symbol that it points to)
_POINTERS = (
    ("init_task", "task_struct.real_parent", "init_task"),
    ("init_task", "task_struct.group_leader", "init_task"),
    ("init_task", "task_struct.active_mm", "init_mm"),
    ("init_task", "task_struct.cred", "init_cred"),
    ("init_task", "task_struct.files", "init_files"),
    ("init_task", "task_struct.nsproxy", "init_nsproxy"),
    ("init_task", "task_struct.signal", "init_signals"),
    ("init_mm", "mm_struct.pgd", "init_top_pgt"),
    ("tcp_prot", "proto.close", "tcp_close"),
    ("tcp_prot", "proto.recvmsg", "tcp_recvmsg"),
    ("inet_stream_ops", "proto_ops.sendmsg", "inet_sendmsg"),
    ("def_blk_fops", "file_operations.open", "blkdev_open"),
)
# (variable, its field): a list that starts empty, and so points to itself
_EMPTY_LISTS = (
    ("init_task", "task_struct.tasks"),
    ("init_task", "task_struct.children"),
    ("init_mm", "mm_struct.mmlist"),
)
# A build's own BTF names about one function in a thousand that it has no symbol for.
_FOREIGN_FUNCTIONS = 0.01


def read_types(path: Path, target: Target) -> bytes:
    """The BTF in `path`, which `target` does not contradict."""
    file = path
    if is_archive(map_file(path, CURE)):
        if not (images := unpacked(path).images):
            raise RimmError(f"{path} holds no vmlinux and no BTF", CURE, ErrorKind.NOT_FOUND)
        file = images[0]
    data = decompress(map_file(file, CURE), str(path))
    if data[: len(btf.MAGIC)] == btf.MAGIC:
        content = data[:]
    elif data[:4] == elf.MAGIC:
        content = _of_vmlinux(Elf(data, str(path)), file, path, target)
    else:
        raise RimmError(f"{path} is neither BTF nor a vmlinux", CURE)
    if btf.is_split(content):
        raise RimmError(f"{path} has the types of a module, not those of a kernel", CURE)
    _refuse(path, next(_contradictions(Types(content), target), ""))
    return content


def check_against_modules(path: Path, target: Target) -> None:
    """Each module's file holds one whole `struct module`."""
    for file in list(target.files.module_files.values())[:1]:
        section = Elf(read_module(file), str(file)).section(".gnu.linkonce.this_module")
        size = target.types.sizeof("module") if "module" in target.types else 0
        if section and size != section.size:
            _refuse(path, f"its struct module has {size} bytes, and {file.name}'s {section.size}")


def _refuse(path: Path, reason: str) -> None:
    if reason:
        raise RimmError(f"{path} is from another build: {reason}", CURE)


def _of_vmlinux(vmlinux: Elf, file: Path, path: Path, target: Target) -> bytes:
    notes = b"".join(vmlinux.content(s) for s in vmlinux.sections if s.type == _NOTE)
    memory = target.memory.tobytes()
    build_id = notes.partition(_BUILD_ID)[2][:20]
    if build_id and _BUILD_ID in memory and _BUILD_ID + build_id not in memory:
        _refuse(path, f"the image does not have its build id, {build_id.hex()}")
    if (section := vmlinux.section(".BTF")) and section.type != elf.NOBITS:
        return vmlinux.content(section)
    if not (vmlinux.section(".debug_info") or vmlinux.section(".zdebug_info")):
        raise RimmError(f"{path} has neither BTF nor DWARF", CURE, ErrorKind.NOT_FOUND)
    return _of_dwarf(vmlinux.data, file, path)


def _of_dwarf(data: Bytes, file: Path, path: Path) -> bytes:
    if not (pahole := shutil.which("pahole")):
        raise RimmError(
            f"{path} has its types as DWARF, and pahole, which reads that, is not installed",
            "Install pahole 1.22 or later (on Debian, dwarves).",
            ErrorKind.TOOL,
        )
    with tempfile.TemporaryDirectory(dir=cache_dir("targets")) as scratch:
        if isinstance(data, bytes):  # It was compressed.
            (file := Path(scratch, "vmlinux")).write_bytes(data)
        output = Path(scratch, "btf")
        command = [pahole, "--skip_encoding_btf_vars", f"--btf_encode_detached={output}"]
        done = subprocess.run([*command, file.absolute()], capture_output=True, check=False)
        if done.returncode or not output.exists():
            said = done.stderr.decode(errors="replace").strip()[-500:]
            cure = "Use a newer pahole, or give --types a BTF file."
            raise RimmError(f"pahole cannot read {path}: {said}", cure, ErrorKind.TOOL)
        return output.read_bytes()


def _contradictions(types: Types, target: Target) -> Iterator[str]:
    def address(name: str) -> int | None:
        found = target.symbols.lookup(name)
        return found[0].address if len(found) == 1 else None

    expected = [(variable, path, f"{text}\0".encode()) for variable, path, text in _TEXTS]
    expected.append(("init_uts_ns", "uts_namespace.name.release", target.release.encode()))
    for variable, path, pointee in _POINTERS:
        if (value := address(pointee)) is not None:
            expected.append((variable, path, value.to_bytes(8, "little")))
    for variable, path in _EMPTY_LISTS:
        if (start := address(variable)) is not None and types.has(path):
            expected.append((variable, path, (start + types.offsetof(path)).to_bytes(8, "little")))
    if "init_task" in target.symbols and "task_struct" not in types:
        yield "it has no task_struct"
    for variable, path, content in expected:
        if (start := address(variable)) is not None and types.has(path):
            at = start + types.offsetof(path) - target.link_base
            if target.memory[at : at + len(content)] != content:
                yield f"its {path} is not where the image's {variable} has that field"
    if target.has_types:
        for name in ("task_struct", "module", "mm_struct", "file", "inode", "sock", "net"):
            own, given = target.types.find(name), types.find(name)
            if own and given and own.size != given.size:
                yield f"its {name} has {given.size} bytes, and the image's own has {own.size}"
    known = {name.partition(".")[0] for name in target.symbols.row_names}
    functions = types.function_names()
    foreign = [name for name in functions if name not in known]
    if len(foreign) > max(100, _FOREIGN_FUNCTIONS * len(functions)):
        yield f"the image lacks {len(foreign):,} of its functions, such as {foreign[0]}"
