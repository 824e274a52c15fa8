"""`add`, `search` and `registry verify` with 5,000 packs against 500, over HTTP on loopback.

    python benchmarks/registry_scale.py

Each run starts with an empty cache and an empty project. The figures are medians of CPU time from
interleaved runs: of the whole command, and of its work alone, without Python's start-up.
`verify` reads every pack, so it runs once.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from rimm_registry.admission import admit, examine
from rimm_registry.contents import identify
from rimm_registry.create import create
from rimm_registry.delegation import delegate
from rimm_registry.keys import ensure_key
from rimm_registry.publish import add_release
from rimm_registry.repository import Repository
from rimm_registry.serve import make_server, url_of
from rimm_registry.submission import begin

SIZES = (500, 5000)
RUNS = 5
CHECK = b"check idtr { measure register(idtr) }\n"
SHAPES = {"one publisher": 5000, "100 packs a publisher": 100}
TIMED = """
import atexit, importlib, sys, time
from rimm_cli.main import main
importlib.import_module(f"rimm_cli.verbs.{sys.argv[1]}")
getattr(importlib.import_module("rimmkit"), sys.argv[1])
start = time.process_time()
atexit.register(lambda: print([time.process_time(), time.process_time() - start]))
main()
"""


def fill(folder: Path, count: int, each: int) -> None:
    create(folder)
    for first in range(0, count, each):
        who, key = f"p{first}", folder.parent / f"p{first}.key"
        ensure_key(key)
        delegate(folder, who, [f"{who}-*"], [key.with_suffix(".pub")])
        repository = Repository(folder)
        submission, keyring = begin(repository, who, resume=False), repository.keyring([key])
        for n in range(first, min(first + each, count)):
            needs = f'[dependencies]\n{who}-{n - 1} = ">=1"' if n % 4 else ""
            about = f'description = "Watches table{n}, which rootkits of many kinds rewrite."'
            manifest = f'[pack]\nname = "{who}-{n}"\nversion = "1.0.0"\n{about}\n{needs}'
            files = {"pack.toml": manifest.encode(), "checks.rimm": CHECK}
            add_release(submission, None, identify(files, Path(who)))
        submission.sign(repository, keyring)
        admit(repository, keyring, submission, examine(repository, submission), {})


def cost(arguments: list[str], expected: str) -> list[float]:
    with tempfile.TemporaryDirectory() as project:
        environment = {**os.environ, "RIMM_CACHE": f"{project}/cache", "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", TIMED, *arguments]
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode or expected not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return list(json.loads(done.stdout.splitlines()[-1]))


def report(title: str, runs: list[list[list[float]]]) -> None:
    for part, label in enumerate(("whole command", "work alone")):
        small, large = (statistics.median(run[n][part] for run in runs) for n in (0, 1))
        figures = f"{small:.2f} s -> {large:.2f} s, ratio {large / small:.2f}"
        print(f"{title}, {label}: {figures}", flush=True)


def compare(work: Path, shape: str) -> None:
    trust, folders = {}, {size: work / f"registry-{SHAPES[shape]}-{size}" for size in SIZES}
    for size, folder in folders.items():
        fill(folder, size, SHAPES[shape])
        server = make_server(folder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        trust[size] = ["--registry", url_of(server), "--root", str(folder / "root.json")]
    for command in (["add", "p0-43"], ["search", "table43,"]):
        runs = [[cost([*command, *trust[size]], "p0-43") for size in SIZES] for _ in range(RUNS)]
        report(f"{shape}, {command[0]}", runs)
    verify = [cost(["registry", "verify", str(folders[size])], "Valid") for size in SIZES]
    report(f"{shape}, verify", [verify])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RIMM_KEYS"] = f"{scratch}/keys"
        for name in SHAPES:
            compare(Path(scratch), name)
