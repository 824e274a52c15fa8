"""What reports say of the site file. docs/reference/site.md describes each member."""

from typing import Literal

from rimm_lab.reports import Report


class Terms(Report):
    reason: str
    by: str | None = None
    on: str | None = None
    expires: str | None = None

    @property
    def why(self) -> str:
        """The reason, with who gave it and how long it holds."""
        parts = [self.by and f"by {self.by}", self.expires and f"until {self.expires}"]
        return ", ".join([self.reason, *filter(None, parts)])


class Approval(Report):
    """How a finding can be approved, or has been."""

    id: str
    content: str | None = None
    module: str | None = None
    """The name that a module gives itself. It is approved by its file."""
    command: str | None = None
    terms: Terms | None = None


class SiteEntry(Terms):
    kind: Literal["approve", "parameter", "override", "off"]
    subject: str
    detail: str
    expired: bool


class SiteReport(Report):
    file: str
    entries: list[SiteEntry]
    warnings: list[str]
