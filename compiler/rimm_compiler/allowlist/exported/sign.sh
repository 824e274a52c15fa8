#!/bin/sh
# Gives each file under the folders named its signature, if its content is on the allow-list.
# It needs root and `setfattr`, and holds no key. It stays on each folder's own file system.

set -eu
[ $# -gt 0 ] || { echo "usage: sh $0 FOLDER..." >&2 && exit 2; }
command -v setfattr >/dev/null || { echo "$0: install setfattr, from the package attr" >&2 && exit 2; }
signatures=$(dirname "$0")/signatures
[ "$(head -n 1 "$signatures")" = "rimm-ima-signatures 1" ] ||
	{ echo "$0: $signatures is not the one that was exported with this script" >&2 && exit 2; }
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for folder; do
	folder=$(realpath "$folder")
	# A name with a backslash or a control character could pass for another line of the list.
	LC_ALL=C find "$folder" -xdev -type f ! -path '*[[:cntrl:]]*' ! -path '*\\*' -exec sha256sum {} +
done >"$work/sums"

awk -v attributes="$work/attributes" '
	NR == FNR { signature[$1] = $2; next }
	$1 in signature {
		printf "# file: %s\nsecurity.ima=%s\n\n", substr($0, 67), signature[$1] >attributes
		signed++
		next
	}
	{ others++ }
	END { printf "%d files signed, and %d that are not on the allow-list left alone\n", signed, others }
' "$signatures" "$work/sums" >"$work/summary"
[ ! -e "$work/attributes" ] || setfattr --no-dereference --restore="$work/attributes"
cat "$work/summary"
[ -e "$work/attributes" ]
