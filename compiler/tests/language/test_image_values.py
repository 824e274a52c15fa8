"""What a pack can ask of the image itself."""

import pytest

from rimm_compiler import api
from rimm_compiler.os.xen import layouts
from rimm_compiler.pack import Pack
from rimm_lab.xen import fetch_xen


def expected(plan, value):
    (check,) = plan(f"check c {{ measure value(@jiffies) expect {value} }}")["checks"]
    return [one["value"] for one in check["judge"]["any_of"]]


def test_a_variable_has_the_value_that_it_was_built_with(plan):
    values = (
        "[image_value(@randomize_va_space, width: 4), image_value(@modules_disabled, width: 4)]"
    )
    assert expected(plan, values) == [2, 0]


@pytest.mark.parametrize("place", ["@modules", "deref(@modules)", "@_end + 1MiB"])
def test_an_address_and_a_place_outside_the_image_have_no_such_value(faults, place):
    text = f"check c {{ measure value(@jiffies) expect image_value({place}) }}"
    assert faults(text) == ["bad-value"]


def test_only_a_whole_string_is_in_the_image(plan):
    texts = ("EFI Secure Boot", "EFI Secure", "FI Secure Boot")
    values = ", ".join(f'(if image_has("{text}") then {n} else 9)' for n, text in enumerate(texts))
    assert set(expected(plan, f"[{values}]")) == {0, 9}


def test_an_empty_prefix_is_refused(faults):
    text = 'check c { measure all(objects(@core_pattern), starts_with(@core_pattern, "")) }'
    assert faults(text) == ["bad-value"]


def test_xens_grant_tables_are_walked_only_if_its_code_shows_their_layout(monkeypatch, target):
    def skipped(on):
        text = "check c { when has(xen_domains()) measure any(xen_domains()) }"
        (check,) = api.check(Pack.from_text(text, "c.rimm"), on).checks
        return bool(check.skipped)

    xen = api.load_target(fetch_xen(), f"{fetch_xen()}.map")
    assert (skipped(xen), skipped(target)) == (False, True)
    monkeypatch.setattr(layouts, "_ACTIVE_PER_PAGE", 85)
    assert skipped(xen)
