"""Makes a registry of the shipped packs, with its catalogue: build.py DIR [KERNEL]...

Each pack's tests first run on each KERNEL. No ready-made registry ships, since its keys could not.
"""

import sys
from graphlib import TopologicalSorter
from pathlib import Path

import rimmkit
from rimm_compiler.api import find_pack
from rimm_compiler.pack import shipped_pack_names


def build(folder: Path, kernels: list[Path]) -> None:
    rimmkit.registry.init(folder, publisher="rimmkit")
    manifests = {name: find_pack(name).manifest for name in shipped_pack_names()}
    needs = {name: manifest.dependencies for name, manifest in manifests.items() if manifest}
    listener = rimmkit.Listener(progress=lambda message: print(message, file=sys.stderr))
    for name in TopologicalSorter(needs).static_order():
        published = rimmkit.publish(name, folder, kernels=kernels, listener=listener)
        print(f"Published {name} {published.release.version}")
    rimmkit.registry.site(folder)
    print(f"Next: rimm registry serve {folder}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        build(Path(sys.argv[1]), [Path(kernel) for kernel in sys.argv[2:]])
    except rimmkit.RimmError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
