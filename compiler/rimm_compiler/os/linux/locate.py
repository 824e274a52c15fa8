"""How a scan finds a Linux kernel, its page tables and its identity, with no help from it."""

import struct

from rimm_compiler import plan
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.locate import PAGE, Probe, Recipe, gate_handler, image_bytes
from rimm_compiler.os.linux import cpus
from rimm_compiler.target import Target
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.words import GIVEN, MASK, Word, apply

_ENTRY = "entry_SYSCALL_64"
# Intel processors ignore CSTAR, and a kernel may run without 32-bit entry points. An anchor that
# is not set simply agrees with no other.
_MSRS = (
    ("LSTAR", 0xC000_0082, _ENTRY),
    ("CSTAR", 0xC000_0083, "entry_SYSCALL_compat"),
    ("SYSENTER_EIP", 0x176, "entry_SYSENTER_compat"),
)
_FRED_ENTRY, _FRED_CONFIG = "asm_fred_entrypoint_user", 0x1D4
# Where the image may be placed.
_IMAGE_AREA = {"at": 0xFFFF_FFFF_8000_0000, "length": 1 << 30}
_GATES = ((0, "divide_error"), (6, "invalid_op"), (13, "general_protection"))
# Tables that hold no absolute address, and that boot does not write.
_PLAIN_TABLES = (("__start_orc_unwind_ip", "__stop_orc_unwind_ip"), ("__start_BTF", "__stop_BTF"))
_BUILD_ID_NOTE = (b"GNU\0", 3)
# Variables, and the field of each to read. The first that a kernel has is used.
_CLOCKS = (
    ("timekeeper_data", "tk_data.timekeeper.xtime_sec"),
    ("tk_core", "tk_data.timekeeper.xtime_sec"),
    ("shadow_timekeeper", "timekeeper.xtime_sec"),
)


def _build_id(target: Target) -> tuple[int, int] | None:
    """The place and length of the build-id note. Other notes hold addresses, which move."""
    start, stop = (target.symbols.get(name) for name in ("__start_notes", "__stop_notes"))
    at, end = (start.address, stop.address) if start and stop else (0, 0)
    while at + 16 <= end:
        name_size, size, kind, name = struct.unpack("<III4s", target.read(at, 16))
        length = 12 + (name_size + 3) // 4 * 4 + (size + 3) // 4 * 4
        if (name, kind) == _BUILD_ID_NOTE and at + length <= end:
            return at, length
        at += length
    return None


