"""What pyproject.toml cannot say: a wheel also holds `rimmd`, the C sources, plugins and packs.

An editable install holds none of them. It reads the sources in place, and `./dev` builds `rimmd`.
"""

import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py
from setuptools_rust import RustBin, Strip

# What `rimm_compiler.paths.shipped` finds, and what of each stays behind.
SHIPPED = {
    "inspector-core": (),
    "inspector-plugins": ("test_*.py",),
    "examples/packs": (),
}


class BuildWithSources(build_py):
    def run(self) -> None:
        shutil.rmtree(self.build_lib, ignore_errors=True)  # It may hold files deleted since.
        super().run()
        for name, left_out in SHIPPED.items():
            ignore = shutil.ignore_patterns(".*", "__pycache__", *left_out)
            shutil.copytree(
                name, Path(self.build_lib, "rimm_compiler/shipped", name), ignore=ignore
            )


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """`rimmd` ties the wheel to a platform, but links no Python."""
        return "py3", "none", super().get_tag()[2]


if "editable_wheel" in sys.argv:
    setup()
else:
    rimmd = RustBin(
        "rimmd", "runtime/rimmd/Cargo.toml", cargo_manifest_args=["--locked"], strip=Strip.All
    )
    setup(
        rust_extensions=[rimmd],
        cmdclass={"build_py": BuildWithSources, "bdist_wheel": WheelForAnyPython},
    )
