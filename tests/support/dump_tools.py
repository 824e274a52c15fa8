"""The real LiME module and the real AVML, fetched and built once."""

import os
import shutil
import subprocess

from module_builds import headers
from rimm_compiler.fetch.apt import Apt
from rimm_compiler.fetch.sources import fetch_once

AVML_VERSION = "0.21.0"
PLATFORM = "x86_64-unknown-linux-gnu"


def lime_module(kernel):
    """lime.ko for a kernel of this machine's own suites."""
    field = ["dpkg-deb", "--field", kernel.with_name("package.deb"), "Package"]
    package = subprocess.check_output(field, text=True).strip()
    release = package.removeprefix("linux-image-").removesuffix("-unsigned")

    def fill(folder):
        (lime,) = Apt("").unpack("lime-forensics-dkms", folder).glob("usr/src/lime-*")
        subprocess.run(["make", "-s", "-C", headers(release), f"M={lime}", "modules"], check=True)
        subprocess.run(["strip", "-g", "-o", folder / "lime.ko", lime / "lime.ko"], check=True)
        shutil.rmtree(folder / "root")
        (folder / "package.deb").unlink()

    return fetch_once("dump-tools", f"lime-{release}", fill) / "lime.ko"


def avml():
    """A static `avml`, which runs in a lab guest."""

    def fill(folder):
        quick = {"OPT_LEVEL": "1", "LTO": "off", "CODEGEN_UNITS": "16", "STRIP": "true"}
        env = os.environ | {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in quick.items()}
        env["RUSTFLAGS"] = "-C target-feature=+crt-static"
        options = ["--no-default-features", "--target", PLATFORM, "--root", folder]
        subprocess.run(["cargo", "install", f"avml@{AVML_VERSION}", *options], env=env, check=True)

    return fetch_once("dump-tools", f"avml-{AVML_VERSION}", fill) / "bin/avml"
