import pytest

from hosted_process import Hosted
from made_up_heap import HEAP, HEAP_SIZE, Heap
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
