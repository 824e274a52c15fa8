"""What `rimm check` accepts, a scan can run: each limit is tried from both sides."""

import pytest

from harness import rimm
from rimm_compiler.lowering.limits import MAX_DETECT_DEPTH, MAX_GRANULES, MAX_TASK_BYTES


def granules(count):
    return f"check c {{ measure memory(@_stext, length: {count} * 16) granule 16 }}"


def ignored_ranges(count):
    return f"check c {{ measure memory(@_stext, 8KiB, [n .. n + 1 for n in 0 .. {count}]) }}"


def nested(depth):
    detect = "c"
    for level in range(depth):
        detect = f"c or {detect}" if level % 2 else f"c and ({detect})"
    return f"check c {{ measure register(idtr) }} trigger t {{ detect {detect} }}"


@pytest.mark.lab
@pytest.mark.parametrize(
    ("text_of", "most"),
    [
        pytest.param(granules, MAX_GRANULES, marks=pytest.mark.full),
        (ignored_ranges, (MAX_TASK_BYTES - 4) // 16),
        (nested, MAX_DETECT_DEPTH),
    ],
)
def test_the_most_that_compiles_is_measured(tmp_path, kernel, snapshot, text_of, most):
    pack = tmp_path / "most.rimm"
    pack.write_text(text_of(most + 1))
    assert "E103" in rimm("check", pack, "--kernel", kernel, status=1).stderr
    pack.write_text(text_of(most))
    place = ["--snapshot", snapshot, "--oracle", tmp_path / "oracle"]
    done = rimm("scan", pack, "--kernel", kernel, *place, "--json", status=2)
    assert [check["status"] for check in done.json["checks"]] == ["baselined"]
