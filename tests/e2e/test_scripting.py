"""The package `rimmkit`, as docs/reference/scripting.md shows it."""

import inspect
import re
import subprocess
import sys

import pytest

import rimmkit
from golden import assert_parts_current, markdown_table
from harness import ROOT

PAGE = ROOT / "docs/reference/scripting.md"


def calls():
    things = {name: getattr(rimmkit, name) for name in rimmkit.__all__}
    found = {name: thing for name, thing in things.items() if inspect.isfunction(thing)}
    for name, module in things.items():
        for inner, thing in sorted(vars(module).items()) if inspect.ismodule(module) else ():
            is_own = getattr(thing, "__module__", "") == module.__name__ and inner[0] != "_"
            if inspect.isfunction(thing) and (is_own or inner in getattr(module, "__all__", ())):
                found[f"{name}.{inner}"] = thing
    return found


def test_the_page_lists_every_call_and_kind():
    assert [name for name, call in calls().items() if not call.__doc__] == []
    rows = [(f"`{name}`", call.__doc__.split("\n\n")[0]) for name, call in calls().items()]
    kinds = re.findall(r'= "(\w+)"\n +"""(.+)"""', inspect.getsource(rimmkit.ErrorKind))
    assert [kind for kind, _ in kinds] == list(rimmkit.ErrorKind)
    parts = {
        "calls": markdown_table(("Call", "What it does or returns"), rows),
        "kinds": markdown_table(("Kind", "Meaning"), [(f"`{x}`", text) for x, text in kinds]),
    }
    assert_parts_current(PAGE, parts)


def test_a_call_prints_nothing_and_raises_with_a_kind(capfd):
    assert rimmkit.check("linux-settings").ok
    with pytest.raises(rimmkit.RimmError) as raised:
        rimmkit.scan("linux-settings")
    assert raised.value.kind == rimmkit.ErrorKind.INVALID
    assert capfd.readouterr() == ("", "")


@pytest.mark.lab
def test_the_examples_run(kernel, snapshot):
    scanned, evaluated = (
        subprocess.check_output([sys.executable, "-c", example, kernel, snapshot], text=True)
        for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    )
    assert " unchanged []" in scanned
    assert scanned.endswith("exit status 0\n")
    assert "'dummy'" in evaluated and evaluated.endswith("] []\n")
