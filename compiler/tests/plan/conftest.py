import pytest

from made_up_kernel import made_up_kernel
from rimm_compiler import api


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "vmlinux"
    path.write_bytes(made_up_kernel())
    return api.load_target(path)
