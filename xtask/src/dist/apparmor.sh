#!/bin/sh
# The package's postinst and postrm. The profile is no file of the package, since AppArmor 3 would fail to read it.
set -e
profile=/etc/apparmor.d/leash-cli
parser() { if aa-enabled --quiet 2>/dev/null; then apparmor_parser "$1" "$profile" || true; fi; }

case $1 in
configure)
    if [ -e /etc/apparmor.d/abi/4.0 ]; then
        [ -e "$profile" ] || /usr/bin/leash-cli doctor --apparmor-profile >"$profile"
        parser --replace
    fi
    ;;
remove | purge)
    if [ -e "$profile" ]; then
        parser --remove
        rm "$profile"
    fi
    ;;
esac
