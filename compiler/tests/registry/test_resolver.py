import itertools
import random
from types import SimpleNamespace

from rimm_dsl.errors import RimmError
from rimm_registry.lock import Want
from rimm_registry.models import History, Release, parse_range
from rimm_registry.resolver import resolve

NAMES, VERSIONS = "abcd", ("1", "2", "3")
ALLOWED = {r: set(parse_range(r).filter(VERSIONS)) for r in ("", "<2", "<3", ">=2", "==2", "==3")}
FACTS = {"sha256": "0" * 64, "content": "0" * 64, "length": 1, "published": ""}


def test_it_finds_a_solution_just_when_trying_every_choice_does():
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        needs = {
            (name, version): {
                other: rng.choice(list(ALLOWED))
                for other in NAMES
                if other != name and rng.random() < 0.45
            }
            for name, version in itertools.product(NAMES, VERSIONS)
        }
        histories = {
            name: History(
                name=name,
                kind="pack",
                publisher="p",
                releases=[
                    Release(version=v, dependencies=needs[name, v], **FACTS) for v in VERSIONS
                ],
            )
            for name in NAMES
        }

        def holds(choice, needs=needs):
            asked = [needs[pick] for pick in choice.items() if pick[1]]
            return all(
                choice.get(name) in ALLOWED[versions]
                for ranges in [{"a": "", "b": ""}, *asked]
                for name, versions in ranges.items()
            )

        choices = itertools.product((None, *VERSIONS), repeat=len(NAMES))
        possible = any(holds(dict(zip(NAMES, choice, strict=True))) for choice in choices)
        wanted = dict.fromkeys("ab", Want(registry="r"))
        try:
            found = resolve(
                wanted, {"r": SimpleNamespace(history=histories.get)}, {}, lambda _: None
            )
        except RimmError as error:
            assert not possible, needs
            assert "this project" in error.cause
        else:
            assert holds({name: chosen.version for name, chosen in found.items()})
        outcomes.add(possible)
    assert outcomes == {True, False}
