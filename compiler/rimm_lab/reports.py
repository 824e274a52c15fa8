"""The parts that several of `rimmd`'s JSON documents share."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rimm_dsl.errors import ErrorKind, RimmError


class Report(BaseModel):
    """A JSON document with typed members. Members that it does not declare are kept too."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    def to_json(self) -> dict[str, Any]:
        """The document as it came."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Failure(Report):
    cause: str
    cure: str = ""
    kind: ErrorKind

    def error(self) -> RimmError:
        return RimmError(self.cause, self.cure, self.kind)


class MeasuredNode(Report):
    """What took a measurement, and of which kernel."""

    name: str = ""
    """The node's folder, or the file that was measured."""
    platform: str
    """`hosted` if the hosted Inspector measured a snapshot, a dump or a hypervisor's guest."""
    transport: str
    emulated: bool
    caveats: list[str] = Field(default_factory=list)
    """What this way of measuring cannot promise."""
    cpus: int
    kernel: str
    kernel_base: str

    @property
    def how(self) -> str:
        """What follows the word "measured"."""
        if self.transport == "hypervisor":
            return "by the hypervisor, and not from SMM"
        if self.platform == "hosted":
            source = "dump" if self.transport == "dump" else "snapshot"
            return f"by the hosted Inspector, from a {source}"
        return "from SMM" + (", on an emulated machine" if self.emulated else "")


class NodeState(Report):
    kind: str
    """`booting`, `ready` or `failed`."""
    reason: str = ""
    cure: str | None = None


class NodeStatus(Report):
    """What a node's HCM says about it."""

    boot_id: str
    state: NodeState
    transport: str
    emulated: bool
    alerts: list[str]
