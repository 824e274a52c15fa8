"""Sets up a small fleet: mock nodes, a pack to watch them with, and real daemons."""

from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from daemon_process import Daemon, merged
from mock_node import MockNode
from rimm_lab.rimmd import root_public_key
from rimmkit.compiling import bundle_for

PACK = Path(__file__).with_name("fleet_pack")
WRITE_PROTECT, ALIGNMENT = 16, 18


@cache
def bundle(kernel):
    return bundle_for([str(PACK)], kernel)


class Fleet(ExitStack):
    """Makes nodes and daemons in `folder`, and stops them all at the end."""

    def __init__(self, folder, kernel, snapshot=None):
        super().__init__()
        self.folder, self.kernel, self.snapshot, self.nodes = folder, kernel, snapshot, {}
        root_public_key()

    def own(self, thing):
        return self.enter_context(closing(thing))

    def node(self, name):
        self.nodes[name] = {"group": "all", "lab": name}
        return self.own(MockNode(self.folder / name, self.snapshot))

    def group(self, source):
        """The settings that watch every node with a pack of this text, whose name is `own`."""
        (path := self.folder / "own.rimm").write_text(source)
        return {"all": {"bundles": [bundle_for([str(path)], self.kernel)]}}

    def daemon(self, name="site", **changes):
        """Not started yet. Its times are short, but for those whose end would raise an alert."""
        settings = {
            "name": name,
            "api": {"listen": "127.0.0.1:0"},
            "alerts": {"resolve_after": "300ms", "recheck": "200ms", "silence_after": "60s"},
            "budget": {"bins_per_second": 40},
            "groups": {"all": {"bundles": [bundle(self.kernel)]} if self.kernel else {}},
            "nodes": self.nodes,
        }
        return self.own(Daemon(self.folder / f"{name}.toml", merged(settings, changes)))