def _whole_page(target: Target) -> int | None:
    """A page that follows from all of the build, for a firmware that digests nothing smaller."""
    for names in _PLAIN_TABLES:
        start, stop = (target.symbols.get(name) for name in names)
        if start and stop and (page := (stop.address // PAGE - 1) * PAGE) >= start.address:
            return page
    return None


def _fred_anchors(context: Context) -> dict[str, Word]:
    """With FRED, one MSR is all that points into the kernel, so its page tables vote too.

    Nothing is mapped below the text. The first writable page is the one after the text, which
    boot gave back, or where that is unmapped, the first of the data.
    """
    symbols, base = context.target.symbols, context.target.link_base

    def first_page(**forbidden: bool) -> Word:
        step = context.step("rimm.mapping", **_IMAGE_AREA, holes=True, **forbidden)
        return step.having(root="cpu", findings=True).key()

    entry = context.step("msr", index=_FRED_CONFIG).word() & (MASK & -PAGE)
    writable, text_end = first_page(writable=False), symbols.address("_etext") - base
    return {
        "FRED_CONFIG": entry - (symbols.address(_FRED_ENTRY) - base),
        "the start of the text": first_page(executable=False),
        "the end of the text": writable - (text_end + -text_end % PAGE),
        "the start of the data": writable - (symbols.address("_sdata") - base),
    }


def _starting(context: Context) -> Probe | None:
    """Until it is running, a kernel patches its code, and has not yet protected its memory."""
    target = context.target
    running = target.types.enum_value("SYSTEM_RUNNING") if target.has_types else None
    if running is None or "system_state" not in target.symbols:
        return None
    state = context.step("value", at=context.address("system_state"), width=4).word()
    return Probe("system_state", apply("lt", state, running))


def _start_mark(context: Context) -> Probe | None:
    """A kernel draws its first task's stack canary when it starts, and then leaves it alone.

    The mark is a part of its digest that is too short to give the canary away.
    """
    target, field = context.target, "task_struct.stack_canary"
    if "kernel_kexec" not in target.symbols or not (target.has_types and target.types.has(field)):
        return None
    canary = context.address("init_task") + target.types.offsetof(field)
    return Probe(
        "init_task's canary", context.step("memory", at=canary, length=8).word() & 0xFFFF_FFFF
    )


def _banner(context: Context) -> plan.Banner:
    """Read-only data starts on a large page, and the version string is linked early in it."""
    table = context.step("register", name="cr3").word() & ((1 << 52) - PAGE)
    # With page-table isolation, the kernel's table is the page before the user's.
    roots = (Probe("CR3", table), Probe("the table before CR3", table & (MASK ^ PAGE)))
    return plan.Banner(
        roots=tuple(root.entry(context) for root in roots),
        start=_IMAGE_AREA["at"],
        length=_IMAGE_AREA["length"],
        align=2 << 20,
        window=PAGE,
        stride=16,
        prefix="Linux version ",
        read=context.steps_to(context.step("value", at=GIVEN, text=80)),
    )


def _clock(context: Context) -> Probe | None:
    target = context.target
    for name, field in _CLOCKS:
        if target.has_types and name in target.symbols and target.types.has(field):
            at = context.address(name) + target.types.offsetof(field)
            return Probe(name, context.step("value", at=at).word())
    return None


def _search(context: Context) -> plan.Search:
    target = context.target
    boot, clock = _start_mark(context), _clock(context)
    return plan.Search(
        start=_IMAGE_AREA["at"],
        length=_IMAGE_AREA["length"],
        root=target.symbols.address("init_top_pgt") - target.link_base,
        boot=boot.entry(context) if boot else None,
        clock=clock.entry(context) if clock else None,
    )


def locate(context: Context) -> Recipe:
    target = context.target
    symbols = target.symbols
    for name in (_ENTRY, "init_top_pgt", "linux_banner"):
        if name not in symbols:
            raise RimmError(
                f"{target.name} has no symbol `{name}`, which a scan needs to find the kernel",
                target.missing_symbol_hint() or "Give its System.map with --symbols.",
                ErrorKind.NOT_FOUND,
            )

    def base_from(live: Word, symbol: str) -> Word:
        return live - (symbols.address(symbol) - target.link_base)

    anchors = [
        Probe(name, base_from(context.step("msr", index=index).word(), symbol))
        for name, index, symbol in _MSRS
        if symbol in symbols
    ]
    for vector, exception in _GATES:
        # Handlers gained their prefix when the entry code was rewritten in C.
        for symbol in [x for x in (f"asm_exc_{exception}", exception) if x in symbols][:1]:
            value = base_from(gate_handler(context, vector), symbol)
            anchors.append(Probe(f"IDT gate {vector}", value))
    if _FRED_ENTRY in symbols:
        anchors += [Probe(name, base) for name, base in _fred_anchors(context).items()]

    # The image is contiguous in physical memory, and every page table maps its entry code.
    entry = context.step("translate", at=context.address(_ENTRY)).having(root="cpu").word()
    root = entry + (symbols.address("init_top_pgt") - symbols.address(_ENTRY))

    banner = symbols.address("linux_banner")
    length = len(target.read(banner, 512).partition(b"\0")[0]) + 1
    identities = [image_bytes(context, "linux_banner", banner, length)]
    if note := _build_id(target):
        identities.append(image_bytes(context, "build id", *note))
    page = _whole_page(target)
    fallback = [image_bytes(context, "a whole page", page, PAGE)] if page else []
    return Recipe(
        anchors,
        target.align,
        Probe("init_top_pgt", root),
        identities,
        fallback,
        starting=_starting(context),
        banner=_banner(context),
        search=_search(context),
        cpu_number=cpus.cpu_number(context),
        guests=cpus.guests(context),
        start_mark=_start_mark(context),
    )
