# shellcheck shell=bash disable=SC2034
# The system packages that rimmkit needs, and how to install them. ./dev sources this.

# Each entry is a Debian package, and a command or file that shows that it is there.
compile_needs=(
  build-essential:g++ build-essential:make pkg-config:pkg-config ca-certificates:/etc/ssl/certs
  python3-venv:python3 libssl-dev:/usr/include/openssl/evp.h
)
lab_needs=(
  binutils:objdump patch:patch xz-utils:xz libarchive13:bsdtar
  uuid-dev:/usr/include/uuid/uuid.h nasm:nasm acpica-tools:iasl
  qemu-system-x86:qemu-system-x86_64 busybox-static:busybox e2fsprogs:mke2fs
)
plugin_needs=(clang:clang libclang-rt-dev:clang)
debian_guest_needs=(
  mmdebstrap:mmdebstrap fakeroot:fakeroot fakechroot:fakechroot kmod:depmod qemu-utils:qemu-img
)
test_needs=(
  "${plugin_needs[@]}" "${debian_guest_needs[@]}"
  git:git clang-format:clang-format clang-tidy:clang-tidy
  shellcheck:shellcheck dwarves:pahole postgresql:psql chromium:chromium chromium-sandbox:chromium chromium-driver:chromedriver
  swtpm:swtpm pgbouncer:pgbouncer libfaketime:/usr/lib/x86_64-linux-gnu/faketime
  rpm:rpmbuild libarchive-tools:bsdtar systemd-boot-efi:/usr/lib/systemd/boot/efi/linuxx64.efi.stub
  softhsm2:softhsm2-util opensc:pkcs11-tool keyutils:keyctl attr:setfattr qemu-user:qemu-x86_64
)

full_test_needs=(
  makedumpfile:makedumpfile libvirt-clients:virsh libvirt-daemon:libvirtd
  libvirt-daemon-driver-qemu:/usr/lib/x86_64-linux-gnu/libvirt/connection-driver/libvirt_driver_qemu.so
  gcc-arm-linux-gnueabihf:arm-linux-gnueabihf-gcc gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc
  libc6-dev-armhf-cross:/usr/arm-linux-gnueabihf/lib/crt1.o libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/lib/crt1.o
)

rust_is_recent() {
  local minor
  minor=$(cargo --version 2>/dev/null | sed -n 's/^cargo 1\.\([0-9]*\).*/\1/p')
  ((${minor:-0} >= 91))
}

installed() {
  local package=${1%%:*} sign=${1#*:}
  if command -v dpkg-query >/dev/null; then
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]]
  else
    [[ $sign == /* && -e $sign ]] || PATH=$PATH:/usr/sbin:/sbin command -v "$sign" >/dev/null
  fi
}

lists_are_fresh=0

install_packages() {
  local need missing=() sudo=()
  for need in "$@"; do
    installed "$need" || [[ " ${missing[*]} " == *" ${need%%:*} "* ]] || missing+=("${need%%:*}")
  done
  if ! rust_is_recent; then
    missing+=(cargo-web rust-web-clippy rustfmt-web)
  fi
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null ||
    die "this system has no apt, and lacks what Debian calls: ${missing[*]}" \
      "Install those (Rust 1.91 or later), then pass --edk2 DIR and --kernel FILE."
  say "Installing these system packages: ${missing[*]}"
  if ((EUID)); then
    command -v sudo >/dev/null ||
      die "installing needs root, and there is no sudo" "As root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  # One unreachable third-party source must not stop us; a missing package still will.
  ((lists_are_fresh++)) || "${sudo[@]}" apt-get update -qq || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null ||
    die "apt-get could not install them" "See its message above. Rust may come from rustup instead."
  hash -r
  rust_is_recent || die "Rust 1.91 or later is needed" "Run: rustup update stable"
}
