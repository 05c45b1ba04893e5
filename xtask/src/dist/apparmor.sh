#!/bin/sh
# The package's postinst and postrm. The profile is no file of the package, since AppArmor 3 would fail to read it.
set -e
profile=/etc/apparmor.d/leash-cli
mark='# The package leash-cli wrote this file.'
parser() { if aa-enabled --quiet 2>/dev/null; then apparmor_parser "$1" "$profile" || true; fi; }
is_ours() { grep -qsxF "$mark" "$profile"; }

case $1 in
configure)
    if [ -e /etc/apparmor.d/abi/4.0 ] && { [ ! -e "$profile" ] || is_ours; }; then
        text=$(/usr/bin/leash-cli doctor --apparmor-profile)
        printf '%s\n' "$mark" "$text" >"$profile"
        parser --replace
    fi
    ;;
remove | purge)
    if is_ours; then
        parser --remove
        rm "$profile"
    fi
    ;;
esac
