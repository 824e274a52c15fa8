"""The error that every part raises when it cannot do the job."""

from enum import StrEnum


class ErrorKind(StrEnum):
    """What sort of failure it is. Programs decide by this, and never by the message."""

    INVALID = "invalid"
    """An argument or a file says something that makes no sense."""
    NOT_FOUND = "not_found"
    """A file, a pack, a node or another named thing is not there."""
    EXISTS = "exists"
    """Something is there already, and would be lost."""
    UNSUPPORTED = "unsupported"
    """The input is sound, but this release or this firmware cannot work with it."""
    LIMIT = "limit"
    """The input is past a stated limit."""
    DAMAGED = "damaged"
    """Stored data is cut short or corrupt."""
    UNTRUSTED = "untrusted"
    """A signature, a certificate or a seal does not verify."""
    UNATTESTED = "unattested"
    """A node's TPM does not vouch for the key that the node offers."""
    DENIED = "denied"
    """The caller lacks the right to do this."""
    BUSY = "busy"
    """Another process holds the node, the file or the lock."""
    UNREACHABLE = "unreachable"
    """A node, a server or a database does not answer, or not in time."""
    UNMEASURED = "unmeasured"
    """The node answers, but what was asked for could not be measured."""
    IO = "io"
    """The system could not read or write, as on a full disk."""
    TOOL = "tool"
    """Another program that the job needs is missing, or has failed."""
    OTHER_KERNEL = "other_kernel"
    """The node runs another kernel than the one that the Checks were compiled for."""
    INTERNAL = "internal"
    """A fault in rimmkit itself."""


class RimmError(Exception):
    """A failure with a cause and, where there is one, a cure. `rimm` exits 2 on it."""

    def __init__(self, cause: str, cure: str = "", kind: ErrorKind = ErrorKind.INVALID) -> None:
        super().__init__(f"{cause}\n{cure}" if cure else cause)
        self.cause = cause
        self.cure = cure
        self.kind = kind


def kind_of(error: OSError) -> ErrorKind:
    """What sort of failure an error of the operating system is."""
    match error:
        case FileNotFoundError():
            return ErrorKind.NOT_FOUND
        case FileExistsError():
            return ErrorKind.EXISTS
        case PermissionError():
            return ErrorKind.DENIED
    return ErrorKind.IO
