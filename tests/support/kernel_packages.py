"""Kernel packages and UKIs, made by the tools that distributions use."""

import subprocess

STUB = "/usr/lib/systemd/boot/efi/linuxx64.efi.stub"
SPECIFICATION = """Name: kernel
Version: 1
Release: 1
Summary: kernel
License: none
%description
%install
cp -a {root}/. %{{buildroot}}
%files
/*
"""


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def root_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def deb(path, files, compression="xz"):
    control = b"Package: linux\nVersion: 1\nArchitecture: amd64\nMaintainer: a\nDescription: a\n"
    root = root_of(path.with_name(f".{path.name}"), files | {"DEBIAN/control": control})
    run("dpkg-deb", "--nocheck", f"-Z{compression}", "-z1", "--build", root, path)
    return path


def rpm(path, files, payload="w1.zstdio"):
    work = path.with_name(f".{path.name}")
    specification = SPECIFICATION.format(root=root_of(work / "root", files))
    (work / "kernel.spec").write_text(specification)
    macros = [f"_topdir {work}", f"_dbpath {work}", f"_binary_payload {payload}"]
    macros += ["__os_install_post %{nil}", "_build_id_links none", "__requires_exclude_from .*"]
    run("rpmbuild", "-bb", *(f"--define={macro}" for macro in macros), work / "kernel.spec")
    return next(work.rglob("*.rpm")).rename(path)


def arch(path, files):
    root = root_of(path.with_name(f".{path.name}"), files | {".PKGINFO": b"pkgname = linux\n"})
    run("bsdtar", "--zstd", "-cf", path, *sorted(x.name for x in root.iterdir()), cwd=root)
    return path


def uki(path, image):
    (content := path.with_name(f".{path.name}")).write_bytes(image)
    section = [f"--add-section=.linux={content}", "--change-section-vma=.linux=0x2000000"]
    run("objcopy", *section, STUB, path)
    return path
