"""Compiling and testing packs that are only in memory, before anything is published or locked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rimm_compiler.bundle import Bundle
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.given_kernel import Kernel
from rimm_compiler.matrix import Matrix, build_matrix
from rimm_dsl.diagnostics import Diagnostic
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.contents import Contents
from rimm_registry.sides import catalog_among, resolver_among

MAX_LISTED_KERNELS = 16

Tester = Callable[[Bundle, Kernel], list[str]]
"""Runs a Bundle's tests on a kernel, and returns a line for each that failed."""


@dataclass(frozen=True)
class Workbench:
    tester: Tester
    kernels: Sequence[Kernel] = ()
    plugins: Sequence[Path] = ()
    own: Sequence[Path] = ()
    """Packs that are not being shared, so that they may depend on others by path."""

    def with_listed_kernels(self, contents: Contents) -> "Workbench":
        """This bench, or if it has no kernel, one with those that the pack's manifest lists."""
        listed = list(dict.fromkeys(contents.summary.kernels))
        if len(listed) > MAX_LISTED_KERNELS:
            cause = f"{contents.name} lists more than the limit of {MAX_LISTED_KERNELS} kernels"
            raise RimmError(cause, "List the oldest and the newest of each kind.", ErrorKind.LIMIT)
        return replace(
            self, kernels=self.kernels or [Kernel(fetch_kernel(name)) for name in listed]
        )

    def _build(self, contents: Contents, available: Mapping[str, Contents]) -> Matrix:
        targets = [kernel.load() for kernel in self.kernels]
        catalog = catalog_among(available, self.plugins)
        resolve = resolver_among(available, self.own)
        return build_matrix([contents.pack()], targets, catalog=catalog, resolve=resolve)

    def _compiled(self, contents: Contents, available: Mapping[str, Contents], cure: str) -> Matrix:
        matrix = self._build(contents, available)
        if not matrix.ok:
            errors = [str(found) for found in matrix.diagnostics if found.severity == "error"]
            heading = f"{contents.name} {contents.summary.version} does not compile"
            raise RimmError("\n".join([heading, *errors]).rstrip(), cure)
        return matrix

    def require_compiles(
        self, contents: Contents, available: Mapping[str, Contents], cure: str = ""
    ) -> list[Diagnostic]:
        """The lints of a pack that compiles for each kernel, or without one if there is none."""
        return [] if contents.plugin else self._compiled(contents, available, cure).diagnostics

    def require_tests_pass(
        self, contents: Contents, available: Mapping[str, Contents]
    ) -> tuple[str, ...]:
        """The kernels on which at least one test ran. A failure on any raises."""
        return () if contents.plugin or not self.kernels else (*self._tested(contents, available),)

    def _tested(self, contents: Contents, available: Mapping[str, Contents]) -> Iterator[str]:
        matrix = self._compiled(contents, available, "")
        for kernel, name, bundle in zip(self.kernels, matrix.kernels, matrix.bundles, strict=True):
            if all(test.get("skipped") for test in bundle.plan["tests"]):
                continue
            if failures := self.tester(bundle, kernel):
                heading = f"the tests of {contents.name} {contents.summary.version} fail on {name}"
                raise RimmError("\n  ".join([heading, *failures]), "Run `rimm test` to see more.")
            yield name
