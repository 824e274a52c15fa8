"""Makes a registry of the shipped packs, with its catalogue: build.py DIR [KERNEL]...

Each pack's tests first run on each KERNEL. No ready-made registry ships, since its keys could not.
"""

import sys
from graphlib import TopologicalSorter
from pathlib import Path

from rimm_cli.output import fail
from rimm_cli.workbench import workbench
from rimm_compiler.pack import shipped_pack_names
from rimm_dsl.errors import RimmError
from rimm_registry.contents import read_contents
from rimm_registry.create import create
from rimm_registry.publish import Destination, publish
from rimm_registry.site import DEFAULT_FOLDER, build_site


def build(folder: Path, kernels: list[Path]) -> None:
    create(folder, publisher="rimmkit")
    packs = {name: read_contents(name) for name in shipped_pack_names()}
    needs = {name: pack.summary.dependencies for name, pack in packs.items()}
    for name in TopologicalSorter(needs).static_order():
        _, release = publish(Destination(folder), packs[name], workbench(kernels))
        print(f"Published {name} {release.version}")
    build_site(folder, folder / DEFAULT_FOLDER)
    print(f"Next: rimm registry serve {folder}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        build(Path(sys.argv[1]), [Path(kernel) for kernel in sys.argv[2:]])
    except RimmError as error:
        fail(error.cause, error.cure)
