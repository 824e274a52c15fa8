"""Follows a page of the manual in a real shell, as its reader would.

An `sh` block is commands. In a `console` block, commands follow `$ `, and the other lines are
output that they must give. A block with `title="FILE"` is saved as that file, or added to it.
"""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

from harness import RIMM, ROOT, Done, rimm

PAGES = {page.stem: page for page in sorted(ROOT.glob("docs/guides/*.md"))}
PAGES["README"] = ROOT / "README.md"

# A block in any other language, or in none, counts as shell.
NOT_SHELL = {"c", "ini", "js", "json", "lua", "python", "rimm", "text", "toml"}
_VARIES = r"(0x)?[0-9a-f]{6,}(\.\.\.)?|\d{4}-\d\d-\d\dT[\d:]+Z|6\.1\.0-\d+"


@dataclass(frozen=True)
class Block:
    language: str
    title: str
    text: str


@dataclass
class Command:
    line: str
    shown: str = ""


def blocks(page):
    for token in MarkdownIt().parse(PAGES[page].read_text(encoding="utf-8")):
        if token.type in ("fence", "code_block"):
            title = re.search(r'title="(.+?)"', token.info)
            yield Block(token.info.partition(" ")[0], title[1] if title else "", token.content)


def _commands_in(block):
    found = []
    for line in re.sub(r"\\\n\s*", "", block.text).splitlines():
        if block.language == "console" and not line.startswith("$ "):
            found[-1].shown += f"{line}\n"
        elif line.strip():
            found.append(Command(line.removeprefix("$ ")))
    return found


def steps(page):
    """The page's files and commands, in order."""
    for block in blocks(page):
        if block.title:
            yield block
        elif block.language not in NOT_SHELL:
            yield from _commands_in(block)


def commands(page):
    return [step.line for step in steps(page) if isinstance(step, Command)]


def assert_shown(shown, output):
    """Each line is in the output, but for addresses, digests, times and spacing."""

    def steady(text):
        return " ".join(re.sub(_VARIES, "#", text).split())

    assert [line for line in shown.splitlines() if steady(line) not in steady(output)] == [], output


class Reader(ExitStack):
    """One shell for a whole page, in `folder`. Leaving it stops all that the page started.

    `not_run` holds the starts of commands to pass over. `instead` maps what only the reader's
    machine has, such as a path, to what stands in for it here.
    """

    def __init__(self, page, folder, env, not_run=(), instead=None):
        super().__init__()
        self.folder, self.output = folder, ""
        self._steps, self._saved = list(steps(page)), set()
        self._not_run, self._instead = tuple(not_run), instead or {}
        self._logs = Path(self.enter_context(tempfile.TemporaryDirectory()))
        places = {"PATH": f"{RIMM.parent}:{os.environ['PATH']}", "COLUMNS": "160"}
        self._shell = self.enter_context(
            subprocess.Popen(
                ["bash", "-o", "pipefail"],
                cwd=folder,
                env=os.environ | places | {name: str(value) for name, value in env.items()},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        self.callback(self._stop)

    def _stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGTERM)
        for record in self.folder.glob("*/lab.json"):
            if not record.is_symlink():
                rimm("lab", "down", record.parent, status=None)

    def run(self, line, status=0):
        """Any line, in the page's shell. Its output and its errors come mixed, as `stdout`."""
        for theirs, ours in self._instead.items():
            line = line.replace(theirs, str(ours))
        log = self._logs / str(len(list(self._logs.iterdir())))
        print(f"{{ {line}\n}} </dev/null >{log} 2>&1; echo $?", file=self._shell.stdin, flush=True)
        answer = self._shell.stdout.readline()
        assert answer, f"the shell ended at: {line}"
        done = Done(int(answer), log.read_text(errors="replace"), "")
        assert "Traceback" not in done.stdout, done.stdout
        assert status in (None, done.status), f"{line} exited {done.status}\n{done.stdout[-6000:]}"
        return done

    def step(self, status=0):
        """Take the page's next step. A command must end with `status`."""
        step = self._steps.pop(0)
        if isinstance(step, Block):
            with (self.folder / step.title).open("a" if step.title in self._saved else "w") as file:
                file.write(step.text)
            self._saved.add(step.title)
        elif not step.line.startswith(self._not_run):
            output = self.run(step.line, status).stdout
            assert_shown(step.shown, output)
            self.output += output

    def up_to(self, start):
        """Go on until the next step is a command that begins so, and return that command."""
        while not getattr(self._steps[0], "line", "").startswith(start):
            self.step()
        return self._steps[0].line

    def finish(self):
        """Take the remaining steps, and return the output of all the page's commands."""
        while self._steps:
            self.step()
        return self.output

    @property
    def finished(self):
        return not self._steps
