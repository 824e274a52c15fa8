"""The Reference of a module file that a site has approved, and how to tell that it is loaded."""

import hashlib
from collections.abc import Iterator

import numpy as np

from rimm_compiler import inputs, plan
from rimm_compiler.lowering.context import Context
from rimm_compiler.os.linux.code.build import Builder, cache_file
from rimm_compiler.os.linux.code.forms import NotUnderstood
from rimm_compiler.os.linux.code.module_unit import ABSOLUTE64, SPACES
from rimm_compiler.os.linux.image.target import as_linux
from rimm_compiler.os.linux.modules import Module, identify, module_info
from rimm_compiler.site import ApprovedFile
from rimm_compiler.target import Target, elf
from rimm_compiler.target.store import Stored, cached
from rimm_dsl.errors import ErrorKind, RimmError

_SECTIONS = "reference/code/approved/"
_BUILD_ID = ".note.gnu.build-id"
_PAGE = 4096
# From the pointer to a new function to the one to the old function's name: in the kernel's
# `klp_func`, and in the two forms of kpatch's `kpatch_patch_func`.
_NAME_DISTANCES = (-8, 32, 40)


def approved_module(context: Context, file: ApprovedFile) -> plan.ApprovedModule | None:
    """Adds its section to the Bundle. None if it is built for another kernel."""
    target, digest = context.target, _verified_digest(file)
    name, release = identify(file.path)
    if release != target.release:
        return None
    stored = cached(cache_file(target, digest[:32]), lambda: _describe(target, name, file))
    for table in stored.tables.values():
        context.add_section(_SECTIONS + digest, bytes(table))
    own = {"name": name, "content": file.content, "section": _SECTIONS + digest}
    return plan.ApprovedModule.model_validate(own | stored.facts)


def _verified_digest(file: ApprovedFile) -> str:
    cure = "Restore that copy, or approve the module's file again."
    inputs.note(file.path)
    if not file.path.is_file():
        raise RimmError(f"the approved module {file.path} is missing", cure, ErrorKind.NOT_FOUND)
    digest = hashlib.sha256(file.path.read_bytes()).hexdigest()
    if file.content.lower() != f"sha256:{digest}":
        raise RimmError(f"{file.path} is not the file that was approved", cure, ErrorKind.UNTRUSTED)
    return digest


def _describe(target: Target, name: str, file: ApprovedFile) -> Stored:
    module = Module(name, file.path, as_linux(target).loader, None)
    try:
        reference = Builder(target).module(module)
        patches = [patch.to_json() for patch in _patches(module)]
    except NotUnderstood as problem:
        return Stored({"problem": str(problem)}, {})
    except (IndexError, ValueError):
        return Stored({"problem": f"{file.path.name} is damaged"}, {})
    build_id = _build_id(module)
    facts = {"build_id": build_id.to_json() if build_id else None, "patches": patches}
    return Stored(facts, {"reference": memoryview(reference.encode())})


def _build_id(module: Module) -> plan.BuildId | None:
    for index, (region, start) in module.layout.items():
        if (section := module.elf.sections[index]).name == _BUILD_ID and section.size:
            note = module.elf.content(section)[: _PAGE - start % _PAGE]
            space, digest = int(SPACES[region]), hashlib.sha256(note).hexdigest()
            return plan.BuildId(space=space, offset=start, length=len(note), digest=digest)
    return None


def _patches(module: Module) -> Iterator[plan.Patch]:
    """Each pointer to the module's code that has a pointer to a name beside it."""
    file = module.elf
    if "livepatch" not in module_info(file):
        return
    symbols, _ = file.symbols()
    for table in file.relocations().values():
        table = table[table["type"] == ABSOLUTE64]
        sections = symbols["section"][table["symbol"]].tolist()
        offsets = (symbols["value"].view(np.int64)[table["symbol"]] + table["addend"]).tolist()
        pointers = {
            at: (file.sections[index], module.layout[index].offset, offset)
            for at, index, offset in zip(table["offset"].tolist(), sections, offsets, strict=True)
            if index in module.layout
        }
        for at, (section, start, offset) in pointers.items():
            beside = (pointers.get(at + distance) for distance in _NAME_DISTANCES)
            for holder, _, within in filter(None, beside if section.flags & elf.EXECUTE else ()):
                if not holder.flags & (elf.EXECUTE | elf.WRITE):
                    old = elf.c_string(file.content(holder), within)
                    yield plan.Patch(old=old, new=start + offset)
