"""A Check's own `message`."""

import pytest

from rimm_compiler import api


def checked(clause, target=None):
    source = f'let what = "bit"\ncheck a {{ {clause} measure register(cr0, mask: 1) }}'
    return api.check(api.Pack.from_text(source), target)


def test_it_reaches_the_plan_and_starts_no_new_baseline(target):
    (own,) = checked('message "the ${what} is {found} on {{CPU}} {cpu}"', target).checks
    (plain,) = checked('title "${what}"', target).checks
    assert (own.message, plain.message) == ("the bit is {found} on {{CPU}} {cpu}", None)
    assert own.fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    ("value", "says"),
    [
        ('"{lable}"', "`label`"),
        ('"{}"', "no ``"),
        ('"a { b"', "`{{`"),
        ('"{cpu}}"', "`}}`"),
        ("7", "must be a string"),
        (f'"{"x" * 501}"', "limit of 500"),
    ],
)
def test_a_mistake_in_it_is_found_without_a_kernel(value, says):
    (error,) = (x for x in checked(f"message {value}").diagnostics if x.severity == "error")
    assert says in str(error)
