"""Runs plugins' compile steps. This is the only place where the compiler runs a plugin's code.

A step runs only if its plugin is `trusted`, and only once a pack makes a call that needs it.
"""

import builtins
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.extension import Definition, Extension, Language
from rimm_compiler.lowering.measurement import Measurement, Skip
from rimm_compiler.lowering.primitives import by_manifest
from rimm_compiler.plugins import ArgumentError, Catalog, Plugin
from rimm_compiler.plugins.additions import MEASURE
from rimm_compiler.plugins.loader import read_source
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError, Undecided
from rimm_dsl.errors import RimmError
from rimm_dsl.evaluator import LimitReached
from rimm_dsl.values import Value
from rimm_dsl.words import TooComplex

T = TypeVar("T")

# What a step may raise on purpose, or meet in the compiler.
_MEANT = (SourceError, RimmError, Skip, Undecided, LimitReached, TooComplex)


def with_plugins(language: Language, catalog: Catalog) -> Language:
    """The language with the calls that plugins add. Making it runs none of their code."""
    return language.including(map(_extension_of, catalog))


def _extension_of(plugin: Plugin) -> Extension:
    extension, manifest = Extension(), plugin.manifest
    if manifest.compile:
        extension.lowerings[plugin.identity] = _lower
    for name, function in manifest.functions.items():
        written, run = plugin.call_name(name), partial(_run, plugin, name, Value)
        extension.functions[written] = Definition(function.signature(written), run)
    for name, made in manifest.measurements.items():
        written, measure = plugin.call_name(name), partial(_run, plugin, name, Measurement)
        extension.measurements[written] = Definition(made.signature(written), measure)
    return extension


def source_of(call: Call, plugin: Plugin) -> str:
    """The text of the step. It is read once in each compilation, so an edit counts in the next."""
    path = plugin.compile_step
    assert path
    return call.context.once(("compile step", path), lambda: read_source(path))


@cache
def _module(path: Path, source: str) -> ModuleType:
    """Made from the text alone: Python's cached bytecode could differ from what was reviewed."""
    module = ModuleType(f"rimm_compile_step_{hash((path, source)) % (1 << 64):x}")
    # Standard output may be a JSON document, or an editor's protocol.
    vars(module).update(__file__=str(path), print=_print_to_stderr)
    sys.modules[module.__name__] = module  # `dataclasses` looks a class's module up there.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def try_loading(plugin: Plugin) -> None:
    """Run the top level of a trusted plugin's step. If that fails, raise what a call would say."""
    assert plugin.trusted and plugin.compile_step
    try:
        _module(plugin.compile_step, read_source(plugin.compile_step))
    except (Exception, SystemExit) as error:
        raise RimmError(*_failure(plugin, error)) from None


def _print_to_stderr(*parts: object, **options: object) -> None:
    printing: Callable[..., None] = builtins.print
    printing(*parts, **({"file": sys.stderr} | options))


def _step(call: Call, plugin: Plugin) -> ModuleType:
    if not plugin.trusted:
        if call.context.maybe_target is None:
            raise Undecided
        message = f"`{plugin.identity}` has a compile step, which is code, and you did not name it"
        help = "read the plugin, and then give it to this command with --plugin"
        raise call.error("", message, help, Code.REQUIREMENT)
    assert plugin.compile_step
    with _blaming(call, plugin):
        return _module(plugin.compile_step, source_of(call, plugin))


def _lower(call: Call, plugin: Plugin) -> Measurement:
    if hasattr(_step(call, plugin), MEASURE):
        return _run(plugin, MEASURE, Measurement, call)
    return by_manifest(call, plugin)


def _run(plugin: Plugin, name: str, kind: type[T], call: Call) -> T:
    step = _step(call, plugin)
    with _blaming(call, plugin):
        result = getattr(step, name)(call, plugin)
    if not isinstance(result, kind):
        message = f"`{name}` in {plugin.compile_step} returned {type(result).__name__}"
        raise call.error("", message, f"it must return a `{kind.__name__}`", Code.REQUIREMENT)
    return result


@contextmanager
def _blaming(call: Call, plugin: Plugin) -> Iterator[None]:
    """A step that fails gives an error at the call, which names the step's own line."""
    try:
        yield
    except ArgumentError as error:
        raise call.error(error.parameter, error.cause, error.cure) from None
    except _MEANT:
        raise
    except (Exception, SystemExit) as error:
        raise call.error("", *_failure(plugin, error), Code.REQUIREMENT) from None


def _failure(plugin: Plugin, error: BaseException) -> tuple[str, str]:
    path = str(plugin.compile_step)
    lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == path]
    cause = f"the compile step of `{plugin.identity}` failed: {type(error).__name__}: {error}"
    return cause, f"mend {path}:{lines[-1]}" if lines else f"mend {path}"
