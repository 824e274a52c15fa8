# Serves `rimm lab exec` on the second serial port. On an in-band node it also keeps the agent
# running, on the third. It needs no more than any root has: a POSIX shell and the common tools.
# shellcheck shell=dash

section() {
	[ -s "$2" ] || return 0
	echo "rimm $1"
	gzip -1 <"$2" | base64 -w 1024
}

# Output goes through files, so that a command may leave processes running.
run() {
	job=/run/rimm-$1
	printf %b "$2" >"$job.sh"
	setsid sh "$job.sh" >"$job.out" 2>"$job.err" 3>&- 5>&- &
	echo $! >"$job.pid"
	wait $!
	status=$?
	until read -r _ <&5; do :; done
	# No process starts after the answer, so a snapshot that follows it catches none half made.
	{
		section out "$job.out"
		section err "$job.err"
		rm "$job".*
		echo "rimm end $1 $status"
	} >&3
	echo >&5
}

# A job's pid file exists from its request to its end, but is empty until the job has started. The
# process group comes later still. So this tries again, for a minute at least.
stop() {
	tries=0
	until read -r group <"/run/rimm-$1.pid" && kill -KILL "-$group"; do
		[ -e "/run/rimm-$1.pid" ] && [ $((tries += 1)) -le 1200 ] || return
		sleep 0.05
	done
}

# Jobs are orphaned at once: if a child ended while `read` was in mid-line, that line would be lost.
serve() {
	printf '\nrimm ready\n' >&3
	while read -r verb id text <&3; do
		case $verb in
		run)
			true >"/run/rimm-$id.pid"
			(run "$id" "$text" &)
			;;
		kill) (stop "$id" &) ;;
		esac
	done
}

if command -v rimm-agent >/dev/null; then
	# The port is raw and stays open from here on, so that no request is lost while the agent starts.
	{
		stty raw -echo clocal 115200 <&4
		echo 14 >/sys/class/tty/ttyS2/rx_trig_bytes # fewer interrupts, which are slow to emulate
		(while :; do rimm-agent /dev/ttyS2 || sleep 1; done &)
	} 4<>/dev/ttyS2
fi

# The job that has taken the one line in this pipe may write to the port.
mknod /run/rimm-port p
exec 5<>/run/rimm-port
echo >&5

exec 3<>/dev/ttyS1
stty raw -echo clocal 115200 <&3
cd /root || exit
while :; do
	serve 2>/dev/null &
	wait $!
done
