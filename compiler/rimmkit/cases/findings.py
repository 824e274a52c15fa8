"""One finding, spelt out."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rimmkit.basics import Kernel
from rimmkit.cases.listing import Item, Line, Listing, listing_from, listing_of
from rimmkit.scan_report import Explanation, Finding, Named

if TYPE_CHECKING:
    from rimm_compiler.target import Target

_SYMBOLS_SHOWN = 64
_NOBODY = "none: it is not in the kernel's image, a listed module or a BPF program"


@dataclass(frozen=True)
class ExplainedFinding:
    finding: Finding
    place: Named | None
    """The first byte that has changed."""
    leads_to: Named | None
    listings: list[Listing]

    @property
    def heading(self) -> str:
        """Its CPU, address and label, as far as it has them."""
        finding = self.finding
        cpu = None if finding.cpu is None else f"CPU {finding.cpu}"
        return " ".join(filter(None, (cpu, finding.address, finding.label)))

    @property
    def approved_because(self) -> str | None:
        approval = self.finding.approval
        return approval.terms.why if approval and approval.terms else None

    @property
    def facts(self) -> dict[str, str]:
        """What is known of it besides its heading, its message and its listings."""
        finding = self.finding
        symbols = finding.symbols[:_SYMBOLS_SHOWN]
        if hidden := len(finding.symbols) - len(symbols):
            symbols.append(f"and {hidden} more")
        place = self.place and self.place.name
        # A listing says more than a page's digest and symbols, or the bytes of a site.
        is_listed = any(listing.compares for listing in self.listings)
        symbols = [] if is_listed and place else symbols
        target = self.leads_to and (self.leads_to.name or (is_listed and self.leads_to.address))
        facts = {
            "cause": finding.cause,
            "symbols": ", ".join(symbols),
            "at": None if [place] == symbols else place,
            "site": finding.site,
            "found": None if is_listed else finding.found,
            "expected": finding.expected,
            "leads to": None if f"({target})" in (finding.found or "") else target,
            "owner": _NOBODY if finding.owner == "none" else finding.owner,
            "approved": self.approved_because,
        }
        return {name: value for name, value in facts.items() if value}

    def to_json(self) -> dict[str, object]:
        named = {"place": self.place, "leads_to": self.leads_to}
        listings = [list(map(_line, listing.lines)) for listing in self.listings]
        own = {name: value.to_json() for name, value in named.items() if value}
        known = {x: value for x, value in self.finding.to_json().items() if x != "explanation"}
        return known | own | {"listings": listings}


def _line(line: Line) -> dict[str, object]:
    return vars(line) | {"expected": _item(line.expected), "found": _item(line.found)}


def _item(item: Item | None) -> dict[str, object] | None:
    return vars(item) | {"target": item.target and item.target.to_json()} if item else None


@dataclass
class Explainer:
    """With a kernel, the files of its modules name the functions in them."""

    kernel: Kernel | None = None

    @cached_property
    def target(self) -> "Target | None":
        return self.kernel.load() if self.kernel else None

    def explain(self, finding: Finding) -> ExplainedFinding:
        known = finding.explanation or Explanation()
        place, leads_to = (one and self._refined(one) for one in (known.place, known.leads_to))
        every = (*map(self._refined, known.names), place, leads_to)
        names = {int(one.address, 16): one for one in every if one}
        listings = [listing_of(excerpt, names) for excerpt in known.excerpts]
        shown = [line.found.target for one in listings for line in one.lines if line.found]
        if place and leads_to and leads_to not in shown and listings and listings[0].compares:
            listings += filter(None, [listing_from(known.excerpts[0], place, names)])
        return ExplainedFinding(finding, place, leads_to, listings)

    def _refined(self, named: Named) -> Named:
        if not (named.name and (named.owner or "").startswith("module ") and self.target):
            return named
        from rimm_compiler.query.names import by_module_file

        return named.model_copy(update={"name": by_module_file(self.target, named.name)})
