"""How a scan finds Xen, its page tables and its identity, with no help from it."""

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.locate import Probe, Recipe, gate_handler, image_bytes
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.words import Word

_GATES = ((0, "DE", "divide_error"), (6, "UD", "invalid_op"), (13, "GP", "general_protection"))
_ALIGN = 2 << 20
_BUILD_ID = ("__note_gnu_build_id_start", "__note_gnu_build_id_end")


def locate(context: Context) -> Recipe:
    target = context.target
    symbols = target.symbols
    if not target.has_image:
        raise RimmError(
            "a map file alone cannot confirm that a node runs this Xen",
            "Give the image too: --kernel xen.efi --symbols xen.efi.map.",
        )
    for name in ("_stextentry", "idle_pg_table", *_BUILD_ID):
        if name not in symbols:
            raise RimmError(
                f"{target.name} has no symbol `{name}`, which a scan needs to find it",
                "Give this build's whole map file with --symbols.",
                ErrorKind.NOT_FOUND,
            )

    # LSTAR leads to a stub that each CPU has outside the image, so it is no anchor.
    live: dict[str, tuple[Word, str]] = {}
    if "sysenter_entry" in symbols:
        live["SYSENTER_EIP"] = context.step("msr", index=0x176).word(), "sysenter_entry"
    for vector, mnemonic, older_name in _GATES:
        for symbol in [x for x in (f"entry_{mnemonic}", older_name) if x in symbols][:1]:
            live[f"IDT gate {vector}"] = gate_handler(context, vector), symbol
    anchors = [
        Probe(name, word - (symbols.address(symbol) - target.link_base))
        for name, (word, symbol) in live.items()
    ]

    # The image is contiguous in physical memory, and even a guest's isolated tables map the entry
    # code. The idle tables map all of Xen, and nothing of any guest.
    entry = context.step("translate", at=context.address("_stextentry")).having(root="cpu").word()
    root = entry + (symbols.address("idle_pg_table") - symbols.address("_stextentry"))

    start, end = map(symbols.address, _BUILD_ID)
    identities = [image_bytes(context, "build id", start, end - start)]
    # A second witness, so that a changed build id is a finding and not the end of the scan.
    constants = symbols.address("_srodata")
    content = target.read(constants, start - constants)
    if (date := content.find(b" UTC 20")) >= 0:
        first = content.rfind(b"\0", 0, date) + 1
        length = content.index(b"\0", date) - first
        identities.append(image_bytes(context, "build time", constants + first, length))
    guests = Probe("a hypervisor always has guests", 1)
    return Recipe(anchors, _ALIGN, Probe("idle_pg_table", root), identities, guests=guests)
