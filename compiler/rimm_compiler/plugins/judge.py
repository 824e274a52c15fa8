"""A manifest's `[judge]`: how the primitive's records are judged, and against what."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import model_validator

from rimm_compiler.plugins.model import ManifestError, Name, StrictModel, Text
from rimm_dsl.clauses import BaselineScope

Kind = Literal["baseline", "expect", "verdict", "same", "allow", "reference"]

# The keys that name a parameter, each with its judge and the type of that parameter.
_INPUTS = {
    "allowlist": ("allow", "path"),
    "key": ("allow", "path"),
    "values": ("allow", "list"),
    "labels": ("allow", "list"),
    "against": ("same", "view"),
    "file": ("reference", "path"),
}
_OPTIONS = {"message": ("allow", "reference"), "subset": ("same",)}


class IfEmpty(StrictModel):
    status: Literal["skipped", "error"]
    reason: Text


class Judge(StrictModel):
    kind: Kind
    """How a Check without `expect` is judged."""
    scope: BaselineScope = "auto"
    """How long a baseline lasts."""
    grows: bool = False
    """Whether new records join the baseline, as in a log."""
    forgets: bool = False
    """Whether a record that has gone leaves the baseline, and is no finding."""
    expect: bool = False
    """Whether a Check may give `expect` instead."""
    errors: list[Name] = []
    """The findings that only say that something cannot be judged. They make a Check an error."""
    if_empty: IfEmpty | None = None
    """How a Check ends if the primitive writes no record."""
    message: str = ""
    """What a finding of the judge says."""
    allowlist: Name | None = None
    """For `allow`, the `path` parameter that names a signed allow-list of files' digests."""
    key: Name | None = None
    """For `allow`, the `path` parameter that names the public key of that list's signer."""
    values: Name | None = None
    """For `allow`, the `list` parameter that gives the allowed values."""
    labels: Name | None = None
    """For `allow`, the `list` parameter that gives the allowed labels."""
    against: Name | None = None
    """For `same`, the `view` parameter whose elements the records' keys are compared with."""
    subset: bool = False
    """For `same`, whether that view may have more elements."""
    file: Name | None = None
    """For `reference`, the `path` parameter that names the file whose bytes the span must hold."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        owners = {key: (kind,) for key, (kind, _) in _INPUTS.items()} | _OPTIONS
        for key, kinds in owners.items():
            if key in self.model_fields_set and self.kind not in kinds:
                raise ManifestError(f"does not apply to the judge `{self.kind}`", key)
        if self.key and not self.allowlist:
            raise ManifestError("needs `allowlist`", "key")
        return self

    def inputs(self) -> Iterator[tuple[str, str, str]]:
        """Each key that names a parameter, with that name and the type that it must have."""
        for key, (_, wanted) in _INPUTS.items():
            if name := getattr(self, key):
                yield key, name, wanted

    @property
    def lack(self) -> str | None:
        """If the judge compares with something that the manifest does not name, the cure."""
        if any(self.inputs()):
            return None
        return {
            "allow": 'Under [judge], add `allowlist = "NAME"` for a parameter of type `path`, or '
            '`values = "NAME"` or `labels = "NAME"` for one of type `list`',
            "same": 'Under [judge], add `against = "NAME"` for a parameter of type `view`',
            "reference": 'Under [judge], add `file = "NAME"` for a parameter of type `path`',
        }.get(self.kind)
