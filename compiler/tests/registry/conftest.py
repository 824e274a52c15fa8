"""A registry, its publishers and a consumer, each with a folder and keys of their own."""

import shutil
import signal
import sys
import threading
from contextlib import chdir, contextmanager

import pytest

from harness import Done
from rimm_cli.main import main
from rimm_registry.repository import Repository
from rimm_registry.serve import make_server, url_of

CHECK = 'check idtr {\n  title "The IDT stays put"\n  measure register(idtr)\n}\n'


class World:
    """Runs the `rimm` command in this process, which saves its start-up time."""

    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self._patch, self._capsys = folder, monkeypatch, capsys
        self.registry, self.project = folder / "community", folder / "project"
        self.project.mkdir()
        self.new_machine()

    def new_machine(self):
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        self._patch.setenv("XDG_STATE_HOME", str(self.folder / "state"))
        self._patch.setenv("RIMM_CACHE", str(self.folder / "cache"))

    def keys(self, who="operator"):
        return self.folder / "keys" / who

    def run(self, *arguments, status=0, who="operator", cwd=None):
        self._patch.setenv("RIMM_KEYS", str(self.keys(who)))
        self._patch.setattr(sys, "argv", ["rimm", *map(str, arguments)])
        handler = signal.getsignal(signal.SIGTERM)
        with chdir(cwd or self.project), pytest.raises(SystemExit) as stop:
            main()
        signal.signal(signal.SIGTERM, handler)
        done = Done(stop.value.code or 0, *self._capsys.readouterr())
        assert status in (None, done.status), done.output
        return done

    def admin(self, verb, *arguments, **options):
        return self.run("registry", verb, self.registry, *arguments, **options)

    def pack(self, name, version="1.0.0", needs=None, source=CHECK, about=""):
        folder = self.folder / "sources" / f"{name}-{version}"
        folder.mkdir(parents=True, exist_ok=True)
        ranges = "".join(f'{other} = "{versions}"\n' for other, versions in (needs or {}).items())
        (folder / "pack.toml").write_text(
            f'[pack]\nname = "{name}"\nversion = "{version}"\n{about}\n[dependencies]\n{ranges}'
        )
        (folder / "checks.rimm").write_text(source)
        return folder

    def publish(self, name, version="1.0.0", *flags, status=0, who="operator", to=None, **pack):
        folder = self.pack(name, version, **pack)
        place = ["--registry", to or self.registry]
        return self.run("publish", folder, *place, *flags, status=status, who=who)

    def publish_unchecked(self, *arguments, **options):
        """As to a registry that does not hold a release to its version number."""
        with self._patch.context() as patch:
            patch.setattr("rimm_registry.publish.require_compatible", lambda *_: [])
            return self.publish(*arguments, **options)

    def enrol(self, who):
        """Give `who` a key, and the names that start with theirs."""
        self.run("registry", "keygen", who=who)
        public = self.keys(who) / "publisher.pub"
        self.admin("delegate", who, "--names", f"{who}-*", "--public-key", public)

    def contribute(self, who, name, version="1.0.0", **pack):
        self.publish(name, version, "--submit", who=who, **pack)
        return self.admin("accept", "--no-tests")

    def add(self, *requests, at=None, root=None, **options):
        trust = ["--registry", at or self.registry, "--root", root or self.registry / "root.json"]
        return self.run("add", *requests, *trust, **options)

    def installed(self):
        packs = self.run("install", "--locked", "--offline", "--json").json["packs"]
        return {name: pack["version"] for name, pack in packs.items()}

    def repository(self):
        return Repository(self.registry)

    def state(self):
        paths = [*self.registry.rglob("*"), *self.project.rglob("*")]
        return {path: path.is_file() and path.read_bytes() for path in paths}

    @contextmanager
    def nothing_changes(self):
        before, neighbours = self.state(), set(self.folder.iterdir())
        yield
        assert self.state() == before
        new = {path.name for path in set(self.folder.iterdir()) - neighbours}
        assert new <= {"cache", "sources", "state"}

    @contextmanager
    def serving(self, server=None):
        with server or make_server(self.registry) as running:
            thread = threading.Thread(target=running.serve_forever, args=(0.01,))
            thread.start()
            try:
                yield url_of(running)
            finally:
                running.shutdown()
                thread.join()


@pytest.fixture
def world(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    made = World(tmp_path, monkeypatch, capsys)
    made.admin("init")
    return made
