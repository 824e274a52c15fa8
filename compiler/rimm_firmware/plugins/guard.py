"""Compiles each plugin by itself, and refuses what must not run in SMM.

This catches mistakes. It is no sandbox: C can forge a pointer, and nothing here would see it.
"""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from rimm_compiler.paths import cache_dir, shipped, write_atomically
from rimm_compiler.plugins.loader import Plugin
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.plugins.generate import entry_symbol, plugin_files, stem
from rimm_firmware.plugins.stack import deepest_stack

MAX_STACK_BYTES = 4608

_FLAGS = """-std=gnu11 -O2 -g -ffreestanding -fno-pie -fno-common -fno-stack-protector -mno-red-zone
-fno-asynchronous-unwind-tables -fno-optimize-sibling-calls -ffunction-sections -fcallgraph-info=su
-Wall -Werror -Wvla -Walloca -fdiagnostics-color=never"""
_C_LIBRARY = {"memcpy", "memmove", "memset", "memcmp"}

_PREFIXES = re.compile(r"^((rep\w*|lock|data16|addr32|notrack|bnd|rex\S*|[cdefgs]s) )+")
_REFUSED_INSTRUCTIONS = {
    "is privileged": r"""
        (hlt|cli|sti|ins?[bwl]?|outs?[bwl]?|(rd|wr)msr\w*|rdpmc|[ls](gdt|idt|ldt|msw)\w?|[ls]tr
        |clts|invd|wbinvd|wbnoinvd|inv(lpg\w*|pcid|ept|vpid)|rsm|swapgs|sys(ret|exit)\w?|iret\w?
        |xsetbv|x(save|rstor)s(64)?|monitorx?|mwaitx?|clac|stac|clgi|stgi|skinit|getsec|encls
        |wr[fg]sbase|popf\w?|l(call|jmp|ret)\w?
        |vm(call|mcall|run|load|save|launch|resume|read|write|clear|func|ptr\w+|xon|xoff))(\s|$)
        |.*%(cr|db|dr)\d|.*,%[cdefgs]s$""",
    "traps, which SMM does not survive": r"(int[13o]?|icebp|ud[012]|syscall|sysenter)(\s|$)",
    "uses AVX state, which an SMI does not save": r"v[a-z]|.*%([yzt]mm|k)\d",
}


@dataclass(frozen=True)
class Footprint:
    identity: str
    code_bytes: int  # with constants, and with the library helpers that it reaches
    stack_bytes: int  # without the core's own frames


def run_tool(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
        )
    except FileNotFoundError:
        raise RimmError(
            f"{command[0]} is not installed", "Install gcc and binutils.", ErrorKind.TOOL
        ) from None


def _output(plugin: Plugin, folder: Path, *command: str) -> str:
    done = run_tool(folder, *command)
    if done.returncode:
        raise RimmError(f"{plugin.identity} does not compile\n{done.stderr.strip()}")
    return done.stdout


def _symbols(plugin: Plugin, folder: Path, file: str) -> Iterator[tuple[str, str, str]]:
    """Kind, name and place of each symbol."""
    for line in _output(plugin, folder, "nm", "--line-numbers", file).splitlines():
        symbol, _, place = line.partition("\t")
        kind, name = symbol.split()[-2:]
        yield kind, name, place or str(plugin.templates[0])


def _symbol_faults(plugin: Plugin, folder: Path, api: set[str]) -> Iterator[str]:
    own = list(_symbols(plugin, folder, f"{stem(plugin)}.o"))
    for kind, name, place in own:
        if kind in "TRWVA" and name != entry_symbol(plugin):
            yield f"{place}: `{name}` could collide with another plugin's: make it static"
    for kind, name, place in _symbols(plugin, folder, "whole.o"):
        if kind in "Uwv" and name not in api:
            yield f"{place}: `{name}` is not part of the plugin API"
        elif kind in "bBdDCgGsS":
            yield (
                f"{place}: `{name.split('.')[0]}` is static state, which CPUs would share: "
                "make it const, or use rimm_scratch()"
            )


def _instruction_faults(plugin: Plugin, folder: Path) -> Iterator[str]:
    listing = _output(plugin, folder, "objdump", "-dl", "--no-show-raw-insn", "whole.o")
    place = str(plugin.templates[0])
    for line in listing.splitlines():
        if source := re.fullmatch(r"(/.*:\d+)( \(discriminator \d+\))?", line):
            place = source[1]
        elif code := re.match(r"\s*[0-9a-f]+:\t([^#<]*)", line):
            instruction = _PREFIXES.sub("", " ".join(code[1].split()))
            for why, pattern in _REFUSED_INSTRUCTIONS.items():
                if re.match(pattern, instruction, re.VERBOSE):
                    yield f"{place}: the instruction `{instruction}` {why}"
                    break


def _examine(plugin: Plugin, files: dict[str, str], folder: Path) -> Footprint:
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    sources = [name for name in files if name.endswith(".c")]
    _output(plugin, folder, "gcc", *_FLAGS.split(), "-c", *sources)
    objects = [f"{name[:-2]}.o" for name in sources]
    entry = entry_symbol(plugin)
    _output(plugin, folder, "ld", "-r", "-o", "whole.o", *objects)

    api = set(re.findall(r"\b(rimm_\w+)\(", files["rimm_plugin.h"])) | _C_LIBRARY
    faults = [*_symbol_faults(plugin, folder, api), *_instruction_faults(plugin, folder)]
    if faults:
        raise RimmError(
            "\n".join([f"{plugin.identity} is refused", *dict.fromkeys(faults)]),
            "A primitive may use only what rimm_plugin.h declares.",
        )

    graphs = (path.read_text(errors="replace") for path in folder.glob("*.ci"))
    stack, place = deepest_stack(graphs, entry)
    if stack > MAX_STACK_BYTES:
        raise RimmError(
            f"{place}: {plugin.identity} needs {stack} bytes of stack; "
            f"the limit is {MAX_STACK_BYTES}",
            "Keep large buffers in rimm_scratch().",
            ErrorKind.LIMIT,
        )
    _output(plugin, folder, "ld", "-r", "--gc-sections", "-e", entry, "-o", "used.o", *objects)
    code = int(_output(plugin, folder, "size", "used.o").splitlines()[1].split()[0])
    return Footprint(plugin.identity, code, stack)


def guard_plugin(plugin: Plugin) -> Footprint:
    """The plugin's size, if it passes. A pass is remembered until its C changes."""
    files = plugin_files(plugin)
    files["rimm_plugin.h"] = (shipped("inspector-core") / "include/rimm_plugin.h").read_text()
    rules = [path.read_text() for path in (Path(__file__), Path(__file__).with_name("stack.py"))]
    key = hashlib.sha256(json.dumps([files, rules]).encode()).hexdigest()
    passed = cache_dir("plugins", "guard") / f"{key[:32]}.json"
    try:
        return Footprint(**json.loads(passed.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        pass
    with tempfile.TemporaryDirectory(prefix="rimm-guard-") as folder:
        footprint = _examine(plugin, files, Path(folder))
    write_atomically(passed, json.dumps(asdict(footprint)).encode())
    return footprint


def guard(plugins: Iterable[Plugin]) -> list[Footprint]:
    return [guard_plugin(plugin) for plugin in plugins]
