# Mounts the root on the node's disk, starts the lab's shell in it, and runs its init.
# shellcheck shell=dash disable=SC2154

# The root is the file system that root= names, or else the first one that has an init.
mount_root() {
	find_disk root || return
	blockdev --rereadpt "$disk"
	candidates="$disk $(echo "$disk"p*)"
	read -r line </proc/cmdline
	for word in $line; do
		case $word in root=*) candidates=$(findfs "${word#root=}") ;; esac
	done
	for device in $candidates; do
		for type in ext4 xfs btrfs; do
			mount -t $type "$device" /mnt 2>/dev/null || continue
			[ -e /mnt/sbin/init ] || [ -L /mnt/sbin/init ] && return
			umount /mnt
		done
	done
	return 1
}

if ! mount_root; then
	echo "rimm: the disk has no root" >/dev/console
	while :; do sleep 60; done
fi

# A disk that has this kernel's modules keeps its own.
if [ -d "$modules" ] && [ ! -e "/mnt$modules/modules.dep" ]; then
	mkdir -p "/mnt$modules"
	mount -o move "$modules" "/mnt$modules"
fi

# File by file, since /bin and /lib are often links, which a copy of a folder would replace.
find /copies -type f 2>/dev/null | while IFS= read -r file; do
	place=/mnt${file#/copies}
	mkdir -p "${place%/*}" && rm -f "$place" && cp -p "$file" "$place"
done

mkdir /run/rimm /run/tmpfiles.d
cp /lib/rimm/shell.sh /lib/rimm/booted.sh /run/rimm
ln -s /bin/sh /run/rimm/ash
ln -s /dev/null /run/tmpfiles.d/tmp.conf # or else systemd would delete what was copied to /tmp
for folder in dev proc sys run; do
	mkdir -p /mnt/$folder
	mount -o move /$folder /mnt/$folder
done

chroot /mnt /run/rimm/ash -c '/run/rimm/ash /run/rimm/booted.sh &'
exec switch_root -c /dev/console /mnt /sbin/init
