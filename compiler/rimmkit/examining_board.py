"""Turns the firmware's test of its board into advice for whoever ports it."""

from collections.abc import Iterator

from rimm_firmware.wire import ENUMS
from rimm_lab.reports import Failure, Report
from rimmkit.notes import Note

_SLOW_MAILBOX_NS_PER_KIB = 20_000


class Board(Report):
    mailbox_size: int
    read_ns_per_kib: int
    write_ns_per_kib: int
    unsaved: int
    encryption_bits: int
    forbidden: bool
    intel_state: bool
    state_failed: bool
    startup_blocks: bool
    blind_to_slots: bool
    workers: int
    cpus_plugged: int
    cpus_in_smm: int


class Inspector(Report):
    """What an Inspector says in its handshake."""

    cpus: int
    primitives: list[str]
    features: int
    window: int
    board: Board | None
    unfit: Failure | None
    """Why no kernel can be measured. Memory that is forbidden comes first."""


def _save_state(board: Board) -> Note:
    layout = "Intel 64" if board.intel_state else "AMD64"
    if board.state_failed:
        detail = f"read in the {layout} layout, it failed the firmware's test at boot"
        cure = "Set PcdRimmSaveStateLayout to 1 for AMD64, or to 2 for Intel 64."
        return Note("save state", "problem", detail, cure)
    if not board.unsaved:
        return Note("save state", "ok", f"the {layout} layout, with every register")
    detail = f"the {layout} layout, which lacks the limits of the IDT and the GDT"
    return Note("save state", "ok", f"{detail}; their bases and entries are measured")


def _encryption(bits: int) -> Note:
    if not bits:
        return Note("memory encryption", "ok", "no bit of an address chooses a key")
    numbers = ", ".join(str(bit) for bit in range(64) if bits >> bit & 1)
    return Note(
        "memory encryption",
        "warning",
        f"these bits of an address choose a key, and are left out of it: {numbers}",
        "SMM must map memory with the key that the kernel uses, or the kernel is not found. "
        "Transparent encryption (TSME, TME) needs nothing.",
    )


def _mailbox(board: Board, window: int) -> Note:
    read, write = board.read_ns_per_kib, board.write_ns_per_kib
    detail = (
        f"{board.mailbox_size / 1024:g} KiB, for frames of {window:,} bytes; a KiB takes "
        f"{read / 1000:.2f} µs to read and {write / 1000:.2f} µs to write"
    )
    if max(read, write) <= _SLOW_MAILBOX_NS_PER_KIB:
        return Note("mailbox", "ok", detail)
    cure = "That leaves little of an SMI for measuring. Use a faster window, or a larger budget."
    return Note("mailbox", "warning", detail, cure)


def _cpus(board: Board) -> Iterator[Note]:
    came = f"{board.cpus_in_smm} of {board.cpus_plugged} entered SMM at boot"
    if board.cpus_in_smm < board.cpus_plugged:
        cure = (
            "Make every SMI reach all CPUs, and use the traditional sync mode (PcdCpuSmmSyncMode)."
        )
        yield Note("CPUs", "warning", came, cure)
    else:
        yield Note("CPUs", "ok", came)
    if board.blind_to_slots:
        cure = "Provide EFI_SMM_CPU_SERVICE_PROTOCOL, or keep no slots for hot-plugged CPUs."
        yield Note("CPU slots", "warning", "an empty slot counts as a CPU that is absent", cure)
    detail = f"up to {board.workers} CPUs share a Bin" if board.workers > 1 else "one CPU works"
    if not board.startup_blocks:
        yield Note("workers", "ok", detail)
    elif board.workers > 1:
        yield Note("workers", "ok", f"{detail}, without SmmStartupThisAp, which blocks")
    else:
        cure = "For more, provide EFI_MM_MP_PROTOCOL, or clear PcdCpuSmmBlockStartupThisAp."
        yield Note("workers", "warning", f"{detail}, and SmmStartupThisAp blocks", cure)


def _instructions(features: int) -> Note:
    names = {"sha_ni": "SHA-NI", "aes_ni": "AES-NI", "multi_block": "SSSE3", "rdseed": "RDSEED"}
    used = [name for key, name in names.items() if features & ENUMS["feature"][key]]
    return Note("instructions", "ok", f"it uses {', '.join(used) or 'no extension but RDRAND'}")


def examine_board(inspector: Inspector) -> Iterator[Note]:
    if not (board := inspector.board):
        cure = "Build it again with this release."
        yield Note("board", "warning", "the firmware has not tested its board", cure)
        return
    if board.forbidden and (unfit := inspector.unfit):
        yield Note("OS memory", "problem", unfit.cause, unfit.cure)
    else:
        yield Note("OS memory", "ok", "SMM can read it")
    yield _save_state(board)
    yield _encryption(board.encryption_bits)
    yield _mailbox(board, inspector.window)
    yield from _cpus(board)
    yield _instructions(inspector.features)
