"""A lab guest that enforces an exported allow-list, with the guide's own steps and tools."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import rimm
from rimm_lab.initramfs import busybox

TOOLS = ("keyctl", "setfattr", "getfattr")
ENFORCE = "sh /ima/sign.sh / && sh /ima/enforce.sh"


def _tools():
    """This machine's programs and the libraries that they load, by their places in the guest."""
    programs = [shutil.which(name) for name in TOOLS]
    assert all(programs), "install the packages keyutils and attr"
    needed = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    libraries = set(re.findall(r"(/\S+) \(0x", needed))
    return {f"/usr/local/bin/{Path(x).name}": x for x in programs} | {x: x for x in libraries}


def exported(folder, *others):
    """The options for `lab up`, and the settings for a scan. `others` are allowed too."""
    tools, listed = _tools(), folder / "allowlist"
    files = (Path(path).resolve() for path in (busybox(), *tools.values(), *others))
    rimm("allowlist", "build", *files, "-o", listed)
    key = rimm("allowlist", "export", listed, "-o", folder / "ima", "--json").json["key"]
    places = tools | {"/ima": folder / "ima"}
    copies = [word for to, source in places.items() for word in ("--copy", f"{source}:{to}")]
    return copies, ["--set", f"allowlist={listed}", "--set", f"ima_keys={key}"]
