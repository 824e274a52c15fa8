#!/bin/sh
# Runs as root in the guest of test_daemon_unit.py, and prints what the unit does.
config=/etc/rimmd/rimmd.toml
state=/var/lib/rimmd

soon() {
  end=$(($(date +%s) + 300))
  while [ "$(date +%s)" -lt $end ]; do
    "$@" >/dev/null 2>&1 && return
    sleep 1
  done
  return 1
}
fact() {
  name=$1
  shift
  if "$@"; then echo "FACT $name yes"; else echo "FACT $name no"; fi
}
watching() { /opt/rimmkit/bin/rimmd status --config $config | grep -q 'watching.*unchanged'; }
audited() { /opt/rimmkit/bin/rimmd alerts audit --config $config | grep -q "$1"; }
logged() { journalctl -b --no-pager | grep -q "$1"; }
property() { systemctl show --value -p "$1" rimmd; }
refused() { ! "$@"; }
restarted() { test "$(property NRestarts)" = 1 && watching; }
stopping() { test "$(property ActiveState)" = deactivating && ! watching; }

chown -R rimm:rimm /etc/rimmd/keys
systemctl start rimmd
fact watches soon watching
fact unprivileged grep -q '^CapEff:.0*$' "/proc/$(property MainPID)/status"
fact syslog soon logged '"event":"heartbeat".*"problems":{}'

kill -9 "$(property MainPID)"
fact restarts soon restarted

cp $config /tmp/good
echo 'nonsense' >>$config
fact bad_reload_fails refused systemctl reload rimmd
sed 's/disable = true/disable = false/' /tmp/good >$config
fact reloads systemctl reload rimmd
fact reload_audited soon audited 'override changed'

fact command_runs soon test -e $state/began
systemctl stop --no-block rimmd
fact stop_waits soon stopping
touch $state/go
systemctl stop rimmd
fact stops_cleanly test "$(property Result)" = success
fact command_finishes audited 'sh: done'
fact state_private test -z "$(find $state $state/token $state/oracle.sqlite -maxdepth 0 -perm /077)"
journalctl -b --no-pager -u rimmd
