"""What import-linter's contracts cannot say: they overlook a package's own `__init__.py`."""

import tomllib
from graphlib import TopologicalSorter

import grimp

from harness import ROOT


def test_no_module_imports_itself_through_others():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    graph = grimp.build_graph(*settings["root_packages"], cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("rimm_dsl.syntax") < order.index("rimm_compiler.api")
