"""Runs the fuzzers one after another: run.py SECONDS [GROUP or GROUP/NAME]...

The groups are kernel (images, kallsyms, BTF), runtime, inspector and primitives. Each corpus
is kept in the cache, so a run goes on from the last. An input that fails is saved there too,
and the exit status is then 1. Turn it into a test beside the code that it broke.
"""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seeds import ROOT, seeds

from rimm_compiler.paths import cache_dir
from rimm_compiler.plugins import load_catalog

RIMM = str(Path(sys.executable).with_name("rimm"))

LISTINGS = [
    b"00001000-00002fff : System RAM\n  00001000-00001fff : Kernel code\n",
    b"0x0-0xfff,0x5000-0x5fff",
    b'FlatView #0\n AS "memory", root: system\n  0000-9ffff (prio 0, ram): pc.ram\n',
    b"0000000000001000: 0x0000000000000201 0xff00000000000000\n",
    b"CPU#0\nRSP=0 RIP=0 RFL=2 CPL=0 SMM=0 HLT=1\nCS =10 0\nLDT=0 0\nGDT= 0 7f\nIDT= 0 fff\n"
    b"CR0=1 CR3=0 CR4=0\nDR6=0 DR7=0\nEFER=0\n",
]


@dataclass(frozen=True)
class Fuzzer:
    name: str
    command: list[str]
    seeds: list[bytes] | None
    """With seeds, the command takes libFuzzer's options. Without, it is `rimm plugin test`."""


def kernel() -> Iterator[Fuzzer]:
    for name in ("image", "kallsyms", "btf"):
        yield Fuzzer(name, [sys.executable, str(ROOT / "tests/fuzz/targets.py"), name], seeds(name))


def runtime() -> Iterator[Fuzzer]:
    programs = subprocess.check_output([ROOT / "runtime/fuzz/build"], text=True)
    bundle, result, in_band, dump, listings, dump_samples = programs.splitlines()
    sample = ROOT / "tests/formats/version-1.bundle"
    yield Fuzzer("bundle", [bundle], [sample.read_bytes()])
    vectors = json.loads((ROOT / "inspector-core/vectors.json").read_text())["vectors"]
    yield Fuzzer("result", [result], [bytes.fromhex(each["hex"]) for each in vectors.values()])
    formats = ROOT / "tests/formats/in-band"
    boot = json.loads((formats / "swtpm-boot.json").read_text())
    key = (formats / "attestation-key-1.json").read_bytes()
    yield Fuzzer("in_band", [in_band], [key, *map(bytes.fromhex, boot.values())])
    dumps: dict[str, list[bytes]] = {}
    for line in subprocess.check_output([dump_samples], text=True).splitlines():
        name, content = line.split()
        dumps.setdefault(name, []).append(bytes.fromhex(content))
    yield from (Fuzzer(name, [dump], samples) for name, samples in dumps.items())
    yield Fuzzer("listings", [listings], LISTINGS)


def inspector() -> Iterator[Fuzzer]:
    build = [sys.executable, ROOT / "tests/fuzz/inspector/build.py"]
    for line in subprocess.check_output(build, text=True).splitlines():
        program, folder = shlex.split(line)
        inputs = [path.read_bytes() for path in Path(folder).iterdir()]
        yield Fuzzer(Path(folder).name, [program], inputs)


def primitives() -> Iterator[Fuzzer]:
    for plugin in load_catalog():
        yield Fuzzer(
            plugin.manifest.plugin.name, [RIMM, "plugin", "test", str(plugin.folder)], None
        )


GROUPS = {group.__name__: group for group in (kernel, runtime, inspector, primitives)}


def corpus_of(group: str, fuzzer: Fuzzer) -> Path:
    corpus = cache_dir("fuzz", group, fuzzer.name, "corpus")
    for seed in fuzzer.seeds or ():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return corpus


def survives(group: str, fuzzer: Fuzzer, seconds: int) -> bool:
    folder = cache_dir("fuzz", group, fuzzer.name)
    options = [f"--seconds={seconds}"]
    if fuzzer.seeds is not None:
        limits = [f"-max_total_time={seconds}", "-timeout=60"]
        options = [str(corpus_of(group, fuzzer)), *limits, f"-artifact_prefix={folder}/"]
    log = folder / "log"
    with log.open("wb") as output:
        done = subprocess.run([*fuzzer.command, *options], stdout=output, stderr=output)
    text = log.read_text(errors="replace")
    tally = r"([\d,]+)\s+inputs" if fuzzer.seeds is None else r"^Done (\d+) runs"
    finished = re.search(tally, text, re.MULTILINE)
    if done.returncode == 0 and finished:
        inputs = int(finished[1].replace(",", ""))
        print(f"{group}/{fuzzer.name}: no finding in {inputs:,} inputs", flush=True)
        return True
    print(f"{group}/{fuzzer.name}: FAILED, see {log}", flush=True)
    for saved in re.findall(r"Test unit written to (.*)", text):
        print(f"  again: {shlex.join([*fuzzer.command, saved])}", flush=True)
    return False


def main(seconds: int, *chosen: str) -> int:
    results = [
        survives(group, fuzzer, seconds)
        for group, fuzzers in GROUPS.items()
        if not chosen or any(Path(choice).parts[:1] == (group,) for choice in chosen)
        for fuzzer in fuzzers()
        if not chosen or {group, f"{group}/{fuzzer.name}"} & set(chosen)
    ]
    if not results:
        print(f"No such fuzzer. The groups are {', '.join(GROUPS)}.", file=sys.stderr)
        return 2
    return 0 if all(results) else 1


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdecimal() or not int(sys.argv[1]):
        sys.exit(__doc__)
    sys.exit(main(int(sys.argv[1]), *sys.argv[2:]))
