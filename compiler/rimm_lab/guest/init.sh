#!/bin/ash
# The lab guest's first process: it mounts the usual file systems, and then either serves
# `rimm lab exec` itself or hands over to a disk's own init.
# It runs as "ash" so that a user's `killall sh` spares it.
# shellcheck shell=dash source-path=SCRIPTDIR

export PATH=/usr/local/bin:/sbin:/bin HOME=/root
mount -t devtmpfs dev /dev
exec </dev/null
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs -o size=25%,mode=755 run /run

# Sets `disk` to the device with this serial number. Drives are numbered as they happen to answer.
find_disk() {
	tries=0
	while [ $((tries += 1)) -le 600 ]; do
		for drive in /sys/block/nvme*n1; do
			disk=/dev/${drive##*/}
			[ -b "$disk" ] && read -r serial <"$drive/device/serial" && [ "$serial" = "$1" ] && return
		done
		usleep 50000
	done
	return 1
}

read -r release </proc/sys/kernel/osrelease
modules=/lib/modules/$release
if [ -s /etc/has-modules ]; then
	while read -r driver; do insmod "$driver"; done </etc/disk-drivers
	mkdir -p "$modules"
	find_disk modules && mount -t ext4 -o ro "$disk" "$modules"
fi

if [ -f /lib/rimm/disk.sh ]; then
	# shellcheck source=disk.sh
	. /lib/rimm/disk.sh
fi

mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
mount -t tracefs tracefs /sys/kernel/tracing
mount -t debugfs debugfs /sys/kernel/debug
mount -t securityfs securityfs /sys/kernel/security
mount -t bpf bpf /sys/fs/bpf
echo rimm-lab >/proc/sys/kernel/hostname
ip link set lo up

trap 'reboot -f' TERM
trap 'poweroff -f' USR1 USR2
# shellcheck source=shell.sh
. /lib/rimm/shell.sh
