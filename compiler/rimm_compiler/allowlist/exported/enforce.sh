#!/bin/sh
# Loads the key and then the policy. From then until the next boot, the kernel refuses every program
# and library that is not signed. It needs root, `keyctl` and `getfattr`, and must run at each boot.

set -eu
here=$(dirname "$0")
policy=/sys/kernel/security/ima/policy

refuse() {
	echo "$0: $1" >&2
	exit 2
}

# A kernel takes a policy only once, and only a reboot undoes it. So all that can fail comes first.
command -v keyctl >/dev/null || refuse "install keyctl, from the package keyutils"
command -v getfattr >/dev/null || refuse "install getfattr, from the package attr"
[ -w $policy ] || refuse "$policy cannot be written: IMA is absent, or has had its policy in this boot"
while read -r _ permissions _ _ _ file; do
	case $permissions$file in ??x?/*) ;; *) continue ;; esac
	signature=$(getfattr --absolute-names --name security.ima --encoding hex "$file" 2>/dev/null |
		sed -n 's/^security.ima=//p')
	digest=$(sha256sum <"$file")
	grep -qxF "${digest%% *} $signature" "$here/signatures" ||
		refuse "$file has no signature from this export, so no shell could start: run sign.sh first"
done </proc/$$/maps

if grep -q ' keyring  *\.ima:' /proc/keys; then
	keyctl padd asymmetric '' %keyring:.ima <"$here/certificate.der" >/dev/null ||
		refuse "this kernel wants a certificate from an authority that it trusts: export with --certificate"
else
	# This kernel looks for `_ima` among the keyrings of the first process that it appraises.
	keyctl link @u @s
	keyring=$(keyctl newring _ima @u)
	keyctl padd asymmetric '' "$keyring" <"$here/certificate.der" >/dev/null
	# No key can be added, and nobody can remove one or change these rights.
	keyctl restrict_keyring "$keyring"
	keyctl setperm "$keyring" 0x0b0b0000
fi

cat "$here/policy" >$policy
# The kernel keeps the keyring that it finds for this.
/bin/sh -c 'echo "IMA now refuses programs and libraries that are not signed"'
