"""The core under ASan and UBSan, with the primitives of probes.c."""

import struct
from contextlib import ExitStack
from pathlib import Path

import pytest

from hosted_process import Hosted
from rimm_compiler.plugins import Catalog
from rimm_firmware.hosted import SANITIZERS, build_program, hosted_sources
from rimm_firmware.wire.machine import Machine
from rimm_firmware.wire.messages import Task


class Probed:
    def __init__(self, hosted):
        self.hosted = hosted
        self.channel = hosted.connect()

    def task(self, name, *arguments, **fields):
        data = struct.pack(f"<{len(arguments)}Q", *arguments)
        return Task(self.channel.primitives[name], data=data, **fields)

    def run(self, name, *arguments, budget_us=250_000, **fields):
        """The entry of one Task that runs alone."""
        return self.channel.run([self.task(name, *arguments, **fields)], budget_us).entries[0]


@pytest.fixture(scope="session")
def program():
    files = hosted_sources(Catalog(()))
    files["Plugins/rimm_primitives.c"] = Path(__file__).with_name("probes.c").read_bytes()
    return build_program("rimm-probes", Catalog(()), files, "gcc", SANITIZERS)


@pytest.fixture
def machine():
    return Machine()


@pytest.fixture
def start(program, tmp_path):
    """Starts the hosted Inspector on a machine, with options."""
    with ExitStack() as stack:

        def started(machine, *options):
            snapshot = machine.save(tmp_path / f"{len(list(tmp_path.iterdir()))}.snapshot")
            return Probed(stack.enter_context(Hosted(program, snapshot, *options)))

        yield started
