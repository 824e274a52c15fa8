import pytest

from made_up_kernel import made_up_kernel
from rimm_compiler import api

MANIFEST = """\
format = 1

[plugin]
namespace = "acme"
name = "probe"
version = "1.0.0"
summary = "A probe."

[parameters.count]
type = "u32"
doc = "How many."

[cost]
fixed_ns = 100

[judge]
kind = "baseline"
"""


@pytest.fixture
def write_plugin(tmp_path):
    """A plugin folder whose template has `above` on line 1 and `body` on line 3."""

    def write(body="", above="", edit=("", ""), more="", folder="probe"):
        path = tmp_path / folder
        path.mkdir(exist_ok=True)
        assert edit[0] in MANIFEST
        (path / "plugin.toml").write_text(MANIFEST.replace(*edit, 1) + more)
        (path / "probe.c.j2").write_text(
            f"{above}\nstatic rimm_status measure(rimm_task *task, const parameters *args) {{\n"
            f"{body}\nreturn RIMM_OK;\n}}\n"
        )
        return path

    return write


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "vmlinux"
    path.write_bytes(made_up_kernel())
    return api.load_target(path)
