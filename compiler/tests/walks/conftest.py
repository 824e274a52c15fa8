import pytest

from harness import rimm
from hosted_process import Hosted
from made_up_heap import HEAP, HEAP_SIZE, Heap
from rimm_compiler import api
from rimm_firmware import build_hosted
from rimm_firmware.wire.machine import Machine


@pytest.fixture(scope="session")
def _heap(tmp_path_factory):
    machine = Machine()
    physical = machine.place(HEAP, bytes(HEAP_SIZE))
    snapshot = machine.save(tmp_path_factory.mktemp("walks") / "heap.snapshot")
    with Hosted(
        build_hosted(sanitize=True), snapshot, "--max-bins-per-minute", "9999999"
    ) as hosted:
        yield Heap(hosted, physical)


@pytest.fixture
def heap(_heap):
    _heap.clear()
    return _heap


@pytest.fixture(scope="session")
def target(kernel):
    return api.load_target(kernel)


@pytest.fixture
def drills_of(tmp_path, kernel, snapshot):
    """Requires that a pack's tests pass on a real kernel, and gives each drill's result."""

    def run(text):
        (pack := tmp_path / "walks.rimm").write_text(text)
        done = rimm("test", pack, "--kernel", kernel, "--snapshot", snapshot, "--json", status=None)
        assert [
            (x["name"], x["reason"]) for x in done.json["tests"] if x["status"] != "passed"
        ] == []
        assert done.json["summary"]["passed"] == text.count("\ntest ")
        return {x["name"]: (x["status"], x["reason"]) for x in done.json["drills"]}

    return run
