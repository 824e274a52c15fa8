# Waits until the disk's init has finished booting, and then serves `rimm lab exec`.
# shellcheck shell=dash source-path=SCRIPTDIR

exec </dev/null >/dev/null 2>&1
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

case $(readlink -f /sbin/init) in
*/systemd)
	until [ -S /run/systemd/private ]; do sleep 0.5; done
	until systemctl is-system-running --wait | grep -qE 'running|degraded|maintenance'; do
		sleep 0.5
	done
	;;
esac

# shellcheck source=shell.sh
. /run/rimm/shell.sh
