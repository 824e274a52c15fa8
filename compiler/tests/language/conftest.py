import pytest

from rimm_compiler import api
from rimm_compiler.driver import build
from rimm_compiler.plugins import load_catalog


@pytest.fixture(scope="session")
def target(kernel):
    return api.load_target(kernel)


@pytest.fixture(scope="session")
def target_612(kernel_612):
    return api.load_target(kernel_612)


@pytest.fixture(scope="session")
def catalog():
    return load_catalog()


@pytest.fixture(scope="session")
def compiled(target, catalog):
    """Compiles text for Linux 6.1, or for the Target given, which may be None."""

    def run(text, on=target, **options):
        return build([api.Pack.from_text(text)], on, **{"catalog": catalog} | options)

    return run


@pytest.fixture(scope="session")
def plan(compiled):
    """The plan of text that must compile."""

    def run(*arguments, **options):
        result = compiled(*arguments, **options)
        assert result.ok, "".join(map(str, result.diagnostics))
        return result.bundle.plan

    return run


@pytest.fixture(scope="session")
def faults(compiled):
    """The names of the diagnostics that text gets."""
    return lambda *a, **options: [x.code.slug for x in compiled(*a, **options).diagnostics]


@pytest.fixture(scope="session")
def placed(target):
    """The Bundle's expression for a symbol of Linux 6.1."""
    return lambda name, plus=0: [
        "add",
        ["base"],
        target.symbols.address(name) - target.link_base + plus,
    ]
