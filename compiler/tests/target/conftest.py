import pytest

from rimm_compiler.loading import load_target
from rimm_dsl.errors import RimmError
from tiny_kernels import link


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "map").write_text(link(folder))
    return folder


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("RIMM_CACHE", str(tmp_path / "cache"))

    def write(content, name="file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.fixture
def refusal():
    def refusal(*arguments, kind=None, **options):
        with pytest.raises(RimmError) as caught:
            load_target(*arguments, **options)
        assert caught.value.cure
        assert kind in (None, caught.value.kind)
        return str(caught.value)

    return refusal
