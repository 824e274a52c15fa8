"""Follows the tutorial: saves its Checks and runs its commands, in order."""

import os
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt

from harness import RIMM, ROOT, rimm


@pytest.mark.lab
@pytest.mark.full
def test_the_tutorial_works_as_written(tmp_path, kernel):
    script = ["set -e"]
    for block in MarkdownIt().parse((ROOT / "docs/guides/tutorial.md").read_text(encoding="utf-8")):
        if block.info == "rimm":
            script.append(f"printf %s {shlex.quote(block.content)} >> loader.rimm")
        elif block.info == "sh":
            script.append(block.content)
    places = {"PATH": f"{RIMM.parent}:{os.environ['PATH']}", "RIMM_CACHE": str(kernel.parents[2])}
    try:
        done = subprocess.run(
            ["sh", "-c", "\n".join(script)],
            cwd=tmp_path,
            env=os.environ | places,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        rimm("lab", "down", tmp_path / "node", status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("1 passed", "2 passed", "/nonexistent", "exit status 1", "One sweep"):
        assert shown in done.stdout
