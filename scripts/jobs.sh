# shellcheck shell=bash
# Runs the steps of a set-up side by side, and says how far they are. ./dev sources this.

logs=build/setup
declare -A job_id job_title

say() { printf '[%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }

die() {
  printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
  exit 2
}

# start NAME TITLE TIME COMMAND...: runs the command in the background, with its output in a log.
start() {
  local name=$1 title=$2 expected=$3
  shift 3
  mkdir -p "$logs"
  say "$title: started. The first time, this takes about $expected on two cores."
  set -m # in a process group of its own, so that stop_jobs reaches all of it
  (
    "$@" >"$logs/$name.log" 2>&1
    say "$title: done."
  ) </dev/null &
  set +m
  job_id[$name]=$! job_title[$name]=$title
}

# finish NAME...: waits for those jobs. If one fails, it shows the end of the log and exits.
finish() {
  local name id reported=$SECONDS
  for name in "$@"; do
    id=${job_id[$name]}
    while kill -0 "$id" 2>/dev/null; do
      sleep 0.1
      if ((SECONDS - reported >= 30)); then
        say "${job_title[$name]}: still at work. Its output is in $logs/$name.log."
        reported=$SECONDS
      fi
    done
    unset "job_id[$name]"
    if ! wait "$id"; then
      tail -n 30 "$logs/$name.log" >&2
      die "${job_title[$name]} failed" "The whole output is in $logs/$name.log."
    fi
  done
}

stop_jobs() {
  local id
  for id in "${job_id[@]}"; do
    kill -INT -- "-$id" 2>/dev/null || true
  done
  wait
}
trap stop_jobs EXIT
