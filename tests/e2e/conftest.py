import pytest

from fleet_harness import Fleet


@pytest.fixture
def fleet(tmp_path, kernel, snapshot):
    with Fleet(tmp_path, kernel, snapshot) as made:
        yield made
