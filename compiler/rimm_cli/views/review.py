"""Shows what the review of a registry's submissions found."""

from __future__ import annotations

import rimmkit
from rimm_cli.output import notify, print_json, quoted
from rimm_dsl.text import plain


def _lines(review: rimmkit.registry.Review, diff: bool) -> list[str]:
    tested = [
        f"{name} {version}: tests pass on {', '.join(kernels)}"
        for (name, version), kernels in review.tested.items()
        if kernels
    ]
    changes = [*(review.diff if diff else ()), *review.changes]
    return [*changes, *tested, *review.warnings, *review.problems]


def show_reviews(
    reviews: list[rimmkit.registry.Review], good: str, as_json: bool, diff: bool = False
) -> int:
    """`good` is the verdict on a submission with no problem. Returns the exit status."""
    if as_json:
        print_json({"submissions": [review.to_json() for review in reviews]})
    else:
        for review in reviews:
            verdict = f"Submission of {review.publisher}: {'refused' if review.problems else good}"
            # Indented, so that nothing a contributor wrote can pass for the verdict.
            print(quoted("\n".join([plain(verdict), *_lines(review, diff)])))
    if not reviews:
        notify("no submission is waiting")
    return 1 if any(review.problems for review in reviews) else 0
