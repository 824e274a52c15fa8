"""What Linux adds to the language, and the symbols of it that the general parts ask for."""

from rimm_compiler import plan
from rimm_compiler.lowering.context import Context, SystemSymbols
from rimm_compiler.lowering.extension import System
from rimm_compiler.os.linux import callbacks, module_symbols, trees
from rimm_compiler.os.linux.locate import locate
from rimm_compiler.os.linux.owners import owners
from rimm_compiler.site import ApprovedFile

EXTENSIONS = (callbacks.EXTENSION, module_symbols.EXTENSION, trees.EXTENSION)


def _approved_module(context: Context, file: ApprovedFile) -> plan.ApprovedModule | None:
    # Imported here, as its instruction decoder is slow to load and most sites never need it.
    from rimm_compiler.os.linux.code.approved import approved_module

    return approved_module(context, file)


SYSTEM = System(
    locate,
    SystemSymbols(
        read_only_after_boot=("__start_ro_after_init", "__end_ro_after_init"),
        fixed_after_boot=("idt_table",),
        per_cpu_offsets="__per_cpu_offset",
        padding_prefixes=("__pfx_",),
    ),
    owners,
    _approved_module,
)
