"""Follows the case study, and holds it to the output that it shows."""

import os
import re
import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt

from harness import RIMM, ROOT, rimm


def plain(text):
    return " ".join(re.sub(r"0xffff[0-9a-f]{12}", "ADDRESS", text).split())


@pytest.mark.lab
@pytest.mark.full
def test_the_case_study_works_as_written(tmp_path, kernel):
    script, shown = ["set -e"], []
    for block in MarkdownIt().parse((ROOT / "docs/guides/case-study.md").read_text("utf-8")):
        if block.info == "rimm":
            script.append(f"printf %s {shlex.quote(block.content)} > whose.rimm")
        elif block.info == "sh":
            script.append(block.content)
        elif block.info == "text":
            shown += block.content.splitlines()
    places = {"PATH": f"{RIMM.parent}:{os.environ['PATH']}", "RIMM_CACHE": str(kernel.parents[2])}
    try:
        done = subprocess.run(
            ["sh", "-c", "\n".join(script)],
            cwd=tmp_path,
            env=os.environ | places | {"COLUMNS": "160"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        rimm("lab", "down", tmp_path / "node", status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("exit status 1") == 3
    assert [line for line in shown if plain(line) not in plain(done.stdout)] == []
