#!/bin/sh
# The ordinary work of a busy server, for a lab guest with systemd. Each job undoes what it does.
# The long jobs run at a higher priority, so that on few CPUs the short ones do not starve them.
# shellcheck disable=SC2317

ALL="forks namespaces nftables overlay services modules sysctls bpftrace"
USAGE="usage: rimm-workload [--seconds N] [--rounds N] [--hold] [JOB...]

Runs the jobs side by side, each again and again, and then prints how many rounds each made.
It stops after 60 seconds unless told otherwise, or on SIGTERM. A round is always finished.
With --hold, the jobs that load BPF programs keep them loaded until it stops.
The jobs are: $ALL"

# Short-lived processes, pipelines and orphans.
forks() {
	for _ in 1 2 3 4; do
		/bin/true | cat &
		(sh -c 'exec sleep 0.1' &)
	done
	wait
}

# A container's life: its own namespaces and /proc, and a veth pair with traffic on it.
namespaces() {
	unshare --net sh -ec '
		ip netns add rimm-work
		trap "ip netns delete rimm-work" EXIT
		ip -batch - <<-END
			link add outer type veth peer name inner netns rimm-work
			address add 192.0.2.1/30 dev outer
			link set outer up
		END
		ip -netns rimm-work -batch - <<-END
			address add 192.0.2.2/30 dev inner
			link set inner up
		END
		ping -qc 1 -W 60 192.0.2.2'
	unshare --user --map-root-user --pid --fork --mount-proc --net --ipc --uts --cgroup cat /proc/net/dev
}

nftables() {
	nft -f - <<-END
		table inet rimm_work {
			chain input { type filter hook input priority 0; ct state established counter accept; }
			chain output { type filter hook output priority 0; ip daddr 192.0.2.9 drop; }
			chain leaving { type nat hook postrouting priority 100; ip saddr 192.0.2.8 masquerade; }
		}
	END
	ping -qc 1 -W 60 127.0.0.1
	nft delete table inet rimm_work
}

# A program is run from an overlay, as from a container's image.
overlay() {
	layers=$state/layers
	mkdir -p "$layers"
	unshare --mount sh -ec "
		mount -t tmpfs layers $layers
		cd $layers
		mkdir upper work merged
		mount -t overlay -o lowerdir=/usr/bin,upperdir=upper,workdir=work overlay merged
		echo >merged/written
		merged/ls merged/written"
}

# For these settings systemd loads cgroup BPF programs and seccomp filters.
services() {
	unit=/run/systemd/system/rimm-work.service
	[ -e "$unit" ] || cat >"$unit" <<-END
		[Unit]
		StartLimitIntervalSec=0
		[Service]
		Type=oneshot
		ExecStart=/bin/sh $state/stay services 0.5
		IPAddressDeny=any
		IPAddressAllow=localhost
		IPAccounting=yes
		DevicePolicy=closed
		SystemCallFilter=@system-service
		MemoryDenyWriteExecute=yes
		PrivateTmp=yes
		MemoryMax=64M
	END
	systemctl start rimm-work.service
}

modules() {
	set -- ifb tun ipip bridge nls_utf8 squashfs
	nice -n -10 modprobe -a "$@"
	# udev holds a new module for a moment.
	for _ in 1 2 3 4 5 6 7 8 9; do
		modprobe -ra "$@" 2>/dev/null && return
		sleep 1
	done
	modprobe -ra "$@"
}

# Some of these make the kernel rewrite its own code.
sysctls() {
	for setting in kernel/sched_schedstats kernel/task_delayacct kernel/bpf_stats_enabled \
		kernel/timer_migration net/ipv4/ip_forward net/ipv4/tcp_timestamps; do
		[ -e "/proc/sys/$setting" ] || continue
		old=$(cat "/proc/sys/$setting")
		echo $((!old)) >"/proc/sys/$setting"
		sleep 0.2
		echo "$old" >"/proc/sys/$setting"
	done
}

bpftrace() {
	# On an old kernel it includes this header, and then uses nothing of it.
	mkdir -p "$state/include/linux"
	: >"$state/include/linux/types.h"
	nice -n -10 bpftrace -I "$state/include" -c "/bin/sh $state/stay bpftrace 5" -e '
		kprobe:do_sys_openat2 { @opened = count(); }
		kretprobe:vfs_read { @read = count(); }
		tracepoint:sched:sched_process_exec { @started = count(); }'
}

refuse() {
	printf 'rimm-workload: %s\n%s\n' "$1" "$USAGE" >&2
	exit 2
}

# Repeats one job. A failed round ends it.
repeat() {
	made=0
	while [ $made -lt "$rounds" ] && { [ $made = 0 ] || [ ! -e "$state/stop" ]; }; do
		(
			set -e
			"$1"
		) >/dev/null 2>"$state/$1.errors"
		# `set -e` would be ignored in a condition.
		# shellcheck disable=SC2181
		[ $? = 0 ] || return
		echo $((made += 1)) >"$state/$1.rounds"
	done
	: >"$state/$1.done"
}

seconds='' rounds='' hold=''
while [ $# -gt 0 ]; do
	case $1 in
	--seconds | --rounds)
		case ${2-} in '' | 0* | *[!0-9]* | ??????????*) refuse "$1 needs a number from 1 to 999999999" ;; esac
		if [ "$1" = --seconds ]; then seconds=$2; else rounds=$2; fi
		shift 2
		;;
	--hold) hold=yes && shift ;;
	-h | --help) echo "$USAGE" && exit ;;
	*) break ;;
	esac
done
[ -n "$seconds" ] || { [ -n "$rounds" ] && seconds=86400; } || seconds=60
rounds=${rounds:-999999999}
for job; do
	case $job in *[!a-z]*) ;; *) case " $ALL " in *" $job "*) continue ;; esac ;; esac
	refuse "there is no job called $job"
done
# shellcheck disable=SC2048,SC2086
chosen=$(printf '%s\n' ${*:-$ALL} | sort -u)

state=/run/rimm-workload
exec 9>$state.lock
flock -n 9 || refuse "it is already running"
rm -rf $state
mkdir $state
cat >$state/stay <<END
: >$state/\$1.loaded
sleep \$2
while [ -n "$hold" ] && [ ! -e $state/stop ]; do sleep 2; done
END
trap ': >$state/stop' TERM INT
workers=''
for job in $chosen; do
	repeat "$job" &
	workers="$workers $!"
done
# This ends with the script, if that ends sooner.
(timeout "$seconds" tail -s 5 -f /dev/null --pid=$$ || kill $$) >/dev/null 2>&1 9>&- &
for worker in $workers; do
	while kill -0 "$worker" 2>/dev/null; do wait "$worker"; done
done

status=0
for job in $chosen; do
	echo "$job $(cat "$state/$job.rounds" 2>/dev/null || echo 0)"
	[ -e "$state/$job.done" ] && continue
	echo "rimm-workload: $job failed: $(cat "$state/$job.errors")" >&2
	status=1
done
exit $status
