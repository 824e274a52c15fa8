"""A private apt state over the machine's own sources: no root, and the system stays as it is."""

import platform
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Literal

from rimm_compiler.paths import cache_dir, locked
from rimm_dsl.errors import ErrorKind, RimmError

_LISTS_STAY_FRESH_S = 6 * 3600
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_NETWORK_SETTINGS = ("http", "https", "Retries", "ForceIPv4", "Check-Date", "Check-Valid-Until")
# The system's hooks would refresh the system's own caches, and its extra indexes go unread.
_CONFIGURATION = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Acquire::Languages "none";
"""


def _system_sources() -> list[tuple[str, str]]:
    """(address, suite) of each source of the machine's own release that has a `main` component."""
    listing = subprocess.run(
        [
            "apt-get",
            "indextargets",
            "--no-release-info",
            "--format",
            "$(REPO_URI) $(RELEASE) $(COMPONENT)",
        ],
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    rows = (line.split() for line in listing.splitlines())
    sources = sorted({(row[0], row[1]) for row in rows if row[2:] == ["main"]})
    codename = platform.freedesktop_os_release().get("VERSION_CODENAME")
    return [source for source in sources if source[1].split("-")[0] == codename] or sources


def _sources_of(suite: str) -> list[tuple[str, str]]:
    """Another suite lies in the same archive as the machine's own; security updates in theirs."""
    own = _system_sources()
    if not suite:
        return own
    pocket = "security" if suite.endswith("-security") else ""
    return sorted({(address, suite) for address, name in own if name.partition("-")[2] == pocket})


class Apt:
    """Binary or source packages of the machine's suites, or of the one `suite` named."""

    def __init__(self, cure: str, suite: str = "", kind: Literal["deb", "deb-src"] = "deb") -> None:
        if not shutil.which("apt-get"):
            cause = "this system has no apt, so nothing can be fetched"
            raise RimmError(cause, cure, ErrorKind.TOOL)
        if not re.fullmatch(r"[a-z-]*", suite):
            cause = f"{suite!r} is not the name of a suite"
            raise RimmError(cause, "Write it as trixie or stable-backports.")
        self._cure = cure
        self._state = cache_dir("apt", f"{suite or 'system'}.{kind}")
        with locked(self._state / "lock"):
            self._update(suite, kind)

    def _update(self, suite: str, kind: str) -> None:
        stamp = self._state / "updated"
        if stamp.exists() and time.time() - stamp.stat().st_mtime < _LISTS_STAY_FRESH_S:
            return
        for folder in ("lists/partial", "cache/archives/partial", "empty"):
            (self._state / folder).mkdir(parents=True, exist_ok=True)
        options = "arch=amd64" + (f" signed-by={_KEYRING}" if _KEYRING.exists() else "")
        lines = [f"{kind} [{options}] {url} {name} main\n" for url, name in _sources_of(suite)]
        (self._state / "sources.list").write_text("".join(lines))
        (self._state / "apt.conf").write_text(_CONFIGURATION)
        # By default apt only warns of a source that does not answer, and goes on with no list.
        self.run("apt-get", "update", "--error-on=any", "--allow-releaseinfo-change")
        stamp.touch()

    def run(self, tool: str, *arguments: str, cwd: Path | None = None) -> str:
        """Run `apt-get` or `apt-cache` against the private state, and return its output."""
        settings = {
            "Dir::Etc::sourcelist": self._state / "sources.list",
            "Dir::Etc::sourceparts": self._state / "empty",
            "Dir::State::lists": self._state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": self._state / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "APT::Architecture": "amd64",
            "APT::Sandbox::User": "root",
            "Acquire::Retries": "3",
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        command = [tool, "-c", str(self._state / "apt.conf"), *options, *arguments]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
        if done.returncode:
            kind = ErrorKind.UNREACHABLE if tool == "apt-get" else ErrorKind.TOOL
            cause = f"{tool} {arguments[0]} failed: {done.stderr.strip()}"
            raise RimmError(cause, self._cure, kind)
        return done.stdout

    def codename(self) -> str:
        return self.run("apt-get", "indextargets", "--format", "$(CODENAME)").partition("\n")[0]

    def sources(self) -> str:
        """The text of its `sources.list`."""
        return (self._state / "sources.list").read_text()

    def network_settings(self) -> str:
        """What another apt needs to reach the same sources, such as a proxy, as `apt.conf` text."""
        subtrees = [f"Acquire::{name}" for name in _NETWORK_SETTINGS]
        return self.run("apt-config", "dump", "--no-empty", *subtrees)

    def names(self, prefix: str = "") -> list[str]:
        return self.run("apt-cache", "pkgnames", prefix).split()

    def newest(self, pattern: str) -> str:
        """The package whose name matches `pattern` and has the highest numbers in it."""
        if not (names := [name for name in self.names() if re.fullmatch(pattern, name)]):
            cause = f"no package in this machine's sources matches {pattern}"
            raise RimmError(cause, self._cure, ErrorKind.NOT_FOUND)
        return max(names, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])

    def unpack(self, package: str, folder: Path, keep_as: str = "package.deb") -> Path:
        """Download `package` to `folder/keep_as`, and unpack it into the folder returned."""
        self.run("apt-get", "download", package, cwd=folder)
        archive = next(folder.glob(f"{package}_*.deb")).rename(folder / keep_as)
        run_tool(["dpkg-deb", "-x", archive, folder / "root"], folder)
        return folder / "root"


def run_tool(command: list[str | Path], folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    except FileNotFoundError as error:
        raise RimmError(f"{command[0]} is not installed", "Install it.", ErrorKind.TOOL) from error
    except subprocess.CalledProcessError as error:
        cause = f"{command[0]} failed: {(error.stderr or error.stdout).strip()}"
        raise RimmError(cause, "Check the cache's free space.", ErrorKind.TOOL) from error
