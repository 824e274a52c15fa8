"""A private apt state over the machine's own sources: no root, and the system stays as it is."""

import re
import shutil
import subprocess
import time
from pathlib import Path

from rimm_compiler.paths import cache_dir, locked
from rimm_dsl.errors import RimmError

_LISTS_STAY_FRESH_S = 6 * 3600
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _system_sources() -> list[tuple[str, str]]:
    """(address, suite) of each configured source that has a `main` component."""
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
    return sorted({(row[0], row[1]) for row in rows if row[2:] == ["main"]})


class Apt:
    """Binary and source packages of the machine's suites, or of the one `suite` named."""

    def __init__(self, cure: str, suite: str = "") -> None:
        if not shutil.which("apt-get"):
            raise RimmError("this system has no apt, so nothing can be fetched", cure)
        self._cure = cure
        self._state = cache_dir("apt", suite or "system")
        with locked(self._state / "lock"):
            self._update(suite)

    def _update(self, suite: str) -> None:
        stamp = self._state / "updated"
        if stamp.exists() and time.time() - stamp.stat().st_mtime < _LISTS_STAY_FRESH_S:
            return
        for folder in ("lists/partial", "cache/archives/partial", "empty"):
            (self._state / folder).mkdir(parents=True, exist_ok=True)
        sources = _system_sources()
        codename = re.search(r"^VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text(), re.M)
        own = [s for s in sources if codename and s[1].split("-")[0] == codename[1]] or sources
        if suite:
            own = [(address, suite) for address, name in own if "-" not in name]
        signer = f" signed-by={_KEYRING}" if _KEYRING.exists() else ""
        (self._state / "sources.list").write_text(
            "".join(
                f"{kind} [arch=amd64{signer}] {address} {name} main\n"
                for address, name in own
                for kind in ("deb", "deb-src")
            )
        )
        self.run("apt-get", "update", "-o", "Acquire::Languages=none")
        stamp.touch()

    def run(self, tool: str, *arguments: str, cwd: Path | None = None) -> str:
        """Run `apt-get` or `apt-cache` against the private state, and return its output."""
        settings = {
            "Dir::Etc::sourcelist": self._state / "sources.list",
            "Dir::Etc::sourceparts": self._state / "empty",
            "Dir::State::lists": self._state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": self._state / "cache",
            "APT::Architecture": "amd64",
            "APT::Sandbox::User": "root",
            "Acquire::Retries": "3",
        }
        options = [f"-o{name}={value}" for name, value in settings.items()]
        done = subprocess.run(
            [tool, *options, *arguments], cwd=cwd, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RimmError(f"{tool} {arguments[0]} failed: {done.stderr.strip()}", self._cure)
        return done.stdout

    def newest(self, pattern: str) -> str:
        """The package whose name matches `pattern` and has the highest numbers in it."""
        names = [n for n in self.run("apt-cache", "pkgnames").split() if re.fullmatch(pattern, n)]
        if not names:
            raise RimmError(f"no package in this machine's sources matches {pattern}", self._cure)
        return max(names, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])

    def unpack(self, package: str, folder: Path) -> Path:
        """Download `package` to `folder/package.deb`, and unpack it into the folder returned."""
        self.run("apt-get", "download", package, cwd=folder)
        archive = next(folder.glob(f"{package}_*.deb")).rename(folder / "package.deb")
        subprocess.run(["dpkg-deb", "-x", archive, folder / "root"], check=True)
        return folder / "root"
